#!/bin/sh
# Runs in the guest: installs the staged build, as `make install` would, and starts the command.
set -eu
cd /memgov
if [ -d build/stage ]; then
	cp -R --preserve=mode --no-dereference build/stage/. /
fi
export HOME=/root LANG=C.UTF-8 PYTHONPATH=/memgov/tests MEMGOV_BUILD=/memgov/build/release
export PATH="$PATH:$MEMGOV_BUILD/tests/programs"
unset INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MEMORY_PRESSURE_WATCH MEMORY_PRESSURE_WRITE
exec sh ./command
