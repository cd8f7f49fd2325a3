"""The Jain index of permit time over weight, between three services with endless queues.

Each case and each repeat has a pool of its own, so they all run at once. A permit's time is from
its grant to its release, by the daemon's events.
"""

import time
from collections import Counter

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
            time.sleep(float(sys.argv[1]))
for pool in sys.argv[2:] * 10:
    threading.Thread(target=work, args=[pool]).start()
"""


def pools(case):
    return [f"case{case}-{repeat}" for repeat in range(REPEATS)]


def count_time(follower, start):
    """Returns the seconds held and the permits granted after the start, each by cgroup and pool."""
    held, grants, now = Counter(), Counter(), 0
    while now < start + SECONDS:
        event = follower.receive()
        assert event["kind"] != "dropped", event
        now, sign = event["time_usec"] / 1e6, {"granted": 1, "released": -1}.get(event["kind"])
        if sign:
            key = event["cgroup"], event["permit"]["pool"]
            held[key] += sign * min(max(start + SECONDS - now, 0), SECONDS)
            grants[key] += sign > 0 and now >= start
    return held, grants


def jain_index(shares):
    return sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares))


def main():
    policy, units = "", {}
    with Guest() as guest:
        for case, (weights, lengths) in enumerate(CASES.values()):
            policy += "".join(f"[Pool {pool}]\nMax=4\n" for pool in pools(case))
            for n, (weight, length) in enumerate(zip(weights, lengths)):
                name = f"share{case}{n}"
                policy += f"[Group {name}]\nMatch=**/{name}.service\nWeight={weight}\n"
                units[case, n] = guest.service(name, "python3", "-uc", CLIENT, length, *pools(case), start=False)
        follower = guest.start(policy).admin()
        follower.send("io.memgov.Monitor.Subscribe", more=True, permits=True)
        follower.receive()
        guest.start_units(units.values(), wait=False)
        held, grants = count_time(follower, time.time() + WARM_UP)
        for case, (name, (weights, lengths)) in enumerate(CASES.items()):
            keys = [[(units[case, n].cgroup, pool) for n in range(3)] for pool in pools(case)]
            indexes = [jain_index([held[key] / weight for key, weight in zip(three, weights)]) for three in keys]
            row(f"Jain index, {name}", spread(indexes, 3), "at least 0.96", min(indexes) >= 0.96)
            worked = [[grants[key] * length / weight for key, length, weight in zip(three, lengths, weights)] for three in keys]
            row("  by the jobs' own lengths", spread(map(jain_index, worked), 3))
            row("  seconds that the last service holds a permit", spread((held[three[2]] / grants[three[2]] for three in keys), 3))
