"""Looking at processes, and holding them still."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.waiting import wait_for


def state(pid: int | str) -> str:
    """Its letter in /proc, which is X once it has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def is_running(pid: int) -> bool:
    return state(pid) not in "ZX"


@contextmanager
def stopped(pid: int) -> Iterator[None]:
    """A signal takes a moment to act, so the body begins only once it has."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: state(pid) == "T", f"process {pid} to stop", interval=0.001)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
