"""Running the programs that make and read disk images."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from vm import GuestError

# Debian leaves sbin out of a user's PATH, and mke2fs lives there.
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def say(message: str) -> None:
    print(f"guest: {message}", file=sys.stderr, flush=True)


def run(*command: str | Path, cwd: Path | None = None, root: bool = False) -> str:
    """Returns the command's output, which is shown only if it fails."""
    words = ["env", f"PATH={PATH}", "LC_ALL=C.UTF-8", *map(str, command)]
    if root and os.geteuid() != 0:
        words[:0] = ["sudo", "--preserve-env=http_proxy,https_proxy,no_proxy"]
    result = subprocess.run(
        words, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        output = (result.stdout[-3000:] + result.stderr[-3000:]).strip()
        raise GuestError(f"{shlex.join(map(str, command))} failed:\n{output}")
    return result.stdout


def make_disk(path: Path, tree: Path, root: bool = False) -> None:
    """A sparse ext4 image. All have one size, since a restored guest remembers it."""
    with open(path, "wb") as disk:
        disk.truncate(8 << 30)
    options = ["-t", "ext4", "-O", "^has_journal,^metadata_csum,uninit_bg", "-N", "131072"]
    run("mke2fs", "-q", "-F", *options, "-d", tree, path, root=root)
