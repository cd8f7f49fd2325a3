"""The suites, and the order in which they run."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from runner import lint
from runner.results import Results

REPORTS = Path("build/reports")
# Each guest's options, and the marks of its tests. A test that names no release runs on the oldest.
# The counted one is first, since it needs only one CPU and the other suites start at the same time.
GUESTS = {
    "counted": (["--release=12", "--counted"], "counted"),
    "debian12": (["--release=12"], "not counted"),
    "debian13": (["--release=13"], "debian and not counted"),
}
SUITE_SECONDS = 3600
PACKAGING = threading.Lock()


def make(flavour: str, *targets: str) -> None:
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", f"FLAVOUR={flavour}", *targets], check=True)


def unit(results: Results) -> None:
    make("asan", "unit-programs")
    for source in sorted([*Path("tests/unit").glob("test-*.c"), *Path("tests/sim").glob("test-*.c")]):
        report = REPORTS / f"{source.stem}.xml"
        env = dict(os.environ, CMOCKA_MESSAGE_OUTPUT="xml", CMOCKA_XML_FILE=str(report))
        program = Path("build/asan", source.with_suffix(""))
        status = subprocess.run([program], env=env, timeout=SUITE_SECONDS).returncode
        if status != 0 and report.exists():
            print(report.read_text(errors="replace"))
        results.add_report(str(source), report, status)


def daemon(results: Results) -> None:
    make("asan", "all", "test-programs", "java")
    make("tsan", "build/tsan/tests/programs/threads")
    report = REPORTS / "daemon.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={report}", "tests/daemon"]
    results.add_report("daemon", report, subprocess.run(command, timeout=SUITE_SECONDS).returncode)


def fuzz(results: Results) -> None:
    """A quick pass that is the same each time. Run a target by hand for a long one."""
    make("fuzz", "CC=clang", "fuzzers")
    for seeds in sorted(Path("tests/fuzz/seeds").iterdir()):
        with tempfile.TemporaryDirectory() as corpus:
            options = ["-seed=1", "-runs=2000", f"-artifact_prefix={REPORTS}/"]
            command = [f"build/fuzz/tests/fuzz/fuzz-{seeds.name}", *options, "-timeout=30", corpus, str(seeds)]
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            print(result.stderr[-4000:])
        results.add_check(f"fuzz-{seeds.name}", result.returncode)


@cache
def _make_packages_once() -> None:
    make("release", "deb")


def make_packages() -> None:
    """Two lanes need them."""
    with PACKAGING:
        _make_packages_once()


def packages(results: Results) -> None:
    make_packages()
    changes = map(str, Path("build/deb").glob("*.changes"))
    command = ["lintian", "--fail-on=error,warning", *changes]
    results.add_check("lintian", subprocess.run(command).returncode)


def guest(name: str, results: Results) -> None:
    make_packages()
    options, marks = GUESTS[name]
    command = ["tests/vm/run", "--no-make", "--add=build/deb", *options]
    command += [f"--timeout={SUITE_SECONDS}", f"--results={REPORTS / name}", "test", "-q", "-m", marks]
    status = subprocess.run(command).returncode
    results.add_report(name, REPORTS / name / "junit.xml", status, may_skip=False)


SUITES: dict[str, Callable[[Results], None]] = {
    "lint": lint.run,
    "unit": unit,
    "daemon": daemon,
    "fuzz": fuzz,
    "packages": packages,
    **{name: partial(guest, name) for name in GUESTS},
}
# These run side by side, each with its niceness. A guest leaves most of a CPU to the others.
LANES = [([*GUESTS], 0), (["unit", "daemon"], 0), (["fuzz", "packages", "lint"], 19)]


def run_suites(names: list[str], results: Results, niceness: int) -> None:
    os.nice(niceness)  # On Linux, this thread's alone
    for name in names:
        started = time.monotonic()
        print(f"== {name}", flush=True)
        try:
            SUITES[name](results)
        except Exception as error:  # In a thread, it would otherwise go uncounted.
            results.failed.append(f"{name}: {error!r}")
        print(f"== {name} took {time.monotonic() - started:.0f} s", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make test")
    parser.add_argument("--lint", action="store_true")
    parser.add_argument("suites", nargs="*", help=" ".join(SUITES))
    options = parser.parse_args()
    names = options.suites or [name for name in SUITES if name != "lint" or options.lint]
    if not set(names) <= set(SUITES):
        parser.error(f"the suites are: {' '.join(SUITES)}")
    for variable in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL"):
        os.environ.pop(variable, None)
    shutil.rmtree(REPORTS, ignore_errors=True)
    REPORTS.mkdir(parents=True)

    # Mostly downloading and unpacking, so it goes on beside the first suites.
    images = [
        subprocess.Popen(["nice", f"-n{10 * place}", "tests/vm/run", *GUESTS[name][0], "image"])
        for place, name in enumerate(name for name in GUESTS if name in names)
    ]
    results = Results()
    # What several lanes need, so that no two of them build it at once.
    make("release", "all", "static", "guest-payload", "java")
    threads = [
        threading.Thread(target=run_suites, args=([name for name in lane if name in names], results, niceness))
        for lane, niceness in LANES
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for image in images:
        image.wait()
    print(results.summary())
    return 1 if results.failed else 0


if __name__ == "__main__":
    sys.exit(main())
