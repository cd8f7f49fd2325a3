"""Seeded chaos among jobs that are paused, parked, requeued and admitted. `make soak` runs it for ten minutes."""

import itertools
import os
import random
import signal
import time
from collections import Counter

import pytest

from support import burst, wrong
from support.guest import RUNTIME
from support.systemd import PATIENCE, run, systemctl
from support.waiting import wait_for

SECONDS = float(os.environ.get("MEMGOV_CHAOS_SECONDS", 20))
SEED = int(os.environ.get("MEMGOV_SEED", 1))
POLICY = "[Group adopted]\nMatch=work.slice/adopted*\nSize=60M\n"
N_ADOPTED, N_COMMANDS = 3, 3


class Chaos:
    def __init__(self, guest):
        self.guest, self.rng = guest, random.Random(SEED)
        self.faults = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.parent = guest.slice("work", MemoryMax="300M")
        settings = {"slice": self.parent, "start": False, "Type": "oneshot", "TimeoutStartSec": 30}
        self.adopted = [guest.service(f"adopted{n}", "play", "take", 50, "work", "500ms", **settings) for n in range(N_ADOPTED)]
        guest.ctl("adopt", "adopted*")

    def do_crash_the_daemon(self):
        self.guest.kill()

    def do_restart_the_daemon(self):
        systemctl("restart", "memgovd")

    def do_stall_the_daemon(self):
        pid = self.guest.pid()
        os.kill(pid, signal.SIGSTOP)
        time.sleep(self.rng.random() / 2)
        os.kill(pid, signal.SIGCONT)

    def do_reload(self):
        self.guest.reload(POLICY + f"Weight={self.rng.randrange(1, 5)}\n")

    def do_reload_systemd(self):
        systemctl("daemon-reload")

    def do_look(self):
        self.guest.ctl(self.rng.choice(["status", "why", "history", "metrics"]))

    def play_round(self, number):
        """No two of the commands can finish together. They may swap in one round, and be repeated in the next."""
        swap, options = ("infinity", "") if number % 2 else (0, "--retry-oom 9")
        self.parent.set(MemorySwapMax=swap)
        commands = [f"play take 80 rest 1s take {self.rng.randrange(130, 150)} work 500ms" for _ in range(N_COMMANDS)]
        script = burst.at_once(commands, f"{wrong.RUN} --memory 20M {options} -- ")
        units = [self.guest.service(f"commands{number}", "sh", "-c", script, slice=self.parent), *self.adopted]
        self.guest.start_units(self.adopted, wait=False)
        deadline = time.monotonic() + PATIENCE
        while any(unit.running() for unit in units):
            assert time.monotonic() < deadline, self.guest.ctl("status").stdout
            time.sleep(self.rng.random() * 2)
            self.rng.choice(self.faults)()
        assert {unit.wait() for unit in units} == {"success"}
        assert [unit.output().count("done ") for unit in units] == [N_COMMANDS] + [number + 1] * N_ADOPTED
        self.guest.units.remove(units[0])

    def check_that_nothing_is_left(self):
        wait_for(lambda: not any(self.guest.status()[kind] for kind in ("permits", "restraints")), interval=0.2)
        wait_for(lambda: not list((RUNTIME / "records/undo").iterdir()), "the undo records to go")
        assert not run("find", self.parent.path, "-name", "memgov-*").stdout


@pytest.mark.debian(12)
def test_every_job_finishes_once_and_nothing_is_left_held(guest):
    with wrong.zram(800):
        deadline = time.monotonic() + SECONDS
        chaos = Chaos(guest.start(POLICY))
        try:
            for number in itertools.count():
                chaos.play_round(number)
                chaos.check_that_nothing_is_left()
                seen = Counter(entry.get("MEMGOV_EVENT") for entry in guest.journal())
                if time.monotonic() > deadline and seen["park"] and seen["requeue"]:
                    break
                assert number < SECONDS, seen
        finally:
            guest.ctl("adopt", "--undo", "adopted*")
    print(f"{number + 1} rounds:", {word: seen[word] for word in ("pause", "park", "requeue", "oom-kill")})
