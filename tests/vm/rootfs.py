"""A Debian root in a folder, filled by this machine's apt from its own Debian sources."""

import re
from collections.abc import Iterable
from pathlib import Path

from vm import GuestError
from vm.profile import SUITES
from vm.tools import run

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
KERNEL = "linux-image-cloud-amd64"
DPKG_OPTIONS = [
    "force-unsafe-io",
    "path-exclude=/usr/share/doc/*",
    "path-exclude=/usr/share/info/*",
    "path-exclude=/usr/share/locale/*",
]


def _sources(release: int) -> list[str]:
    """This machine's Debian archives, with the suite changed. Other vendors' are left out."""
    fields = "$(ORIGIN)|$(COMPONENT)|$(CODENAME)|$(REPO_URI)"
    targets = run("apt-get", "indextargets", "--format", fields, "Created-By: Packages")
    sources = set()
    for line in targets.splitlines():
        origin, component, codename, uri = line.split("|", 3)
        suffix = re.fullmatch(r"[a-z]+(|-security)", codename)
        if origin == "Debian" and component == "main" and suffix:
            sources.add(f"deb [signed-by={KEYRING}] {uri} {SUITES[release]}{suffix[1]} main")
    if not sources:
        raise GuestError("apt knows no Debian archive on this machine: run apt-get update")
    return sorted(sources)


def _network_options() -> list[str]:
    """How this machine's apt reaches its archives: proxies, certificates and date checks."""
    wanted = re.compile(r'Acquire::(https?::|Check-|Retries)\S* ".+";', re.IGNORECASE)
    return [line for line in run("apt-config", "dump").splitlines() if wanted.fullmatch(line)]


class RootFs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "root"

    def bootstrap(self, release: int) -> None:
        self._mmdebstrap(release, "--variant=apt", "--skip=cleanup/apt/lists")

    def extract(self, release: int, packages: str, architecture: str = "amd64") -> None:
        """Just the files of some packages and of those that they depend on."""
        self._mmdebstrap(release, "--variant=extract", f"--include={packages}", f"--architectures={architecture}")

    def remove(self) -> None:
        run("rm", "-rf", "--one-file-system", self.path, root=True)

    def _mmdebstrap(self, release: int, *options: str) -> None:
        run(
            "mmdebstrap",
            "--mode=root",
            *options,
            *(f"--aptopt={option}" for option in _network_options()),
            *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
            SUITES[release],
            self.path,
            *_sources(release),
            root=True,
        )

    def update(self) -> None:
        self._apt("apt-get", "update")

    def install(self, packages: Iterable[str]) -> None:
        self._apt("apt-get", "install", "--yes", "--no-install-recommends", *sorted(packages))
        self._apt("apt-get", "clean")

    def unpack_kernel(self) -> None:
        """Unpacked, not installed: making Debian's initrd would take longer than a boot."""
        found = re.search(r"Depends: (linux-image-\S+)", self._apt("apt-cache", "depends", KERNEL))
        if not found:
            raise GuestError(f"{KERNEL} names no kernel")
        self._apt("apt-get", "download", found[1])
        (package,) = self.folder.glob("linux-image-*.deb")
        unpack = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
        run("bash", "-o", "pipefail", "-c", unpack, "-", package, self.path, root=True)
        package.unlink()

    def _apt(self, *command: str) -> str:
        """The machine's own apt, which can reach the network, working on this root."""
        config = self.folder / "apt.conf"
        config.write_text(
            f'Dir "{self.path}";\n'
            f'Dir::State::status "{self.path}/var/lib/dpkg/status";\n'
            f'DPkg::Chroot-Directory "{self.path}";\n'
            'APT::Sandbox::User "root";\n'
            'Acquire::Languages "none";\n'
        )
        # Maintainer scripts need /proc. The namespaces take the mount, and any process that a
        # script leaves behind, away again.
        isolate = ["unshare", "--pid", "--fork", "--kill-child", f"--mount-proc={self.path}/proc"]
        env = ["env", f"APT_CONFIG={config}", "DEBIAN_FRONTEND=noninteractive"]
        return run(*isolate, *env, *command, cwd=self.folder, root=True)
