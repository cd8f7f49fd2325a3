"""Container roots made of this guest's own files, since it can reach no registry."""

import re
import shutil
from pathlib import Path

from support.systemd import run


def make_root(root, *programs):
    """busybox, these programs and the libraries that they load."""
    files = {shutil.which(name) for name in ("busybox", *programs)}
    for program in programs:
        files |= set(re.findall(r"(/\S+) \(0x", run("ldd", shutil.which(program)).stdout))
    for name in ("bin", "usr/bin", "etc", "tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for file in map(Path, files):
        target = root / ("usr/bin/" + file.name if "memgov/" in str(file) else file.relative_to("/"))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    for applet in ("sh", "sleep", "dd", "cat", "ls", "rm", "echo", "true"):
        (root / "bin" / applet).symlink_to("/usr/bin/busybox")
    return root
