"""Shows a peer the /proc/meminfo of a machine the size of the limit, since that is all it looks at."""

import os
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from support.systemd import MIB, Unit

MEMINFO = Path("/run/small-host-meminfo")
LIMIT = Unit("burst.slice", "/burst.slice")
INTERVAL = 0.05


def _meminfo(limit_bytes):
    used = cache = 0
    with suppress(OSError):
        used, cache = LIMIT.current(), LIMIT.fields("memory.stat")["file"]
    free = max(limit_bytes - used, 0)
    fields = {"MemTotal": limit_bytes, "MemFree": free, "MemAvailable": free + cache, "Cached": cache}
    fields |= {"AnonPages": max(used - cache, 0), "Buffers": 0, "SwapCached": 0, "SwapTotal": 0, "SwapFree": 0}
    # Always of one length, so that it can be written over while it is being read.
    return "".join(f"{name}: {value >> 10:12} kB\n" for name, value in fields.items()).encode()


@contextmanager
def small_host(limit_mib):
    """Yields the words that run a command with that view."""
    over = threading.Event()

    def refresh():
        while not over.wait(INTERVAL):
            os.pwrite(file.fileno(), _meminfo(limit_mib * MIB), 0)

    MEMINFO.write_bytes(_meminfo(limit_mib * MIB))
    with open(MEMINFO, "r+b") as file:
        thread = threading.Thread(target=refresh)
        thread.start()
        try:
            yield ["unshare", "--mount", "sh", "-c", f'mount --bind {MEMINFO} /proc/meminfo && exec "$@"', "-"]
        finally:
            over.set()
            thread.join()
