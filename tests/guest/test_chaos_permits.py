"""Seeded chaos among permits, drains and cgroups. `make soak` runs it for ten minutes."""

import errno
import fcntl
import os
import random
import resource
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.systemd import run
from support.varlink import VarlinkError
from support.waiting import wait_for

SECONDS = float(os.environ.get("MEMGOV_CHAOS_SECONDS", 20))
SEED = int(os.environ.get("MEMGOV_SEED", 1))
SEATS = 3
POLICY = f"[Pool parser]\nMax={SEATS}\n[Group g]\nMatch=rig/*\nEnforce=reclaim pause\nMaxPause=2s\n"
POLICY += "[Governor]\nThrottleAt=70%\nResumeAt=60%\nStuckAfter=2s\n"
NAMES = "abc"


class Chaos:
    def __init__(self, rig):
        self.rig, self.rng = rig, random.Random(SEED)
        self.grants = open(rig.folder / "grants", "ab")
        self.cgroups = {name: rig.cgroup(name) for name in NAMES}
        self.drains = 0
        self.faults = [getattr(self, name) for name in dir(self) if name.startswith("do_")]

    def pick(self):
        return self.rng.choice(NAMES)

    def populate(self, name):
        cgroup = self.cgroups[name]
        cgroup.processes[:] = [process for process in cgroup.processes if process.poll() is None]
        for seats in [SEATS, SEATS, 0]:
            if sum(p.args[-2] == str(seats) for p in cgroup.processes) < (2 if seats else 1):
                cgroup.spawn("chaos-client", self.rig.folder, seats, name, env=self.rig.env, stdout=self.grants)

    def recreate(self, name):
        def make():
            try:
                return self.rig.cgroup(name)
            except OSError as error:
                if error.errno != errno.ENOMEM:
                    raise
                # It is charged to its parent, which growers can keep full.
                self.rig.top.write("memory.max", "max")

        self.cgroups[name].remove()
        self.rig.cgroups.remove(self.cgroups[name])
        self.cgroups[name] = wait_for(make, "room for a new cgroup")

    def wait_until_thawed(self):
        for cgroup in self.cgroups.values():
            wait_for(lambda: not cgroup.frozen(), f"{cgroup} to be thawed")

    def do_kill_a_client(self):
        name = self.pick()
        victim = self.rng.choice(self.cgroups[name].processes)
        victim.kill()
        victim.wait()
        self.populate(name)

    def do_stop_a_process(self):
        victim = self.rng.choice([self.rig.process, *self.cgroups[self.pick()].processes])
        victim.send_signal(signal.SIGSTOP)
        time.sleep(self.rng.random() / 2)
        victim.send_signal(signal.SIGCONT)

    def do_restart_the_daemon(self):
        self.rng.choice([self.rig.kill, self.rig.stop])()
        self.rig.start()

    def do_reload(self):
        self.rig.write_policy(POLICY + f"[Group g]\nWeight={self.rng.randrange(1, 5)}\n")
        self.rig.process.send_signal(signal.SIGHUP)

    def do_recreate_a_cgroup(self):
        name = self.pick()
        self.recreate(name)
        self.populate(name)

    def do_change_a_limit(self):
        self.rng.choice([self.rig.top, *self.cgroups.values()]).write("memory.max", self.rng.choice(["70M", "100M", "max"]))

    def do_grow(self):
        self.cgroups[self.pick()].spawn("hog", "--rate=100", "--hold=0.3", 45, stdout=subprocess.DEVNULL)

    def do_outgrow_a_size(self):
        command = ["memgovctl", "run", "--quiet", "--best-effort", "--max-wait=2s", "--memory=5M", "--retry-oom=1", "--"]
        self.cgroups[self.pick()].spawn(*command, "play", "take", 45, "rest", "300ms", env=self.rig.env, stdout=subprocess.DEVNULL)

    def do_fill_the_runtime_directory(self):
        filler = self.rig.runtime / "filler"
        with suppress(OSError):
            filler.write_bytes(bytes(2 << 20))
        self.rng.choice([self.do_kill_a_client, self.do_grow, self.do_reload, self.do_restart_the_daemon])()
        time.sleep(0.3)
        filler.unlink()

    def do_run_out_of_descriptors(self):
        pid = self.rig.process.pid
        before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (self.rng.randrange(10, 60), before[1]))
        self.rng.choice([self.do_kill_a_client, self.do_grow, self.do_recreate_a_cgroup, self.do_reload])()
        time.sleep(0.3)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)

    def do_drain(self):
        name = self.pick()
        cgroup = self.cgroups[name].cgroup
        # Resuming forgets lost participants, so only once every live one is known.
        with suppress(AssertionError, VarlinkError):
            wait_for(lambda: self.rig.call("GetStatus", cgroup=cgroup)["groups"][0]["participants"] == 1, timeout=2)
            self.rig.call("Resume", cgroup=cgroup)
        drained = self.rig.ctl("drain", cgroup, "--max-wait=2s", check=False).returncode == 0
        if drained:
            self.drains += 1
            with open(self.rig.folder / f"work-{name}", "a") as work:
                fcntl.flock(work, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.rig.ctl("resume", cgroup, check=False)

    def run(self, seconds, faults):
        for name in NAMES:
            self.populate(name)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for fault in self.rng.sample(faults, len(faults)):
                fault()
                time.sleep(self.rng.random() / 5)
                assert self.rig.process.poll() is None, "the daemon ended by itself"
                assert not list(self.rig.folder.glob("violation-*"))

    def calm_down(self):
        """Returns the daemon's memory in KiB, once no work is left."""
        self.wait_until_thawed()
        for name in NAMES:
            self.recreate(name)
        self.rig.top.write("memory.max", "100M")
        self.rig.wait_for_pool("parser", 0, 0)
        wait_for(lambda: not any(self.rig.records(kind) for kind in ("permits", "undo", "slots", "drains")))
        status = Path(f"/proc/{self.rig.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.rig.process.pid}/fd"))


@pytest.mark.debian(12)
def test_no_limit_is_passed_no_permit_lost_and_nothing_left_frozen(rig):
    rig.bpf = True
    rig.runtime.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1M", "tmpfs", rig.runtime)
    try:
        chaos = Chaos(rig)
        rig.start(POLICY)
        chaos.run(SECONDS / 2, chaos.faults)
        chaos.wait_until_thawed()

        # One daemon for the second half, so that a leak would add up.
        chaos.do_restart_the_daemon = lambda: None
        faults = [fault for fault in chaos.faults if fault.__name__ != "do_restart_the_daemon"]
        chaos.run(SECONDS / 8, faults)
        kib, descriptors = chaos.calm_down(), chaos.descriptors()
        chaos.run(SECONDS * 3 / 8, faults)
        later_kib = chaos.calm_down()
        grants = (rig.folder / "grants").stat().st_size
        print(f"{grants} grants, {chaos.drains} drains; {descriptors} then {chaos.descriptors()} descriptors, {kib} then {later_kib} KiB")
        assert grants > SECONDS and chaos.drains > 0
        assert later_kib <= kib + 256
        wait_for(lambda: chaos.descriptors() <= descriptors + 4)
    finally:
        run("umount", "--lazy", rig.runtime)
