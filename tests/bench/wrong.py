"""Sizes that are absent, stale or false, and jobs that grow late."""

import random

from bench.loads import time_row
from bench.report import REPEATS, row
from support import burst, wrong
from support.guest import Guest
from support.wrong import RUN

REPEATABLE = "--retry-oom 3"


def governed(script, **settings):
    """With a new daemon, so that it has learned nothing. It is held to the slow disk too."""
    with Guest() as guest:
        return wrong.run(guest.start(**wrong.SLOW_DISK), script, **settings)


def mix(seed):
    """Returns the script, and how many jobs state their size truly."""
    rng, commands, honest = random.Random(seed), [], 0
    for _ in range(10):
        size, kind = rng.randrange(20, 260), rng.choice(["true", "false", "absent", "absent"])
        stated = {"true": f"--memory {size + 4}M", "false": f"--memory {size // 5 + 4}M", "absent": ""}[kind]
        steps = f"take {size // 8} rest {rng.choice([0, 0, 3])}s take {size - size // 8} work 1s"
        commands.append(f"{RUN} {REPEATABLE} {stated} -- play {steps}" + " say honest" * (kind == "true"))
        honest += kind == "true"
    return burst.at_once(commands), honest


def main():
    late = wrong.late_growers("12s", "3s")
    with Guest() as guest:
        safe = [wrong.run(guest, burst.fixed(3, late)) for _ in range(REPEATS)]
    ours = [governed(burst.at_once(late, f"{RUN} {REPEATABLE} -- ")) for _ in safe]
    time_row("Nine that grow late, repeatable, to -P3", ours, safe, len(late), 1.3)
    row("  kernel kills", sum(o.oom_kills for o in ours), "none", not any(o.oom_kills for o in ours))
    with wrong.slow_swap(1500):
        ours = [governed(burst.at_once(late, f"{RUN} -- "), MemorySwapMax="infinity", **wrong.SLOW_DISK) for _ in safe]
    time_row("The same with swap on a slow disk, not repeatable", ours, safe, len(late), 2)

    for seed in range(1, 4):
        script, honest = mix(seed)
        outcome = governed(script)
        met = (outcome.finished, outcome.oom_kills, outcome.output.count("honest\n")) == (10, 0, honest)
        row(f"Mix {seed} in the guest", f"{outcome.finished} of 10 finish, {outcome.oom_kills} kernel kills", "all", met)
