"""The burst in every way, and what enforcement costs a job that fits."""

from pathlib import Path

from bench import plot
from bench.loads import Load, compare_sized, finished, medians, time_row
from bench.peers import KILLERS, SAVERS
from bench.report import PEER_REPEATS, row
from support import burst
from support.guest import Guest

ENFORCE = "[Group burst]\nMatch=burst.slice\nEnforce=reclaim pause\n"
LOAD = Load("The burst", burst.hogs(), max(burst.SIZES), 512)
# The policy, how the jobs are run, and the target against the best fixed count.
UNSIZED = {
    "memgovctl run, no sizes": ("", lambda guest: burst.run(guest, burst.without_sizes()), 0.94),
    "memgov's Enforce=reclaim pause": (ENFORCE, lambda guest: burst.run_as_services(guest, LOAD.commands), None),
}


def with_new_daemon(policy, action):
    """So that it has learned nothing."""
    with Guest() as guest:
        return action(guest.start(policy))


def main():
    total, results, job = len(burst.SIZES), {}, ["hog --hold 1 500"]
    with Guest() as guest:
        count, fixed, sized = compare_sized(guest, LOAD, burst.SIZES)
        for name, peer in (SAVERS | KILLERS).items():
            results[name] = [peer(guest, LOAD) for _ in range(PEER_REPEATS)]
            row(f"  {name}", finished(results[name]))
        alone = [burst.run_as_services(guest, job) for _ in fixed]
    results |= {f"xargs -P{count}, found by trial": fixed, "memgovctl run, with sizes": sized}
    for name, (policy, action, most) in UNSIZED.items():
        results[name] = [with_new_daemon(policy, action) for _ in fixed]
        time_row(f"The burst under {name}, to -P{count}", results[name], fixed, total, most)
    clamping = ENFORCE + "Enforce=reclaim clamp pause\n"
    fitting = [with_new_daemon(clamping, lambda guest: burst.run_as_services(guest, job)) for _ in fixed]
    time_row("A job of 500 MiB under 512, enforced, to ungoverned", fitting, alone, 1, 1.25)
    Path("results/burst.svg").write_text(plot.draw({name: medians(runs) for name, runs in results.items()}, total))
