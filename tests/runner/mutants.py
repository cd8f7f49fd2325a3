"""`make mutants`: puts small faults into the core, and lists those that the simulated tests miss."""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

OBJECTS = Path("build/release/obj")
# As `make test` has it, but for speed only the changed file is instrumented.
SANITIZE = "-fsanitize=address"
LAYERS = ["test-helpers", "recording", "policy", "host", "wire", "core", "base"]

# The formatter puts blanks around a binary operator, and around nothing else that looks like one.
CHANGES = {
    # A comparison is flipped.
    " < ": " >= ",
    " <= ": " > ",
    " > ": " <= ",
    " >= ": " < ",
    " == ": " != ",
    " != ": " == ",
    # A term is dropped.
    " && ": " || 0 && ",
    " || ": " || 0 && ",
    " + ": " + 0 * ",
    " - ": " - 0 * ",
}
OPERATOR = re.compile("|".join(map(re.escape, CHANGES)))
NOT_CODE = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"|^#.*?$', re.S | re.M)


@dataclass(frozen=True)
class Mutant:
    source: Path
    offset: int
    operator: str

    def text(self) -> str:
        text = self.source.read_text()
        return text[: self.offset] + CHANGES[self.operator] + text[self.offset + len(self.operator) :]

    def __str__(self) -> str:
        number = self.source.read_text().count("\n", 0, self.offset)
        return f"{self.source}:{number + 1}: {self.text().splitlines()[number].strip()}"


def all_mutants() -> list[Mutant]:
    mutants = []
    for source in sorted(Path("governor/core").rglob("*.c")):
        code = NOT_CODE.sub(lambda match: "_" * len(match[0]), source.read_text())
        mutants += [Mutant(source, match.start(), match[0]) for match in OPERATOR.finditer(code)]
    return mutants


def passes(test: Path, objects: list[str], folder: str, seconds: float) -> bool:
    program = f"{folder}/test"
    layers = [OBJECTS / f"{layer}.a" for layer in LAYERS]
    subprocess.run(["cc", SANITIZE, "-s", "-o", program, test, *objects, *layers, "-lcmocka", "-ljansson", "-lsystemd", "-lm"], check=True)
    try:
        return not subprocess.run(program, capture_output=True, timeout=seconds, cwd=folder, env={"CMOCKA_TEST_ABORT": "1", "ASAN_OPTIONS": "symbolize=0"}).returncode
    except subprocess.TimeoutExpired:
        return False


def time_tests() -> dict[Path, float]:
    """Quickest first, since most mutants need go no further."""
    times = {}
    for source in Path("tests/sim").glob("test-*.c"):
        test, started = OBJECTS / source.with_suffix(".o"), time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            if not passes(test, [], folder, 600):
                sys.exit(f"{source} fails with no fault in the core")
        times[test] = time.monotonic() - started
    return dict(sorted(times.items(), key=lambda item: item[1]))


def is_caught(mutant: Mutant, tests: dict[Path, float]) -> bool | None:
    """None if it does not compile."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-std=gnu11", "-D_GNU_SOURCE", SANITIZE, "-O1", "-w", "-Igovernor", "-xc", "-c", "-o", f"{folder}/mutant.o", "-"]
        if subprocess.run(command, input=mutant.text(), text=True, capture_output=True).returncode:
            return None
        caught = not all(passes(test, [f"{folder}/mutant.o"], folder, 5 * seconds + 5) for test, seconds in tests.items())
    if not caught:
        print("survived:", mutant, flush=True)
    return caught


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="how many to try, of all there are")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    mutants, tests = all_mutants(), time_tests()
    chosen = random.Random(arguments.seed).sample(mutants, min(arguments.count, len(mutants)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = [result for result in pool.map(lambda mutant: is_caught(mutant, tests), chosen) if result is not None]
    print(f"{sum(results)} of {len(results)} caught, from {len(mutants)} possible")


if __name__ == "__main__":
    main()
