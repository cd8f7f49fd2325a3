"""One guest at a time on this machine, first come, first served.

Each process locks a numbered ticket for as long as it lives, and waits for the locks on all lower
numbers. The kernel drops a dead process's lock, so nothing is ever left to clean up by hand.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vm.tools import say

QUEUE = Path("/run/lock/memgov-guest")


@contextmanager
def _locked(path: Path, operation: int) -> Iterator[None]:
    fd = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(fd, operation)
        yield
    finally:
        os.close(fd)


def _live_tickets(queue: Path) -> list[Path]:
    live = []
    for ticket in sorted(queue.iterdir()):
        try:
            with _locked(ticket, fcntl.LOCK_SH | fcntl.LOCK_NB), suppress(PermissionError):
                ticket.unlink()
        except BlockingIOError:
            live.append(ticket)
    return live


@contextmanager
def turn(queue: Path = QUEUE) -> Iterator[None]:
    with suppress(FileExistsError):
        queue.mkdir()
        queue.chmod(0o1777)
    with _locked(queue, fcntl.LOCK_EX):
        ahead = _live_tickets(queue)
        owners = [ticket.read_text() for ticket in ahead]
        number = max((int(ticket.name.split("-")[0]) for ticket in queue.iterdir()), default=0) + 1
        mine = open(queue / f"{number:08}-{os.getpid()}", "x")
        fcntl.flock(mine, fcntl.LOCK_EX)
        print(f"pid {os.getpid()} in {Path.cwd()}", end="", file=mine, flush=True)
    with mine:
        if ahead:
            say(f"waiting behind {'; '.join(owners)}")
        for ticket in ahead:
            with suppress(FileNotFoundError), _locked(ticket, fcntl.LOCK_SH):
                pass
        yield
