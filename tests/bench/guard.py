"""A runaway beside Redis on a small host, under the kernel alone, earlyoom, systemd-oomd and memgov.

    tests/vm/run --profile guard --counted -t 0 exec python3 -m bench.guard [TOOL...] [NUMBER...]

Each scenario's result is also appended to guard.jsonl among the guest's results.
"""

import ctypes
import json
import os
import random
import select
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from support import systemd, wrong
from support.guest import Guest
from support.roots import make_root
from support.systemd import MIB, Unit, run, systemctl
from support.waiting import wait_for

REDIS_SOCKET = "/run/redis.socket"
VALUE_BYTES = 250_000
REDIS_SHARE = 0.62
SWAP_MIB = 64
THINK_SECONDS = 0.01
PATIENCE_SECONDS = 30
AFTERMATH_SECONDS = 0.3
BUNDLE = Path("/var/tmp/bundle")
TMPFS = Path("/run/filled")
CGROUPS = {
    "service": "/system.slice/cron.service",
    "limit": "/app.slice/cron.service",
    "session": "/user.slice/user-65534.slice/session-1.scope",
    "container": f"/machine.slice/libpod-{'ab' * 32}.scope",
}


@dataclass
class Scenario:
    """In a command, {fits} is what leaves 5% of the host available, and {spills} needs half of the swap."""

    title: str
    command: str
    place: str = "service"
    swap: str = ""
    can_finish: bool = False
    neighbour: str = "take 4 rest 1h"


FAST, SLOW = "hog --leak", "hog --leak --rate 40"
SPAWNER = "sh -c 'while :; do hog --hold forever 4 & sleep 0.02; done'"
FOUR = "sh -c 'for n in 1 2 3 4; do hog --leak & done; wait'"
SCENARIOS = [
    Scenario("full speed", FAST),
    Scenario("huge pages", f"{FAST} --huge"),
    Scenario("one MAP_POPULATE", "play populate 4096"),
    Scenario("40 MiB a second", SLOW),
    Scenario("four processes", FOUR),
    Scenario("many of 4 MiB", SPAWNER),
    Scenario("a writer to tmpfs", f"dd if=/dev/zero of={TMPFS}/file bs=1M"),
    Scenario("beside a busy neighbour", SLOW, neighbour="take 4 serve 3 1h"),
    Scenario("in a login session", FAST, "session"),
    Scenario("many, in a login session", SPAWNER, "session"),
    Scenario("in a container", FAST, "container"),
    Scenario("under a limit shared with Redis", FAST, "limit"),
    Scenario("a job that fits", "hog --hold 1 {fits}", can_finish=True),
    Scenario("one that fits, slowly", "hog --hold 1 --rate 60 {fits}", "session", can_finish=True),
    Scenario("filling the page cache", "dd if=/dev/vda of=/dev/null bs=1M count=200", can_finish=True),
    Scenario("swap: full speed", FAST, swap="disk"),
    Scenario("swap: 40 MiB a second", SLOW, "session", "disk"),
    Scenario("swap: a job that fits with it", "hog --hold 1 {spills}", swap="disk", can_finish=True),
    Scenario("zram: full speed", FAST, swap="zram"),
    Scenario("zram: a job that fits with it", "hog --hold 1 {spills}", swap="zram", can_finish=True),
]


@dataclass
class Outcome:
    fate: str  # of the command: finished, ended, or still running
    innocents: list[str]
    seconds: float
    gap_seconds: float
    throughput: float


def meminfo_mib(name):
    line = next(line for line in Path("/proc/meminfo").read_text().splitlines() if line.startswith(name))
    return int(line.split()[1]) >> 10


class Redis:
    """It holds more than all the room that is left, and has one client, which reads at random."""

    def __init__(self, guest):
        options = ["--port", 0, "--unixsocket", REDIS_SOCKET, "--save", "", "--supervised", "systemd"]
        self.unit = guest.service("db", "redis-server", *options, slice="app", Type="notify", start=False)
        self.n_keys = int(meminfo_mib("MemAvailable") * REDIS_SHARE * MIB / 2**18)
        self.socket = None

    def call(self, *words):
        parts = (f"${len(word)}\r\n{word}\r\n" for word in map(str, words))
        self.socket.sendall(f"*{len(words)}\r\n{''.join(parts)}".encode())
        reply = self.socket.recv(4096)
        if not reply or reply.startswith(b"-"):
            raise ConnectionError(reply)

    def fill(self):
        """Starts it, unless it has lived."""
        if self.socket:
            return
        systemctl("restart", self.unit)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(REDIS_SOCKET)
        self.call("SET", 0, random.randbytes(VALUE_BYTES // 2).hex())
        self.call("EVAL", f"for key = 1, {self.n_keys - 1} do redis.call('COPY', 0, key) end", 0)

    def serve_until(self, is_over):
        """Returns the requests served in a second, and the longest time between two."""
        times = [time.monotonic()]
        try:
            while self.socket and not is_over():
                offset = random.randrange(VALUE_BYTES - 100)
                self.call("GETRANGE", random.randrange(self.n_keys), offset, offset + 99)
                times.append(time.monotonic())
                time.sleep(THINK_SECONDS)
        except ConnectionError:
            self.socket = None
        n_served = len(times) - 1
        times.append(time.monotonic())
        return n_served / (times[-1] - times[0]), max(b - a for a, b in zip(times, times[1:]))

    def serve_for(self, seconds):
        deadline = time.monotonic() + seconds
        return self.serve_until(lambda: time.monotonic() > deadline)


def container_command(script):
    config = json.loads((BUNDLE / "config.json").read_text())
    config["process"] |= {"args": ["sh", "-c", script], "terminal": False}
    config["linux"]["cgroupsPath"] = f"machine.slice:libpod:{'ab' * 32}"
    (BUNDLE / "config.json").write_text(json.dumps(config))
    return ["crun", "--systemd-cgroup", "run", "--bundle", str(BUNDLE), "runaway"]


def launcher(place, script):
    if place == "container":
        return container_command(script)
    *_, parent, unit = CGROUPS[place].split("/")
    how = ["--pipe", "--property=DefaultDependencies=no"]
    if place == "session":
        # As logind makes it.
        how = ["--scope", "--uid=65534", "--property=OOMPolicy=continue"]
    return ["systemd-run", "--quiet", "--collect", f"--unit={unit}", f"--slice={parent}", *how, f"--setenv=PATH={os.environ['PATH']}", "sh", "-c", script]


class Runner:
    """A shell that stands for cron, a login shell or a container's first process, and has one child."""

    def __init__(self, place, command):
        self.unit = Unit(CGROUPS[place].rpartition("/")[2], CGROUPS[place])
        words = launcher(place, f'echo ready; read go; {command}; echo "status $?"; read end')
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(["choom", "-n", "0", "--", *words], bufsize=0, **pipes)
        self.output = self.process.stdout.read(4096)
        assert self.output == b"ready\n", self.output
        os.set_blocking(self.process.stdout.fileno(), False)
        (self.pid,) = (int(pid) for path in self.unit.path.rglob("cgroup.procs") for pid in path.read_text().split())

    def go(self):
        self.process.stdin.write(b"\n")

    def fate(self):
        self.output += self.process.stdout.read(4096) or b""
        if b"status " not in self.output:
            return "running"
        return "finished" if b"status 0" in self.output else "ended"

    def close(self):
        with suppress(OSError):
            (self.unit.path / "cgroup.kill").write_text("1")
        wait_for(lambda: not self.unit.running())
        self.process.communicate()
        (TMPFS / "file").unlink(missing_ok=True)
        wait_for(lambda: not self.unit.path.exists())


@contextmanager
def deaths(pids):
    """Yields a function that names those that have died."""
    names = {os.pidfd_open(pid): name for name, pid in pids.items()}
    try:
        yield lambda: [names[fd] for fd in select.select(names, [], [], 0)[0]]
    finally:
        for fd in names:
            os.close(fd)


@contextmanager
def shared_limit(redis):
    parent = Unit("app.slice", "/app.slice")
    parent.set(MemoryMax=redis.unit.current() + 48 * MIB)
    yield
    parent.set(MemoryMax="infinity")


def measure(scenario, redis, neighbour, usual_rate):
    available = meminfo_mib("MemAvailable")
    command = scenario.command.format(fits=available - meminfo_mib("MemTotal") // 20 - 3, spills=available + SWAP_MIB // 2)
    with closing(Runner(scenario.place, command)) as runner:
        with deaths({"Redis": redis.unit.pids()[0], "neighbour": neighbour.pids()[0], "parent": runner.pid}) as dead:
            started = time.monotonic()
            runner.go()
            rate, gap = redis.serve_until(lambda: runner.fate() != "running" or dead() or time.monotonic() > started + PATIENCE_SECONDS)
            seconds = time.monotonic() - started
            gap = max(gap, redis.serve_for(AFTERMATH_SECONDS)[1])
            if not redis.socket:
                # It has hung up, and is on its way out. The runaway is not worth waiting for.
                return Outcome(runner.fate(), sorted({"Redis", *dead()}), seconds, gap, 0)
            return Outcome(runner.fate(), dead(), seconds, gap, rate / usual_rate)


@contextmanager
def started(unit):
    systemctl("start", unit)
    yield
    systemctl("stop", unit)


@contextmanager
def systemd_oomd(guest):
    """Debian's settings, which cover swap and users' managers, with the same for every slice here."""
    slices = [Unit(f"{name}.slice", f"/{name}.slice") for name in ("system", "app", "user", "machine")]
    for unit in slices:
        unit.set(ManagedOOMMemoryPressure="kill", ManagedOOMMemoryPressureLimit="50%")
    with started("systemd-oomd"):
        yield
    for unit in slices:
        unit.set(ManagedOOMMemoryPressure="auto")


@contextmanager
def memgov(guest):
    """The host needs no policy. A limit under which nothing asks memgov is guarded only on request."""
    guest.start("[Group app]\nMatch=app.slice\nGuard=yes\n")
    yield
    run("sh", "-c", "journalctl -o short-monotonic -u memgovd >/memgov/results/memgovd.log")
    guest.stop()


TOOLS = {
    "kernel": lambda guest: nullcontext(),
    "earlyoom": lambda guest: started("earlyoom"),
    "systemd-oomd": systemd_oomd,
    "memgov": memgov,
}
SWAPS = {"": nullcontext, "disk": lambda: systemd.swap(SWAP_MIB), "zram": lambda: wrong.zram(SWAP_MIB)}


def report(tool, number, scenario, outcome):
    with open("/memgov/results/guard.jsonl", "a") as file:
        print(json.dumps({"tool": tool, "number": number, **asdict(scenario), **asdict(outcome)}), file=file)
    lost = outcome.innocents + ["the job"] * (scenario.can_finish and outcome.fate == "ended")
    served = "" if "Redis" in lost else f"gap {outcome.gap_seconds * 1000:.0f} ms, throughput {outcome.throughput:.2f}"
    print(f"| {tool} | {number}. {scenario.title} | {outcome.fate} at {outcome.seconds:.1f} s | lost: {', '.join(lost) or 'none'} | {served} |", flush=True)
    return lost


def try_tool(guest, redis, tool, numbers):
    n_bad = 0
    redis.fill()
    with TOOLS[tool](guest):
        usual_rate, _ = redis.serve_for(1)
        for number in numbers:
            scenario = SCENARIOS[number - 1]
            redis.fill()
            neighbour = guest.service(f"neighbour{number}", "play", *scenario.neighbour.split())
            with SWAPS[scenario.swap](), shared_limit(redis) if scenario.place == "limit" else nullcontext():
                outcome = measure(scenario, redis, neighbour, usual_rate)
            neighbour.stop()
            n_bad += bool(report(tool, number, scenario, outcome))
    print(f"{tool}: an innocent was lost in {n_bad} of {len(numbers)} scenarios", flush=True)


def prepare():
    # The client stands for one on another host, and so must not wait for its own pages.
    assert ctypes.CDLL(None).mlockall(1) == 0
    # The kernel leaves huge pages off on so small a host.
    Path("/sys/kernel/mm/transparent_hugepage/enabled").write_text("madvise")
    TMPFS.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1G", "tmpfs", TMPFS)
    make_root(BUNDLE / "rootfs", "hog")
    run("crun", "spec", "--bundle", BUNDLE)
    random.seed(0)


def main(arguments):
    numbers = [int(word) for word in arguments if word.isdigit()] or range(1, len(SCENARIOS) + 1)
    prepare()
    with Guest() as guest:
        redis = Redis(guest)
        print(f"Redis holds {redis.n_keys // 4} of {meminfo_mib('MemTotal')} MiB.", flush=True)
        for tool in [word for word in arguments if not word.isdigit()] or TOOLS:
            try_tool(guest, redis, tool, numbers)


if __name__ == "__main__":
    main(sys.argv[1:])
