"""How far past its threshold a limit is when each signal comes, and what the tripwire costs."""

import os
import select
import statistics
import subprocess
import time
from pathlib import Path

from bench.report import REPEATS, ratio_row, row, spread
from support.cgroups import Cgroup
from support.guest import Guest
from support.systemd import MIB, run

THRESHOLD = 256 * MIB
POLICY = "[Governor]\nCheckInterval=1s\n[Group g]\nMatch=bench\nThrottleAt=50%\nResumeAt=45%\n"
RUNS = 20


def by_gate(guest):
    def prepare(cgroup):
        follower = guest.admin()
        follower.send("io.memgov.Monitor.Subscribe", more=True, cgroup=cgroup.cgroup)
        follower.receive()
        yield
        while (event := follower.receive())["kind"] != "closed":
            pass
        follower.close()
        yield event["limit"]["usage_bytes"]

    return prepare


def by_polling(interval):
    def prepare(cgroup):
        yield
        while (used := cgroup.current()) < THRESHOLD and not cgroup.oom_kills():
            time.sleep(interval)
        yield 2 * THRESHOLD if cgroup.oom_kills() else used

    return prepare


def by_pressure(cgroup):
    with open(cgroup.path / "memory.pressure", "r+b", 0) as trigger:
        trigger.write(b"some 1000 500000\0")
        yield
        while not select.select([], [], [trigger], 0.05)[2] and not cgroup.oom_kills():
            pass
        yield 2 * THRESHOLD if cgroup.oom_kills() else cgroup.current()


def overshoots(signal, runs, *options):
    """In MiB. Each signal is a generator that yields once it is ready, and then what it saw."""
    results = []
    for _ in range(runs):
        cgroup = Cgroup("/bench", memory_max=2 * THRESHOLD, memory_swap_max=0)
        watcher = signal(cgroup)
        next(watcher)
        for _ in range(4):
            cgroup.spawn("hog", "--leak", *options)
        # The peers' watcher gets a CPU at once, as the daemon's unit all but does.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        results.append((next(watcher) - THRESHOLD) / MIB)
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        cgroup.remove()
    return results


def measure_overshoot(guest):
    for pages, options in (("small", []), ("huge", ["--huge"])):
        ours = overshoots(by_gate(guest.start(POLICY)), RUNS, *options)
        guest.stop()
        peers = {"100 ms poll": by_polling(0.1), "1 s poll": by_polling(1), "PSI trigger": by_pressure}
        theirs = {name: overshoots(signal, 2 * REPEATS + 1, *options) for name, signal in peers.items()}
        most = min(4, statistics.median(theirs["100 ms poll"]) / 10)
        row(f"Overshoot in MiB, {pages} pages: tripwire", spread(ours, 1), f"at most {most:.1f}", statistics.median(ours) <= most)
        close = sum(result <= 8 for result in ours)
        row("  runs within 8 MiB", f"{close} of {RUNS}", "19", close >= 19)
        with Guest() as polling:
            results = overshoots(by_gate(polling.start(POLICY, ["--no-bpf"])), RUNS, *options)
        row("  `--no-bpf`", f"{spread(results, 1)}; {sum(result <= 8 for result in results)} of {RUNS} within 8 MiB")
        for name, results in theirs.items():
            row(f"  {name}", spread(results, 1))
        run("systemctl", "daemon-reload")


def speed(command, ballast):
    """Runs a second, at the best of three, since whatever else the machine does only slows it."""
    cgroup = Cgroup("/bench", memory_max=2 * THRESHOLD, memory_swap_max=0).hog(ballast)
    times = []
    for _ in range(3):
        started = time.monotonic()
        assert cgroup.spawn("taskset", "1", *command.split(), stdout=subprocess.DEVNULL).wait() == 0
        times.append(time.monotonic() - started)
    cgroup.remove()
    return 1 / min(times)


def measure_throughput(guest):
    run("truncate", "-s", "600M", "/var/tmp/stream")
    loads = {"Page faults": "hog --repeat 25 4", "Streaming a file": "dd if=/var/tmp/stream bs=1M status=none"}
    cases = [(name, ballast) for name in loads for ballast in (1, 248)]
    pairs = {case: [] for case in cases}
    for _ in range(2 * REPEATS + 1):
        stopped = [speed(loads[name], ballast) for name, ballast in cases]
        guest.start(POLICY)
        for (name, ballast), alone in zip(cases, stopped):
            pairs[name, ballast].append((speed(loads[name], ballast), alone))
        guest.stop()
    for (name, ballast), results in pairs.items():
        where = "far from" if ballast == 1 else "within 8 MiB of"
        ratio_row(f"{name} {where} a threshold, to no daemon", results, "runs a second", least=0.98, digits=2)
    Path("/var/tmp/stream").unlink()


def main():
    for measure in (measure_overshoot, measure_throughput):
        with Guest() as guest:
            measure(guest)
