"""Real programs with no sizes given, beside fixed counts and the peers that try to finish every job."""

import re
import tempfile
from pathlib import Path

from bench import programs
from bench.loads import best_count, finished, time_row
from bench.peers import SAVERS
from bench.report import PEER_REPEATS, row, spread
from support.guest import Guest

TARGETS = {"JVM parsers": 1.05, "containers": 1.15}


def lost_seconds(outcome):
    """CPU time under the limit that went to anything but a job that finished."""
    times = re.findall(r"(\d+)m ?([\d.]+)s", "".join(re.findall(r"^\d+m.*", outcome.output, re.M)))
    return outcome.cpu_seconds - sum(int(minutes) * 60 + float(seconds) for minutes, seconds in times)


def show(name, outcomes):
    row(f"  {name}", f"{finished(outcomes)}; {spread(map(lost_seconds, outcomes), 1)} s of CPU lost")


def first_and_learned(load):
    with Guest() as guest:
        guest.start(load.policy)
        return load.run(guest, load.governed), load.run(guest, load.governed)


def measure(load):
    total = len(load.commands)
    with Guest() as guest:
        count, best = best_count(guest, load)
    first, learned = zip(*(first_and_learned(load) for _ in best))
    time_row(f"{load.name}, first run, to the best fixed count, {count}", first, best, total)
    time_row(f"{load.name}, sizes learned", learned, best, total, TARGETS.get(load.name, 0.85))
    time_row("  and to the first run", learned, first, total, 1)
    show("memgov, first run", first)
    show("memgov, sizes learned", learned)
    show(f"the best fixed count, {count}", best)
    with Guest() as guest:
        for name, peer in SAVERS.items() if load.has_peers else []:
            show(name, [peer(guest, load) for _ in range(PEER_REPEATS)])


def main():
    for prepare in programs.LOADS:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            measure(prepare(Path(folder)))
