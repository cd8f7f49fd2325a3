"""Five seeded mixes of jobs with stated sizes."""

import random

from bench.loads import Load, compare_sized
from support.guest import Guest


def main():
    with Guest() as guest:
        for seed in range(1, 6):
            rng = random.Random(seed)
            sizes = [rng.choice([15, 15, 30, 30, 50, 70, 90]) for _ in range(12)]
            commands = [f"hog --hold {rng.randrange(500, 1500)}ms {size}" for size in sizes]
            compare_sized(guest, Load(f"Mix {seed}", commands, max(sizes), 256), sizes)
