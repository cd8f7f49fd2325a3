"""Plays a load of the simulator (tests/sim/load.h) with real processes, under work.slice.

A step is played as a command, and a permit as a command that may not be paused. A load that is
meant for the host gets the slice too, with Guard=yes.
"""

import itertools
import shlex
import time
from dataclasses import dataclass
from pathlib import Path

from support import wrong
from support.systemd import run
from support.waiting import wait_for

PATIENCE = 3600


@dataclass
class Score:
    lost: int
    seconds: float
    paused: float


def policy(load):
    keys = "Guard=yes" if load["on_host"] else load["policy"]
    return f"[Group work]\nMatch=work.slice\n{keys}\n" if keys else ""


def _steps(task, number, with_swap):
    """Using pages takes much of the emulator's time, and matters only where they can be swapped."""
    count, busy = task["processes"], "work" if task["hot"] and with_swap else "rest"
    steps = ["as huge"] * task["huge_pages"] + [f"fork {count}"] * (count > 1)
    for size, rate, usec in task["phases"]:
        steps += [f"to {size // count >> 10} {rate // count >> 10}"] + [f"{busy} {usec}us"] * (usec > 0)
    steps += ["rest 1h"] * (task["kind"] == "service")
    return f"play {' '.join(steps)} && echo finished {number}"


def _wrapped(task, steps, how):
    if how in ("alone", "fixed"):
        return steps
    size = task["true_bytes"] + (2 << 20) if how == "peaks" and not task["runaway"] else task["stated_bytes"]
    options = ["--name", task["name"]] + ["--memory", str(size)] * (size > 0)
    options += ["--retry-oom", "3"] * task["repeatable"] + ["--no-pause"] * (task["kind"] == "permit")
    return f"{wrong.RUN} {shlex.join(options)} -- {steps}"


def _script(name, timed_lines, width):
    """Runs each line at its time, but no more than width at once."""
    folder = Path("/run/test-output", name)
    folder.mkdir(parents=True, exist_ok=True)
    feed, before = [], 0
    for number, (usec, line) in enumerate(timed_lines):
        (folder / str(number)).write_text(f"{line}\nexit 0\n")
        feed += [f"sleep {(usec - before) / 1e6}"] * (usec > before) + [f"echo {folder}/{number}"]
        before = max(usec, before)
    (folder / "all").write_text("{\n" + "\n".join([":", *feed]) + f"\n}} | xargs -r -n1 -P{width} sh\n")
    return "sh", folder / "all"


def _start_lines(units):
    """Those that start within a tenth of a second go together, since systemctl takes time too."""
    for tenths, group in itertools.groupby(units, lambda entry: entry[0]["start_usec"] // 100_000):
        yield tenths * 100_000, "systemctl start --wait " + " ".join(unit.name for _, unit in group)


def _paused_share(guest, since_usec):
    rows = guest.call("io.memgov.Monitor.ListRuns", since_usec=since_usec, count=2000)["jobs"]
    rows = [row for row in rows if row["kind"] == "command" or row["name"].startswith("task")]
    return sum(row["paused_usec"] for row in rows) / max(sum(row["ended_usec"] - row["started_usec"] for row in rows), 1)


def play(guest, load, how, count=0):
    """how is alone, fixed (with its count), peaks, first, learned or disturbed. The last four need the daemon.

    For fixed and peaks, units run as commands.
    """
    swap = load["swap_bytes"]
    parent = guest.slice("work", MemoryMax=load["limit_bytes"], MemorySwapMax=swap, **(wrong.SLOW_DISK if swap else {}))
    commands, units, servers = [], [], []
    for number, task in enumerate(load["tasks"]):
        steps = _steps(task, number, swap > 0)
        if task["kind"] == "service":
            servers.append((task, guest.service(f"task{number}", *steps.partition(" &&")[0].split(), slice=parent)))
        elif task["kind"] == "unit" and how not in ("fixed", "peaks"):
            units.append((task, guest.service(f"task{number}", "sh", "-c", steps, slice=parent, start=False)))
        else:
            commands.append((task["start_usec"], _wrapped(task, steps, how)))
    # What is typed in a shell outlives a kill among its children.
    settings = {} if load["runner_stops"] else {"OOMPolicy": "continue"}
    runners = []
    if commands:
        runners.append(guest.service("runner", *_script("commands", commands, count or load["width"]), slice=parent, start=False, **settings))
    if units:
        runners.append(guest.service("starter", *_script("units", _start_lines(units), 0), start=False))

    since_usec = time.time_ns() // 1000
    guest.start_units(runners)
    started = time.monotonic()
    wait_for(lambda: not any(runner.running() for runner in runners), "the load's end", PATIENCE, 0.05)
    seconds = time.monotonic() - started
    said = "".join(unit.output() for unit in [*runners, *(unit for _, unit in units)])
    ending = [number for number, task in enumerate(load["tasks"]) if task["kind"] != "service" and not task["runaway"]]
    lost = sum(f"finished {number}\n" not in said for number in ending)
    lost += sum(not unit.running() for task, unit in servers if not task["runaway"])
    guest.remove_units()
    run("rm", "-rf", "/run/test-output/commands", "/run/test-output/units")
    return Score(lost, seconds, 0 if how in ("alone", "fixed", "disturbed") else _paused_share(guest, since_usec))
