"""Builds units/Containerfile into an archive, on a base image made from this machine's Debian sources."""

import sys
import tempfile
from pathlib import Path

from vm import ROOT
from vm.rootfs import RootFs
from vm.tools import run, say

NAME = "localhost/memgov:0.2.0"
BASE = "localhost/base"


def build(archive: Path, folder: Path) -> None:
    def buildah(*arguments: str | Path) -> str:
        storage = [f"--root={folder}/storage", f"--runroot={folder}/run", "--storage-driver=vfs"]
        return run("buildah", *storage, *arguments, cwd=ROOT, root=True).strip()

    base = RootFs(folder)
    base.bootstrap(12)
    container = buildah("from", "scratch")
    buildah("add", container, base.path, "/")
    buildah("commit", "--rm", container, BASE)
    # A chroot needs no cgroup and no container runtime.
    options = ["--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}"]
    buildah("build", *options, "--file=units/Containerfile", f"--tag={NAME}", ".")
    run("rm", "-f", archive, root=True)
    buildah("push", NAME, f"docker-archive:{archive}:{NAME}")


def main() -> None:
    say(f"building {NAME}")
    folder = Path(tempfile.mkdtemp(prefix="memgov-image-", dir="/var/tmp"))
    try:
        build(Path(sys.argv[1]).resolve(), folder)
    finally:
        run("rm", "-rf", "--one-file-system", folder, root=True)


if __name__ == "__main__":
    main()
