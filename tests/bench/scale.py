"""Many cgroups and many waiters."""

import os
import select
import time
from pathlib import Path

from bench.report import REPEATS, ratio_row, row, spread
from support.cgroups import Cgroup
from support.guest import Guest

POLICY = "[Pool parser]\nMax=1\n[Group each]\nMatch=many/*\n"
# Enough to take in what the daemon does only now and then.
GRANTS = 20000


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def timed(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started


def anonymous_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


def operations(guest):
    """Seconds to start, to reload and for a status."""
    guest.stop()
    return [timed(guest.start), timed(lambda: guest.ctl("reload")), timed(lambda: guest.ctl("status", "--json"))]


def queue_one_in_each(guest, cgroups):
    home = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().split(":")[2].strip(), "cgroup.procs")
    waiters = {}
    for cgroup in cgroups:
        cgroup.write("cgroup.procs", 0)
        connection = guest.public()
        connection.call("GetState")
        connection.send("Acquire")
        waiters[connection.socket.fileno()] = connection
    home.write_text("0")
    return waiters


def grants(guest, cgroups):
    """For each repeat: the daemon's CPU time for a grant, and the time from release to wake-up."""
    waiters, results, pid = queue_one_in_each(guest, cgroups), [], guest.pid()
    with select.epoll() as ready:
        for fd in waiters:
            ready.register(fd, select.EPOLLIN)

        def pass_on(count):
            delays = []
            for _ in range(count):
                holder = waiters[ready.poll()[0][0]]
                holder.send("Release", oneway=True, permit=holder.receive()["permit"])
                delays.append(timed(ready.poll))
                holder.send("Acquire")
            return sorted(delays)[count // 2]

        # A connection's first grant also makes its files.
        pass_on(len(waiters))
        for _ in range(REPEATS):
            before = cpu_seconds(pid)
            delay = pass_on(GRANTS)
            results.append(((cpu_seconds(pid) - before) / GRANTS * 1e6, delay * 1e6))
    guest.stop()
    for connection in waiters.values():
        connection.close()
    return results


def measure_growth(guest):
    Path("/proc/sys/fs/inotify/max_user_watches").write_text("65536")
    top, cgroups, times, costs = Cgroup("/many"), [], {}, {}
    guest.write_policy(POLICY)
    for count in (50, 100, 1000, 10000):
        cgroups += [Cgroup(f"/many/{n}", memory_max="1G") for n in range(len(cgroups), count)]
        if count in (50, 1000):
            sizes = [(guest.stop(), anonymous_mib(guest.start().pid()))[1] for _ in range(REPEATS)]
            most = 2 if count == 50 else 8
            row(f"Anonymous memory in MiB, {count:,} cgroups", spread(sizes), f"at most {most}", max(sizes) <= most)
        if count >= 1000:
            times[count] = [operations(guest) for _ in range(REPEATS)]
        if count in (100, 10000):
            costs[count] = grants(guest.start(), cgroups)
        guest.stop()
    for index, name in enumerate(("Start", "Reload", "`status`")):
        pairs = [(many[index], few[index]) for many, few in zip(times[10000], times[1000])]
        ratio_row(f"{name} at 10,000 cgroups, to 1,000", pairs, "s", most=12, digits=2)
    for index, name in enumerate(("CPU for a grant", "A wake-up")):
        pairs = [(many[index], few[index]) for many, few in zip(costs[10000], costs[100])]
        ratio_row(f"{name} at 10,000 cgroups and waiters, to 100", pairs, "µs", most=2, digits=0)
    for cgroup in [*cgroups, top]:
        os.rmdir(cgroup.path)


def main():
    with Guest() as guest:
        measure_growth(guest)
