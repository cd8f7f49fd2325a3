"""Five seeded mixes of jobs, and a real compile."""

import random
import tempfile
from pathlib import Path

from bench.loads import Load, compare
from support import compiling
from support.guest import Guest


def mix(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([15, 15, 30, 30, 50, 70, 90]) for _ in range(12)]
    commands = [f"hog --hold {rng.randrange(500, 1500)}ms {size}" for size in sizes]
    return Load(f"Mix {seed}", commands, sizes, 256, 10)


def main():
    with Guest() as guest, tempfile.TemporaryDirectory() as folder:
        for seed in range(1, 6):
            compare(guest, mix(seed))
        compiling.write_project(Path(folder))
        commands = [f"sh -c 'gcc -c {source} -o /dev/null && echo done .'" for source in Path(folder).glob("*.c")]
        compare(guest, Load("The compile", commands, [compiling.PEAK_MIB] * len(commands), 150, 30))
