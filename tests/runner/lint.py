"""The formatter's check and the linters."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.results import Results

FOLDERS = [".ci", "bpf", "governor", "tests", "tools", "units"]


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
    subprocess.run(["make", "-s", "generated"], check=True)
    for name, command in commands.items():
        results.add_check(name, subprocess.run(command).returncode)
    results.add_check("clang-tidy", _tidy([path for path in c_files if path.suffix == ".c"]))
