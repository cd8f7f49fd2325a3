"""Programs that the tests keep in their cache, and do not install on the machine."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("MEMGOV_CACHE") or Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "memgov"))


def unpacked(package):
    """The files of a Debian package. Installing it would also start its service."""
    root = CACHE / "unpacked" / package
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as folder:
            subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package], cwd=folder, check=True)
            subprocess.run(["dpkg-deb", "--extract", *Path(folder).glob("*.deb"), f"{folder}/root"], check=True)
            os.rename(f"{folder}/root", root)
    return root


def from_conda_forge(name, specification):
    """The prefix that holds the package. Skips the test without micromamba."""
    prefix = CACHE / name
    if not list(prefix.glob(f"conda-meta/{name}*.json")):
        if not shutil.which("micromamba"):
            pytest.skip(f"{specification} comes from conda-forge, and micromamba is not installed")
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", specification], check=True)
    return prefix
