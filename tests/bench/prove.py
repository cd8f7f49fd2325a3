"""The guest's half of tests/prove: FILE has the simulator's loads and scores, and RUNS names the runs to make."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from support import loads, restarts, wrong
from support.guest import Guest


def play(entry, runs):
    """Yields each run's name and score. Only the learned run shares a daemon, with the first."""
    load = entry["load"]
    with Guest() as guest:
        for how in ("alone", "fixed"):
            if how in runs and (how == "alone" or entry["best_count"]):
                yield how, loads.play(guest, load, how, entry["best_count"] if how == "fixed" else 0)
    for together in (["peaks"], ["first", "learned"] if "learned" in runs else ["first"]):
        if set(together) & set(runs):
            with Guest() as guest:
                guest.start(loads.policy(load))
                yield from ((how, loads.play(guest, load, how)) for how in together)
    if "disturbed" in runs:
        with Guest() as guest, ThreadPoolExecutor() as pool:
            guest.start(loads.policy(load))
            score = pool.submit(loads.play, guest, load, "disturbed")
            restarts.disturb(guest, random.Random(entry["seed"]), lambda: not score.done())
            yield "disturbed", score.result()


def main(file, runs):
    print(f"{'':21}| {'simulator':20}| {'guest':20}|\n seed  jobs run      " + "| lost seconds paused " * 2 + "| ratio")
    with open(file) as lines:
        for entry in map(json.loads, lines):
            swap_mib = entry["load"]["swap_bytes"] >> 20
            with wrong.slow_swap(swap_mib) if swap_mib else nullcontext():
                for how, real in play(entry, runs.split(",")):
                    model = loads.Score(**entry.get(how, entry["first"]))
                    scores = "".join(f"| {s.lost:4} {s.seconds:7.1f} {s.paused:6.0%} " for s in (model, real))
                    print(f"{entry['seed']:5} {len(entry['load']['tasks']):5} {how:9}{scores}| {real.seconds / model.seconds:5.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
