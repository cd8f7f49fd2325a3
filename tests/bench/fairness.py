"""The Jain index of permit time over weight, between three services with endless queues."""

import time

from bench.report import REPEATS, row, spread
from support.guest import Guest

SECONDS = 20
CLIENT = """
import memgov, sys, threading, time
client = memgov.Client()
def work():
    while True:
        with client.permit():
            start = time.monotonic()
            time.sleep(float(sys.argv[1]))
            sys.stdout.write(f"{start} {time.monotonic()}\\n")
for _ in range(10):
    threading.Thread(target=work).start()
"""


def jain_indexes(guest, weights, lengths):
    sections = "".join(f"[Group g{n}]\nMatch=**/share{n}.service\nWeight={w}\n" for n, w in enumerate(weights))
    guest.reload("[Pool parser]\nMax=7\n" + sections)
    units = [guest.service(f"share{n}", "python3", "-uc", CLIENT, length) for n, length in enumerate(lengths)]
    start = time.monotonic() + 5
    time.sleep(5 + REPEATS * SECONDS + max(lengths))
    holds = [[tuple(map(float, line.split())) for line in unit.output().splitlines()] for unit in units]
    guest.remove_units()
    for low in (start + n * SECONDS for n in range(REPEATS)):
        held = [sum(max(0, min(b, low + SECONDS) - max(a, low)) for a, b in spans) for spans in holds]
        shares = [seconds / weight for seconds, weight in zip(held, weights)]
        yield sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares))


def main():
    cases = {"weights 1:2:4": ([1, 2, 4], [0.1] * 3), "one group's jobs 20 times longer": ([1] * 3, [2, 0.1, 0.1])}
    with Guest() as guest:
        guest.start()
        for name, case in cases.items():
            indexes = list(jain_indexes(guest, *case))
            row(f"Jain index, {name}", spread(indexes, 3), "at least 0.96", min(indexes) >= 0.96)
