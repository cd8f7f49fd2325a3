"""Slices and services for tests and benchmarks. This changes the machine: use it in the guest only."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.waiting import wait_for

CGROUPS = Path("/sys/fs/cgroup")
UNIT_FILES = Path("/run/systemd/system")
OUTPUTS = Path("/run/test-output")
PATIENCE = 120
MIB = 1 << 20


def run(*command, check=True, **options):
    options = {"timeout": PATIENCE, "text": True, **options}
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert not check or result.returncode == 0, result
    return result


def systemctl(*arguments, check=True):
    return run("systemctl", *arguments, check=check).stdout.strip()


@contextmanager
def swap(mib):
    """A swap file of this size, or none for 0."""
    if mib:
        run("sh", "-c", f"fallocate -l {mib}M /var/tmp/swap && mkswap /var/tmp/swap && swapon /var/tmp/swap")
    try:
        yield
    finally:
        run("sh", "-c", "swapoff --all; rm -f /var/tmp/swap")


def journal(*matches):
    """The entries that match, each a dictionary of its fields."""
    run("journalctl", "--sync")
    lines = run("journalctl", "--output=json", "--all", *matches).stdout.splitlines()
    return [json.loads(line) for line in lines]


def section(name, settings):
    """A unit file's section. A list repeats its key."""
    lines = [f"[{name}]"]
    for key, values in settings.items():
        lines += [f"{key}={value}" for value in (values if isinstance(values, list) else [values])]
    return "\n".join(lines) + "\n"


def command_line(words):
    """For ExecStart=: the words reach the program exactly as given."""
    words = [shutil.which(words[0]) or words[0], *words[1:]]
    quoted = " ".join(json.dumps(str(word), ensure_ascii=False) for word in words)
    return quoted.replace("%", "%%").replace("$", "$$")


def slice_cgroup(name):
    """a-b.slice is /a.slice/a-b.slice."""
    parts = name.removesuffix(".slice").split("-")
    return "".join(f"/{'-'.join(parts[:end + 1])}.slice" for end in range(len(parts)))


class Unit:
    """cgroup is the path as memgov names it; path is the folder. Reading it starts no process."""

    def __init__(self, name, cgroup):
        self.name = name
        self.cgroup = cgroup
        self.path = CGROUPS / cgroup.lstrip("/")

    def __str__(self):
        return self.name

    def start(self, *options):
        systemctl("start", *options, self.name)
        return self

    def stop(self):
        systemctl("stop", self.name)

    def set(self, **properties):
        systemctl("set-property", "--runtime", self.name, *map("{0[0]}={0[1]}".format, properties.items()))

    def show(self, name):
        return systemctl("show", "--value", f"--property={name}", self.name)

    def read(self, name):
        return (self.path / name).read_text().strip()

    def fields(self, name):
        """A file of "key number" lines, such as memory.events."""
        return {key: int(value) for key, value in map(str.split, self.read(name).splitlines())}

    def id(self):
        return self.path.stat().st_ino

    def current(self):
        return int(self.read("memory.current"))

    def oom_kills(self):
        return self.fields("memory.events")["oom_kill"]

    def stall_seconds(self):
        return int(self.read("memory.pressure").split()[4].removeprefix("total=")) / 1e6

    def frozen(self):
        return self.read("cgroup.freeze") == "1" or self.paused()

    def paused(self):
        """Whether memgov holds any process of it still."""
        try:
            return any("populated 1\nfrozen 1" in path.read_text() for path in self.path.glob("memgov-paused-*/cgroup.events"))
        except OSError:
            return False

    def pids(self):
        try:
            files = [self.path / "cgroup.procs", *self.path.glob("memgov-paused-*/cgroup.procs")]
            return [int(pid) for path in files for pid in path.read_text().split()]
        except OSError:
            return []

    def running(self):
        try:
            return bool(self.fields("cgroup.events")["populated"])
        except OSError:
            return False

    def wait(self, timeout=PATIENCE):
        """Once it has ended, returns its Result: success, exit-code, signal, oom-kill..."""

        def result():
            if self.path.exists() and self.running():
                return None
            lines = systemctl("show", "--property=ActiveState,Result,Job", self.name).splitlines()
            state = dict(line.split("=", 1) for line in lines)
            ended = state["ActiveState"] in ("inactive", "failed") and not state.get("Job")
            return ended and state["Result"]

        return wait_for(result, f"{self} to end", timeout, 0.1)


class Slice(Unit):
    def __init__(self, name, **settings):
        name = name.removesuffix(".slice") + ".slice"
        super().__init__(name, slice_cgroup(name))
        (UNIT_FILES / name).write_text(section("Slice", settings))


class Service(Unit):
    def __init__(self, name, command, parent="system.slice", **settings):
        name = name.removesuffix(".service") + ".service"
        parent = str(parent).removesuffix(".slice") + ".slice"
        super().__init__(name, f"{slice_cgroup(parent)}/{name}")
        OUTPUTS.mkdir(exist_ok=True)
        self.log = OUTPUTS / name
        self.log.write_text("")
        defaults = {
            "Slice": parent,
            "ExecStart": command_line(command),
            "EnvironmentFile": self._environment_file(),
            "StandardOutput": f"append:{self.log}",
        }
        unit = section("Unit", {"DefaultDependencies": "no", "StartLimitIntervalSec": 0})
        (UNIT_FILES / name).write_text(unit + section("Service", {**defaults, **settings}))

    @staticmethod
    def _environment_file():
        path = OUTPUTS / "environment"
        if not path.exists():
            names = ("PATH", "PYTHONPATH", "MEMGOV_BUILD", "HOME")
            path.write_text("".join(f"{name}={os.environ[name]}\n" for name in names))
        return path

    def output(self):
        """Standard output and standard error so far."""
        return self.log.read_text(errors="replace")

    def wait_for_output(self, text, timeout=PATIENCE):
        wait_for(lambda: text in self.output(), f"{text!r} from {self}", timeout, 0.05)
