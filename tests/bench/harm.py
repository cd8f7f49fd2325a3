"""Loads that fit their limit, with Enforce= and without."""

from bench.report import REPEATS, ratio_row, row
from support import harm
from support.guest import Guest


def main():
    with Guest() as guest:
        guest.start()

        def run(parts, policy):
            guest.reload(policy)
            outcome = harm.run(guest, parts)
            guest.remove_units()
            return outcome

        for name, parts in harm.LOADS.items():
            pairs = [(run(parts, harm.POLICY), run(parts, "")) for _ in range(REPEATS)]
            ratio_row(f"{name.capitalize()}, enforced, to not", [(a.seconds, b.seconds) for a, b in pairs], "s", 1.1)
            lost = sum(ours != "success" == theirs for a, b in pairs for ours, theirs in zip(a.results, b.results))
            row("  failed, and passed without", lost, "none", lost == 0)
