"""Sets of jobs under one limit, and running one beside every peer."""

from dataclasses import dataclass
from statistics import median

from bench.peers import PEERS
from bench.report import PEER_REPEATS, REPEATS, ratio_row, row, spread
from support import burst

# A count found by trial may fill the whole limit. This shows what the default's margin costs.
NO_MARGIN = "[Group burst]\nMatch=burst.slice\nThrottleAt=99%\nResumeAt=98%\n"


@dataclass
class Load:
    name: str
    commands: list
    sizes: list
    limit_mib: int
    timeout: float

    def run(self, guest, script, **settings):
        return burst.run(guest, script, self.timeout, MemoryMax=f"{self.limit_mib}M", **settings)

    def fixed(self, guest, count):
        return self.run(guest, burst.fixed(count, self.commands))

    def governed(self, guest, policy=""):
        outcome = self.run(guest.start(policy), burst.sized(self.commands, self.sizes))
        guest.stop()
        return outcome


def finished(outcomes):
    return f"{spread((o.finished for o in outcomes), 0)} finished in {spread((o.seconds for o in outcomes), 0)} s"


def best_count(guest, load):
    """By trial: upwards from the largest count that is safe in any order, until a job is lost."""
    count = load.limit_mib // (max(load.sizes) + 2)
    while count < len(load.commands) and load.fixed(guest, count + 1).finished == len(load.commands):
        count += 1
    return count


def time_row(title, ours, theirs, total, most):
    ratio_row(title, [(a.seconds, b.seconds) for a, b in zip(ours, theirs)], "s", most)
    row("  jobs finished", spread((o.finished for o in ours), 0), f"all {total}", all(o.finished == total for o in ours))


def compare(guest, load):
    """Returns the outcomes of each way, by name."""
    count, total = best_count(guest, load), len(load.commands)
    while True:
        rounds = [(load.governed(guest), load.fixed(guest, count), load.governed(guest, NO_MARGIN)) for _ in range(REPEATS)]
        ours, fixed, daring = zip(*rounds)
        if count == 1 or all(outcome.finished == total for outcome in fixed):
            break
        count -= 1  # Its one trial was lucky.
    time_row(f"{load.name} with sizes, to the best fixed count, -P{count}", ours, fixed, total, 1)
    time_row("  the same with ResumeAt=98%", daring, fixed, total, None)
    results = {name: [peer(guest, load) for _ in range(PEER_REPEATS)] for name, peer in PEERS.items()}
    results[f"xargs -P{count}, found by trial"] = fixed
    for name, outcomes in results.items():
        row(f"  {name}", finished(outcomes))
    return {**results, "memgovctl run, with sizes": ours}


def medians(outcomes):
    return median(o.finished for o in outcomes), median(o.seconds for o in outcomes)
