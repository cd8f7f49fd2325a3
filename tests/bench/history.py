"""Questions to a history of a million runs, and what keeping one costs a daemon that is idle."""

import os
import sqlite3
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bench.report import REPEATS, ratio_row, row, spread
from support.daemon import CTL, Daemon
from support.history import DAY, fill

RUNS = 1_000_000
IDLE_SECONDS = 20
QUESTIONS = [
    ["history"],
    ["history", "job7"],
    ["history", "nothing"],
    ["report"],
    ["report", "batch.slice"],
    ["report", "--since", "yesterday"],
]


def seconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def measure_questions(daemon: Daemon) -> None:
    fill(daemon.state, RUNS, [f"job{number}" for number in range(500)], span=60 * DAY)
    with closing(sqlite3.connect(daemon.state / "history.db")) as db:
        for question in QUESTIONS:
            command = [CTL, *question]
            pairs = [
                (
                    seconds(lambda: subprocess.run(command, env=daemon.env, stdout=subprocess.DEVNULL, check=True)),
                    seconds(lambda: db.execute("SELECT max(peak_bytes) FROM runs GROUP BY job").fetchall()),
                )
                for _ in range(REPEATS)
            ]
            times = [ours for ours, _ in pairs]
            row(f"`{' '.join(question)}`", f"{spread(times)} s", "under 1 s", sorted(times)[len(times) // 2] < 1)
            ratio_row("the same, to SQLite's own GROUP BY of one column", pairs, "s", digits=2)
    row("The file", f"{(daemon.state / 'history.db').stat().st_size >> 20} MiB")


def cpu_milliseconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def measure_idle(*daemons: Daemon) -> None:
    pids, costs = [daemon.process.pid for daemon in daemons], []
    time.sleep(IDLE_SECONDS / 2)
    for _ in range(REPEATS):
        before = list(map(cpu_milliseconds, pids))
        time.sleep(IDLE_SECONDS)
        costs.append([cpu_milliseconds(pid) - earlier for pid, earlier in zip(pids, before)])
    ratio_row(f"Idle CPU in {IDLE_SECONDS} s, to a daemon that keeps no history", costs, "ms", most=1.25)
    ratio_row("Idle resident memory, likewise", [list(map(resident_mib, pids))], "MiB")


def main() -> None:
    keeping, plain = Daemon(), Daemon()
    plain.arguments = ["--history-size=0"]
    try:
        measure_questions(keeping.start())
        measure_idle(keeping, plain.start())
    finally:
        keeping.close()
        plain.close()
