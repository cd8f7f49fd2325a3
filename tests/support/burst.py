"""The burst: 24 jobs that together want four times their limit. Each holds its memory for 3 s."""

import re
import shlex
import time
from dataclasses import dataclass

SIZES = [40, 200, 40, 80, 40, 120, 40, 80, 200, 40, 80, 40]
SIZES += [120, 40, 80, 40, 200, 40, 80, 120, 40, 80, 40, 40]
LIMIT = {"MemoryMax": "512M", "MemorySwapMax": 0}
HOLD = 3
# For a run without memgov, in which one kill would otherwise stop every job.
GO_ON = {"OOMPolicy": "continue"}


@dataclass
class Outcome:
    finished: int
    oom_kills: int
    seconds: float
    output: str = ""
    cpu_seconds: float = 0
    ended: bool = True


def hogs(sizes=SIZES, hold=HOLD):
    return [f"hog --hold {hold} {size}" for size in sizes]


def at_once(commands, prefix=""):
    return " & ".join(f"{prefix}{command}" for command in commands) + " & wait"


def in_order(commands, prefix):
    """Each is queued a moment after the one before."""
    return " & sleep .1; ".join(f"{prefix}{command}" for command in commands) + " & wait"


def sized(commands, sizes):
    """A job needs a little more than it touches: its page tables, its stack and its wrapper."""
    jobs = zip(sizes, commands)
    return at_once(f"memgovctl run --quiet --memory {size + 2}M -- {job}" for size, job in jobs)


def with_sizes(sizes=SIZES, hold=HOLD):
    return sized(hogs(sizes, hold), sizes)


def without_sizes(sizes=SIZES, hold=HOLD, options=""):
    return at_once(hogs(sizes, hold), f"memgovctl run --quiet {options} -- ")


def fixed(count, commands):
    return f"printf '%s\\n' {shlex.join(commands)} | xargs -d '\\n' -n1 -P{count} sh -c"


def watch(limit, units, timeout, progress=None):
    """Until the units have ended, or the time is up."""
    started = time.monotonic()

    def outcome():
        finished = sum(len(re.findall(r"(?<!echo )done ", unit.output())) for unit in units)
        return Outcome(finished, limit.oom_kills(), time.monotonic() - started)

    while any(unit.running() for unit in units) and time.monotonic() - started < timeout:
        if progress:
            progress(outcome(), limit.current())
        time.sleep(0.05)
    last = outcome()
    last.ended = not any(unit.running() for unit in units)
    last.output = "".join(unit.output() for unit in units)
    last.cpu_seconds = limit.fields("cpu.stat")["usage_usec"] / 1e6
    return last


def run(guest, script, timeout=200, progress=None, service=None, **settings):
    """Runs a shell script as one service under the limit. service has that unit's own settings."""
    parent = guest.slice("burst", **{**LIMIT, **settings})
    unit = guest.service("burst", "sh", "-c", script, **{"slice": parent, **(service or {})})
    outcome = watch(parent, [unit], timeout, progress)
    guest.remove_units()
    return outcome


def run_as_services(guest, commands, timeout=200):
    """Each command as a service of its own, which knows nothing of memgov."""
    parent = guest.slice("burst", **LIMIT)
    units = [
        guest.service(f"job{number}", *command.split(), slice=parent, start=False)
        for number, command in enumerate(commands)
    ]
    started = time.monotonic()
    guest.start_units(units)
    outcome = watch(parent, units, timeout)
    outcome.seconds = time.monotonic() - started
    guest.remove_units()
    return outcome
