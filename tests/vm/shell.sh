#!/bin/sh
# Runs in the guest for `make shell`.
systemctl start memgovd
cat <<'EOF'
This is a disposable Debian guest with memgovd running. Ctrl-D leaves it, and nothing is kept.
Four jobs of 100 MiB that take turns under a limit of 256 MiB:

  systemd-run -p MemoryMax=256M sh -c "for i in 1 2 3 4; do
      memgovctl run --memory 110M -- $(command -v hog) --hold 20 100 & done; wait"
  memgovctl status
  memgovctl top

EOF
exec bash
