"""Loads that finish only if memgov holds some of their jobs, for disturbing the daemon under them."""

import os
import signal
import time

from support import burst, wrong
from support.systemd import PATIENCE, systemctl

POLICY = """
[Group held]
Match=held.slice
Admit=yes
Size=40M
[Group paused]
Match=paused.slice
Enforce=pause
"""


class Loads:
    """Each has a slice of its own, too small for its jobs to run together."""

    def __init__(self, guest, grow_after="0s"):
        self.guest = guest
        grower = f"play take 5 rest {grow_after} creep 50 40ms rest 500ms"
        self.slices = [guest.slice(name, MemoryMax="100M", MemorySwapMax=0) for name in ("held", "paused", "wrapped")]
        held, paused, wrapped = self.slices
        # Slow to begin, as most programs are beside the moment that it takes to hold them.
        self.held = self.units(held, ["play rest 2s take 35 rest 1s"] * 6)
        self.paused = self.units(paused, [grower] * 2)
        script = burst.at_once([grower] * 2, f"{wrong.RUN} --memory 10M -- ")
        self.wrapped = guest.service("wrapped", "sh", "-c", script, slice=wrapped, start=False)
        self.all = [*self.held, *self.paused, self.wrapped]

    def units(self, parent, commands):
        names = (f"{parent.name.removesuffix('.slice')}{number}" for number in range(len(commands)))
        return [self.guest.service(name, *command.split(), slice=parent, start=False) for name, command in zip(names, commands)]

    def start(self):
        self.guest.start_units(self.all)
        return self

    def running(self):
        return any(unit.running() for unit in self.all)

    def lost(self):
        """Waits for the loads. Returns how many jobs each slice lost."""
        for unit in self.all:
            unit.wait()
        loads = {"held": (self.held, 6), "paused": (self.paused, 2), "wrapped": ([self.wrapped], 2)}
        return {name: jobs - sum(unit.output().count("done ") for unit in units) for name, (units, jobs) in loads.items()}

    def check_that_all_finish(self):
        outcomes = {unit.name: (unit.wait(), unit.output().count("done ")) for unit in self.all}
        assert outcomes == {unit.name: ("success", 2 if unit is self.wrapped else 1) for unit in self.all}, outcomes
        assert [parent.oom_kills() for parent in self.slices] == [0, 0, 0]


def disturb(guest, rng, is_running):
    """Restarts, kills and stalls the daemon for as long as a load runs. Returns what it did."""

    def restart():
        systemctl("restart", "memgovd")

    def stall():
        pid = guest.pid()
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.5)
        os.kill(pid, signal.SIGCONT)

    deadline, done = time.monotonic() + PATIENCE, []
    while is_running():
        assert time.monotonic() < deadline, guest.ctl("status").stdout
        for fault in rng.sample([restart, guest.kill, stall], 3):
            time.sleep(rng.random())
            fault()
            done.append(fault.__name__)
    return done
