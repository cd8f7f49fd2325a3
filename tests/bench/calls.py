"""The cost of each call, beside its floor."""

import subprocess

from bench.report import REPEATS, ratio_row, row
from support.daemon import CTL, PROGRAMS, Daemon

MEASURES = [
    ("Checking an open gate, to loading a word", ["gate"], 2, "ns", 1),
    ("Acquiring and releasing, to a socket's round trip", ["permit"], None, "µs", 1000),
    ("From a release to the next holder, to a pipe's hand-off", ["hand-off"], None, "µs", 1000),
    ("`memgovctl run -- true`, to `flock FILE true`", ["run", CTL, "lock"], 2, "µs", 1000),
]


def main():
    daemon = Daemon(within="/dev/shm").start("[Pool parser]\nMax=1\n")
    try:
        silent = subprocess.run([PROGRAMS / "gate-check"], env=daemon.env).returncode == 0
        row("System calls in a million checks of an open gate", "none" if silent else "some", "none", silent)
        for title, arguments, most, unit, scale in MEASURES:
            command = [PROGRAMS / "measure", *arguments]
            outputs = [subprocess.check_output(command, env=daemon.env, cwd=daemon.folder) for _ in range(2 * REPEATS + 1)]
            ratio_row(title, [[float(word) / scale for word in line.split()] for line in outputs], unit, most)
    finally:
        daemon.close()
