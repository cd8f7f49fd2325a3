"""A set of jobs under one limit, and the fixed counts that it is compared with."""

from dataclasses import dataclass, field
from statistics import median

from bench.report import REPEATS, ratio_row, row, spread
from support import burst

# Many times what any load needs, one job at a time.
PATIENCE = 900


@dataclass
class Load:
    name: str
    commands: list
    largest_mib: int
    limit_mib: int
    # How many jobs a peer is told to run at once, at most. 0 is for jobs that use no CPU.
    cpus: int = 0
    # Settings of the service that starts the jobs.
    service: dict = field(default_factory=dict)

    def run(self, guest, script, service=None, **settings):
        service = {**self.service, **(service or {})}
        return burst.run(guest, script, PATIENCE, service=service, MemoryMax=f"{self.limit_mib}M", **settings)

    def fixed_script(self, count):
        return burst.fixed(count, self.commands)

    def fixed(self, guest, count):
        return self.run(guest, self.fixed_script(count))

    def safe_count(self):
        """The most that fit in any order."""
        return max(self.limit_mib // (self.largest_mib + 2), 1)

    def is_whole(self, outcome):
        return outcome.finished == len(self.commands)


def finished(outcomes):
    """A run that had to be stopped says nothing of how many jobs it would have finished."""
    if not all(o.ended for o in outcomes):
        return f"not over after {max(o.seconds for o in outcomes):.0f} s"
    return f"{spread((o.finished for o in outcomes), 0)} finished in {spread((o.seconds for o in outcomes), 0)} s"


def best_count(guest, load):
    """By trial, upwards from the safe count until a job is lost or the CPUs are full. Returns it with its runs."""
    count, runs = load.safe_count(), []
    most = load.cpus + 1 if load.cpus else len(load.commands)
    while count < most and load.is_whole(trial := load.fixed(guest, count + 1)):
        if load.cpus and runs and trial.seconds > runs[0].seconds:
            break
        count, runs = count + 1, [trial]
    while len(runs) < REPEATS:
        runs.append(load.fixed(guest, count))
        if count > 1 and not load.is_whole(runs[-1]):
            count, runs = count - 1, []  # Its trial was lucky.
    return count, runs


def time_row(title, ours, theirs, total, most=None):
    ratio_row(title, [(a.seconds, b.seconds) for a, b in zip(ours, theirs)], "s", most)
    row("  jobs finished", spread((o.finished for o in ours), 0), f"all {total}", all(o.finished == total for o in ours))


def compare_sized(guest, load, sizes):
    """With stated sizes, beside the best fixed count. Returns that count, its runs, and ours."""
    count, fixed = best_count(guest, load)
    guest.start()
    ours = [load.run(guest, burst.sized(load.commands, sizes)) for _ in fixed]
    guest.stop()
    time_row(f"{load.name} with sizes, to the best fixed count, -P{count}", ours, fixed, len(sizes), 1)
    return count, fixed, ours


def medians(outcomes):
    return median(o.finished for o in outcomes), median(o.seconds for o in outcomes)
