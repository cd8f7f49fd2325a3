"""The cache of guest disks. It lives outside the checkout, and only ever gains packages."""

import fcntl
import hashlib
import os
import time
from pathlib import Path

from vm import profile as profiles
from vm.profile import Profile
from vm.rootfs import RootFs
from vm.tools import make_disk, run, say

HERE = Path(__file__).parent
SETUP = [HERE / "setup.sh", HERE / "agent.sh"]
LAYOUT_VERSION = 1


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MEMGOV_CACHE") or base / "memgov").resolve()


class Image:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.folder = cache_folder() / f"v{LAYOUT_VERSION}" / str(profile)
        self.disk = self.folder / "disk"
        self._root = RootFs(self.folder)
        self.kernel = self._root.path / "boot/kernel"
        self.initrd = self._root.path / "boot/initrd"
        self._next_disk = self.folder / "disk.next"
        self._packages = self.folder / "packages"
        self._stamp = self.folder / "stamp"

    def build(self) -> None:
        """Does what is missing, if anything. A guest may be running from the disk meanwhile."""
        self.folder.mkdir(parents=True, exist_ok=True)
        stamp = hashlib.sha256(b"".join(path.read_bytes() for path in SETUP)).hexdigest()
        if self._is_current(stamp):
            return
        with open(self.folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._is_current(stamp):
                return
            started = time.monotonic()
            self._fill()
            run("sh", SETUP[0], self._root.path, root=True)
            make_disk(self.folder / "disk.partial", self._root.path, root=True)
            (self.folder / "disk.partial").rename(self._next_disk)
            self._stamp.write_text("\n".join([stamp, *self._installed()]))
            say(f"built {self.profile} in {time.monotonic() - started:.0f} s")

    def adopt_new_disk(self) -> None:
        """Call only while no guest runs. A saved state is good for one disk alone."""
        if self._next_disk.exists():
            self.forget_states()
            self._next_disk.rename(self.disk)

    def state(self, machine: str) -> Path:
        """Where the booted state of this disk on that machine is kept."""
        return self.folder / f"state-{hashlib.sha256(machine.encode()).hexdigest()[:16]}"

    def forget_states(self) -> None:
        for path in self.folder.glob("state-*"):
            path.unlink()

    def _is_current(self, stamp: str) -> bool:
        return {stamp, *self.profile.packages} <= _words(self._stamp)

    def _installed(self) -> set[str]:
        return _words(self._packages)

    def _fill(self) -> None:
        installed = self._installed()
        if installed and self.profile.packages <= installed:
            return
        if installed:
            say(f"adding to {self.profile}: {' '.join(sorted(self.profile.packages - installed))}")
            self._root.update()
        else:
            say(f"building {self.profile} in {self.folder}; this is done once")
            self._create()
        self._root.install(self.profile.packages - installed)
        self._packages.write_text("\n".join(sorted(installed | self.profile.packages)))

    def _create(self) -> None:
        run("rm", "-rf", "--one-file-system", self._root.path, root=True)
        if self.profile.name == profiles.DEFAULT:
            self._root.bootstrap(self.profile.release)
            self._root.unpack_kernel()
        else:
            base = Image(profiles.load(profiles.DEFAULT, self.profile.release))
            base.build()
            with open(base.folder / "lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)
                run("cp", "-a", base._root.path, self._root.path, root=True)
            self._root.update()


def _words(path: Path) -> set[str]:
    return set(path.read_text().split()) if path.exists() else set()
