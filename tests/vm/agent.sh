#!/bin/sh
# Runs in the guest. The host saves the machine once this has said "ready", so every later run
# begins at the "read". The job's terminal is the second serial port, and the third is for control.
exec 3<>/dev/ttyS2
stty raw -echo <&3
sync
echo ready >&3

read -r now <&3
date --set "@$now" >/dev/null
mount -o noatime,noinit_itable /dev/vdb /memgov &&
	setsid --wait sh -c 'exec sh /memgov/tests/vm/job.sh <>/dev/ttyS1 >&0 2>&0' 3>&-
status=$?
sync --file-system /memgov
# Setting the terminal waits until its output has been sent.
stty -F /dev/ttyS1 sane
echo "$status" >&3
exec sleep infinity
