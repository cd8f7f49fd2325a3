"""The Jain index of permit time over weight, between three services with endless queues.

Each case and each repeat has a pool of its own, so they all run at once.
"""

import time

from bench.report import REPEATS, row, spread
from support.guest import Guest

WARM_UP, SECONDS = 20, 100
# Weights and lengths of jobs.
CASES = {
    "weights 1:2:4": ([1, 2, 4], [1, 1, 1]),
    "jobs of 20 s beside jobs of 1 s": ([1, 1, 1], [20, 1, 1]),
    "jobs of 2 s beside jobs of 0.1 s": ([1, 1, 1], [2, 0.1, 0.1]),
}
CLIENT = """
import memgov, sys, threading, time
client = memgov.Client()
def work(pool):
    while True:
        with client.permit(pool, size=0):
            sys.stdout.write(f"{pool} {time.monotonic()}\\n")
            time.sleep(float(sys.argv[1]))
for pool in sys.argv[2:] * 10:
    threading.Thread(target=work, args=[pool]).start()
"""


def pools(case):
    return [f"case{case}-{repeat}" for repeat in range(REPEATS)]


def held(unit, pool, length, start):
    grants = [float(line.split()[1]) for line in unit.output().splitlines() if line.split()[0] == pool]
    return sum(max(0, min(at + length, start + SECONDS) - max(at, start)) for at in grants)


def main():
    policy, units = "", {}
    with Guest() as guest:
        for case, (weights, lengths) in enumerate(CASES.values()):
            policy += "".join(f"[Pool {pool}]\nMax=4\n" for pool in pools(case))
            for n, (weight, length) in enumerate(zip(weights, lengths)):
                name = f"share{case}{n}"
                policy += f"[Group {name}]\nMatch=**/{name}.service\nWeight={weight}\n"
                units[case, n] = guest.service(name, "python3", "-uc", CLIENT, length, *pools(case), start=False)
        guest.start(policy).start_units(units.values())
        start = time.monotonic() + WARM_UP
        time.sleep(WARM_UP + SECONDS)
        for case, (name, (weights, lengths)) in enumerate(CASES.items()):
            indexes = []
            for pool in pools(case):
                shares = [held(units[case, n], pool, lengths[n], start) / weights[n] for n in range(3)]
                indexes.append(sum(shares) ** 2 / (3 * sum(share**2 for share in shares)))
            row(f"Jain index, {name}", spread(indexes, 3), "at least 0.96", min(indexes) >= 0.96)
