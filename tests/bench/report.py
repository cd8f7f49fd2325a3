"""Rows of results, printed as they come."""

import os
import statistics

REPEATS = int(os.environ.get("MEMGOV_REPEATS", 3))
PEER_REPEATS = int(os.environ.get("MEMGOV_PEER_REPEATS", REPEATS))


def spread(values, digits=2):
    """The median, and the least and most."""
    values = list(values)
    median, low, high = (f"{f(values):.{digits}f}" for f in (statistics.median, min, max))
    return median if low == high else f"{median} ({low} to {high})"


def row(measure, result, target=None, met=None):
    verdict = "" if target is None else f"{target}: {'met' if met else 'MISSED'}"
    print(f"| {measure} | {result} | {verdict} |", flush=True)


def ratio_row(measure, pairs, unit, most=None, least=None, digits=1):
    """Each pair is ours and the peer's, taken one after the other."""
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = (f"{statistics.median(side):.{digits}f}" for side in zip(*pairs))
    result, median = f"{spread(ratios, 3)}; {ours} against {theirs} {unit}", statistics.median(ratios)
    if most is not None:
        row(measure, result, f"at most {most}", median <= most)
    elif least is not None:
        row(measure, result, f"at least {least}", median >= least)
    else:
        row(measure, result)
