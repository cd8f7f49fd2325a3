"""Loads that fit their limit, and so must fare no worse under Enforce= than without it."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

POLICY = "[Group work]\nMatch=work.slice\nEnforce=reclaim pause\n"
LIMIT = {"MemoryMax": "128M", "MemorySwapMax": 0}
FIFOS = ["/run/test-fifo-call", "/run/test-fifo-answer"]
CALL, ANSWER = FIFOS
CREEPER = "play take 66 creep 10 500ms"
TIMER = {"Type": "oneshot", "TimeoutStartSec": 12}

# Each part is a service: a shell command, and its settings.
LOADS = {
    "services": [("play take 20 serve 6 4s", {})] * 3 + [("play rest 1s take 25 rest 2s", {})],
    "pipeline": [("play take 45 work 2s say x | (cat >/dev/null & play take 45 work 2s)", {})]
    + [(f"play take 10 rest 2s send {CALL}", {}), (f"play take 8 receive {CALL}", {})],
    "client and server": [
        (f"play take 60 send {CALL} receive {ANSWER} rest 1s", {}),
        (f"play take 10 receive {CALL} take 50 work 1s send {ANSWER}", {}),
    ],
    "locks": [("play take 20 lock /run/test-lock take 35 work 1s", {})] * 3,
    "timers": [("play take 22 rest 4s", TIMER)] * 5,
    "a start with a timeout": [
        (CREEPER, {}),
        ("play rest 2s take 25 ready rest 200ms", {"Type": "notify", "TimeoutStartSec": 6}),
    ],
    "calls that a pause would interrupt": [
        (CREEPER, {}),
        ("sleep 2; fallocate -l 30M /dev/shm/test-file && rm /dev/shm/test-file", {}),
        (f"play rest 3s take 8 receive {CALL} send {ANSWER} rest 500ms", {}),
        (f"play rest 4s send {CALL} receive {ANSWER}", {}),
    ],
}


@dataclass
class Outcome:
    results: list
    seconds: float


def make_units(guest, parts, prefix="part", **limit):
    """Returns the slice, and its services, which are not started yet."""
    for fifo in FIFOS:
        Path(fifo).unlink(missing_ok=True)
        os.mkfifo(fifo)
    parent = guest.slice("work", **{**LIMIT, **limit})
    units = []
    for number, (command, settings) in enumerate(parts):
        words = ["sh", "-c", command] if set(command) & set("|;&>") else command.split()
        units.append(guest.service(f"{prefix}{number}", *words, slice=parent, start=False, **settings))
    return parent, units


def run(guest, parts, prefix="part", **limit):
    """Leaves the units in place, for the caller to look at and remove."""
    _, units = make_units(guest, parts, prefix, **limit)
    started = time.monotonic()
    guest.start_units(units, wait=False)
    while not any(unit.running() for unit in units) and time.monotonic() - started < 5:
        time.sleep(0.02)
    while any(unit.running() for unit in units) and time.monotonic() - started < 120:
        time.sleep(0.02)
    seconds = time.monotonic() - started
    return Outcome([unit.wait() for unit in units], seconds)
