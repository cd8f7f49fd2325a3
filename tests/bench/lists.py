"""memgovctl each on a long list of jobs that do nothing, beside xargs."""

import os
import subprocess
import time
from pathlib import Path

from bench.report import REPEATS, ratio_row, row
from support.daemon import CTL, Daemon

LINES = 100000


def run_list(daemon, *command):
    """Its seconds, and its memory in KiB early and late in the list."""
    began, readings = time.monotonic(), []
    with open(daemon.folder / "list") as lines:
        process = subprocess.Popen(command, stdin=lines, env=daemon.env)
    while True:
        try:
            assert process.wait(0.5) == 0
            return time.monotonic() - began, readings[len(readings) // 10], readings[-2]
        except subprocess.TimeoutExpired:
            status = Path(f"/proc/{process.pid}/status").read_text()
            readings += [int(line.split()[1]) for line in status.splitlines() if line.startswith("RssAnon")]


def main():
    daemon = Daemon(within="/dev/shm").start()
    try:
        (daemon.folder / "list").write_text("".join(f"{number}\n" for number in range(LINES)))
        commands = [CTL, "each", "true"], ["xargs", "-n1", f"-P{os.cpu_count()}", "true"]
        runs = [[run_list(daemon, *command) for command in commands] for _ in range(REPEATS)]
        seconds = [(ours[0], theirs[0]) for ours, theirs in runs]
        ratio_row(f"`each` on {LINES:,} lines, to `xargs -P`", seconds, "s", 1.5)
        row("Its own memory, early and late in the list", "{1} and {2} KiB".format(*runs[-1][0]))
    finally:
        daemon.close()
