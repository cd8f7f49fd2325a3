"""Debian 13's QEMU, run out of a root in the cache.

Debian 12's (7.2) can keep executing a stale translation when one CPU rewrites code that another is
running. Attaching the tripwire does just that, and hung about one guest in 30 starts.
"""

import fcntl

from vm.image import LAYOUT_VERSION, cache_folder
from vm.rootfs import RootFs
from vm.tools import say

RELEASE = 13
PACKAGE = "qemu-system-x86"


def command() -> list[str]:
    """Fetches it if need be."""
    folder = cache_folder() / f"v{LAYOUT_VERSION}" / "qemu"
    folder.mkdir(parents=True, exist_ok=True)
    root = RootFs(folder)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "stamp").exists():
            say(f"fetching QEMU into {folder}; this is done once")
            root.remove()
            root.extract(RELEASE, PACKAGE)
            (folder / "stamp").touch()
    libraries = root.path / "usr/lib/x86_64-linux-gnu"
    return [
        *["env", f"QEMU_MODULE_DIR={libraries}/qemu", f"{libraries}/ld-linux-x86-64.so.2"],
        *["--library-path", str(libraries), f"{root.path}/usr/bin/qemu-system-x86_64"],
        *["-L", f"{root.path}/usr/share/qemu", "-L", f"{root.path}/usr/share/seabios"],
    ]
