"""The formatter's check and the linters."""

import graphlib
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.results import Results

FOLDERS = [".ci", "bpf", "debian", "governor", "tests", "tools", "units"]

# What each folder of governor/ may include, besides itself and base.
LAYERS = {
    "base": "",
    "core": "",
    "wire": "",
    "policy": "core",
    "host": "core",
    "recording": "core policy",
    "client": "wire",
    "daemon": "core wire policy host recording",
    "ctl": "core wire policy host recording client",
}
# The core does no I/O and reads no clock. Nobody else may see its workings.
FORBIDDEN_IN_CORE = re.compile(r"base/(clock|file)|(unistd|fcntl|time|jansson)\.h|(sys|systemd|linux)/")


def _misplaced_includes(sources: list[Path]) -> int:
    count = 0
    for source in (path for path in sources if path.parts[0] == "governor"):
        layer = source.parts[1]
        for header in re.findall(r'^#include ["<](.*)[">]', source.read_text(), re.M):
            other = header.split("/")[0]
            if (
                (other in LAYERS and other not in (layer, "base", *LAYERS[layer].split()))
                or (layer == "core" and FORBIDDEN_IN_CORE.match(header))
                or (header in ("core/internal.h", "core/enforce/rule.h") and layer != "core")
            ):
                print(f"{source}: {layer} may not include {header}")
                count += 1
    return count


def _module_needs(sources: list[Path]) -> dict[Path, set[Path]]:
    """A module is a .c file and its header. It needs what it includes, and whose symbols it uses."""
    needs: dict[Path, set[Path]] = defaultdict(set)
    used: dict[Path, set[str]] = {}
    homes: dict[str, Path] = {}
    for source in (path for path in sources if path.parts[0] == "governor"):
        module = source.with_suffix("")
        needs[module] |= {Path("governor", name) for name in re.findall(r'^#include "(.*)\.h"', source.read_text(), re.M)}
        built = Path("build/release/obj", source).with_suffix(".o")
        if source.suffix == ".c" and built.exists():
            symbols = [line.split()[:2] for line in subprocess.check_output(["nm", "-gP", built], text=True).splitlines()]
            used[module] = {name for name, kind in symbols if kind == "U"}
            homes |= {name: module for name, kind in symbols if kind != "U"}
    for module, names in used.items():
        needs[module] |= {homes[name] for name in names if name in homes}
    return {module: others - {module} for module, others in needs.items()}


def _circles(sources: list[Path]) -> int:
    needs = _module_needs(sources)
    count = 0
    while True:
        try:
            graphlib.TopologicalSorter(needs).prepare()
            return count
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        print("These modules need each other in a circle:", " -> ".join(map(str, circle)))
        count += 1
        for module in circle:
            needs.pop(module, None)


def _files() -> list[Path]:
    return sorted(path for folder in FOLDERS for path in Path(folder).rglob("*") if path.is_file())


def _is_shell(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(64).startswith((b"#!/bin/sh", b"#!/bin/bash", b"# shellcheck"))


def _make_variable(name: str) -> list[str]:
    command = ["make", "-s", "--no-print-directory", f"--eval=show: ; $(info $({name}))", "show"]
    return subprocess.check_output(command, text=True).replace("'", "").split()


def _tidy(sources: list[Path]) -> int:
    flags = {True: _make_variable("BPF_FLAGS"), False: ["-std=gnu11", *_make_variable("ALL_CPPFLAGS")]}

    def check(source: Path) -> bool:
        command = ["clang-tidy", "--quiet", str(source), "--", *flags[source.parts[0] == "bpf"]]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout, result.stderr, flush=True)
        return result.returncode != 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(check, sources))


def run(results: Results) -> None:
    files = _files()
    c_files = [path for path in files if path.suffix in (".c", ".h")]
    python = [path for path in files if path.suffix == ".py"]
    typed = [p for p in python if p.parts[0] != "tests" or p.parts[1] in ("runner", "vm")]
    commands: dict[str, list[str | Path]] = {
        "clang-format": ["clang-format", "--dry-run", "--Werror", *c_files],
        "shellcheck": ["shellcheck", *filter(_is_shell, files)],
        "pyflakes": [sys.executable, "-m", "pyflakes", *python],
        "mypy": [sys.executable, "-m", "mypy", "--strict", "--cache-dir=build/mypy", *typed],
    }
    for name, command in commands.items():
        results.add_check(name, subprocess.run(command).returncode)
    results.add_check("layers", _misplaced_includes(c_files))
    results.add_check("circles", _circles(c_files))
    results.add_check("clang-tidy", _tidy([path for path in c_files if path.suffix == ".c"]))
