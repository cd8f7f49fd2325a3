"""What memgov costs a machine on which it has nothing to do."""

import json
import os
import statistics
import time
from pathlib import Path

from bench.report import REPEATS, ratio_row, row, spread
from bench.scale import anonymous_mib, cpu_seconds
from support.cgroups import Cgroup
from support.guest import Guest
from support.systemd import run, systemctl

FAULTED_MIB = 200
IDLE_CGROUPS = 40
IDLE_SECONDS = 15


def tripwire_totals():
    """The kernel's count of the program's runs, and of the seconds in them."""
    (program,) = (p for p in json.loads(run("bpftool", "-j", "prog").stdout) if p.get("name") == "count_charge")
    return program.get("run_cnt", 0), program.get("run_time_ns", 0) / 1e9


def measure_tripwire(guest):
    guest.start()
    Path("/proc/sys/kernel/bpf_stats_enabled").write_text("1")
    top = Cgroup("/bench", memory_max="1G")
    job = Cgroup("/bench/job")
    shares, faults = [], []
    for _ in range(2 * REPEATS + 1):
        runs, seconds = tripwire_totals()
        *_, usage = os.wait4(job.spawn("hog", "--repeat=2", FAULTED_MIB).pid, 0)
        runs_after, seconds_after = tripwire_totals()
        shares.append((seconds_after - seconds) / (usage.ru_utime + usage.ru_stime) * 100)
        faults.append(usage.ru_minflt / (runs_after - runs))
    Path("/proc/sys/kernel/bpf_stats_enabled").write_text("0")
    top.remove()
    row("The tripwire's share of a process that only faults, %", spread(shares), "under 1", statistics.median(shares) < 1)
    row("  page faults for each of its runs", spread(faults, 1))


def measure_memory(guest):
    cgroups = [Cgroup("/many")] + [Cgroup(f"/many/{n}", memory_max="1G") for n in range(1000)]
    before, after = [], []
    for _ in range(REPEATS):
        pid = guest.start("[Group each]\nMatch=many/*\n").pid()
        before.append(anonymous_mib(pid))
        guest.ctl("status", "--json")
        time.sleep(3)
        after.append(anonymous_mib(pid))
        guest.stop()
    for cgroup in reversed(cgroups):
        os.rmdir(cgroup.path)
    row("Anonymous MiB at 1,000 limits", spread(before))
    row("  3 s after `status --json`", spread(after), "at most 3", statistics.median(after) <= 3)


def compare_idling(guest, title, n_watched, most):
    systemctl("start", "systemd-oomd")
    pids = [guest.pid(), int(systemctl("show", "--value", "--property=MainPID", "systemd-oomd"))]
    time.sleep(10)
    assert run("oomctl").stdout.count("Path: /idle.slice") == n_watched
    pairs = []
    for _ in range(REPEATS):
        before = list(map(cpu_seconds, pids))
        time.sleep(IDLE_SECONDS)
        pairs.append([(cpu_seconds(pid) - then) / IDLE_SECONDS * 100 for pid, then in zip(pids, before)])
    systemctl("stop", "systemd-oomd")
    assert max(theirs for _, theirs in pairs) < 20, "systemd-oomd is too near to using a whole CPU"
    ratio_row(f"Idle CPU with {title}, to systemd-oomd", pairs, "% of a CPU", most=most, digits=2)


def measure_idling(guest):
    settings = {"MemoryMax": "1G", "ManagedOOMMemoryPressure": "kill"}
    guest.start_units([guest.slice(f"idle-{n}", start=False, **settings) for n in range(IDLE_CGROUPS)])
    guest.start("[Group each]\nMatch=idle.slice/*\n")
    compare_idling(guest, f"{IDLE_CGROUPS} governed cgroups", IDLE_CGROUPS, 0.1)


def measure_idling_under_one_slice(guest):
    guest.slice("idle", ManagedOOMMemoryPressure="kill")
    cgroups = [Cgroup(f"/idle.slice/{n}", memory_max="1G") for n in range(1000)]
    compare_idling(guest.start(), "1,000 limits under one slice", 1, 0.3)
    for cgroup in cgroups:
        os.rmdir(cgroup.path)


def main():
    for measure in (measure_tripwire, measure_memory, measure_idling, measure_idling_under_one_slice):
        with Guest() as guest:
            measure(guest)
