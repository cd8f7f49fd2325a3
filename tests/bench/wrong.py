"""Jobs of unknown size that rest, and then all grow and use their pages."""

from bench.loads import PATIENCE, time_row
from bench.report import REPEATS, row
from support import burst, wrong
from support.guest import Guest
from support.wrong import RUN

REPEATABLE = "--retry-oom 3"


def governed(script, **settings):
    """With a new daemon, so that it has learned nothing. It is held to the slow disk too."""
    with Guest() as guest:
        return wrong.run(guest.start(**wrong.SLOW_DISK), script, timeout=PATIENCE, **settings)


def main():
    late = wrong.late_growers("12s", "7s")
    with Guest() as guest:
        safe = [wrong.run(guest, burst.fixed(3, late)) for _ in range(REPEATS)]
    ours = [governed(burst.at_once(late, f"{RUN} {REPEATABLE} -- ")) for _ in safe]
    time_row("Nine that grow late, repeatable, to -P3", ours, safe, len(late), 1.5)
    row("  kernel kills", sum(o.oom_kills for o in ours), "none", not any(o.oom_kills for o in ours))
    with wrong.slow_swap(1500):
        ours = [governed(burst.at_once(late, f"{RUN} -- "), MemorySwapMax="infinity", **wrong.SLOW_DISK) for _ in safe]
    time_row("The same with swap on a slow disk, not repeatable", ours, safe, len(late), 1.5)
