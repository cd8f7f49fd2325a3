"""Loads that fit their limit, with Enforce= and without."""

from bench.report import REPEATS, ratio_row, row
from support import harm
from support.guest import Guest


def main():
    with Guest() as guest:
        guest.start()

        def run(parts, policy, prefix):
            guest.reload(policy)
            outcome = harm.run(guest, parts, prefix)
            guest.remove_units()
            return outcome

        for number, (name, parts) in enumerate(harm.LOADS.items()):
            # A size is learned by the unit's name, so each repeat of each load has names of its own.
            prefixes = [f"load{number}-repeat{repeat}-part" for repeat in range(REPEATS)]
            runs = [[run(parts, policy, prefix) for policy in (harm.POLICY, harm.POLICY, "")] for prefix in prefixes]
            for index, which in enumerate(("first run", "learned")):
                pairs = [(each[index].seconds, each[2].seconds) for each in runs]
                ratio_row(f"{name.capitalize()}, {which}, to not enforced", pairs, "s", 1.1)
            lost = sum(
                ours != "success" == theirs
                for *enforced, alone in runs
                for outcome in enforced
                for ours, theirs in zip(outcome.results, alone.results)
            )
            row("  failed, and passed without", lost, "none", lost == 0)
