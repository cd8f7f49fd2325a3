"""The burst in every way, and what enforcement costs a job that fits."""

from pathlib import Path

from bench import plot
from bench.loads import Load, compare, medians, time_row
from bench.report import REPEATS, ratio_row
from support import burst
from support.guest import Guest

ENFORCE = "[Group burst]\nMatch=burst.slice\nEnforce=reclaim pause\n"
LOAD = Load("The burst", burst.hogs(), burst.SIZES, 512, 50)


def with_new_daemon(policy, action):
    """So that it has learned nothing."""
    with Guest() as guest:
        return action(guest.start(policy))


def main():
    total = len(burst.SIZES)
    with Guest() as guest:
        results = compare(guest, LOAD)
        pairs = [LOAD.fixed(guest, 2) for _ in range(REPEATS)]
        job = ["hog --hold 1 500"]
        alone = [burst.run_as_services(guest, job) for _ in range(REPEATS)]
    learning = [with_new_daemon("", lambda guest: burst.run(guest, burst.without_sizes())) for _ in pairs]
    paused = [with_new_daemon(ENFORCE, lambda guest: burst.run_as_services(guest, LOAD.commands)) for _ in pairs]
    fitting = [with_new_daemon(ENFORCE + "Enforce=reclaim clamp pause\n", lambda guest: burst.run_as_services(guest, job)) for _ in pairs]

    sized = results["memgovctl run, with sizes"]
    ratio_row("The burst with sizes, to -P2", [(a.seconds, b.seconds) for a, b in zip(sized, pairs)], "s", 0.55)
    time_row("The burst without sizes, to -P2", learning, pairs, total, 0.75)
    time_row("The burst as unmodified services, to -P2", paused, pairs, total, 0.65)
    time_row("A job of 500 MiB under 512, enforced, to ungoverned", fitting, alone, 1, 1.25)
    results |= {"xargs -P2": pairs, "memgovctl run, without sizes": learning, "memgov's Enforce=reclaim pause": paused}
    ordered = sorted(results.items(), key=lambda item: "memgov" in item[0])
    Path("results/burst.svg").write_text(plot.draw({name: medians(runs) for name, runs in ordered}, total))
