"""The guest as tests and benchmarks see it: the installed memgovd.service, and units to govern."""

import os
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from support import systemd
from support.systemd import UNIT_FILES, Service, Slice, Unit, run, systemctl
from support.varlink import Connection
from support.waiting import wait_for

RUNTIME = Path("/run/memgov")
POLICY = Path("/etc/memgov.conf.d")
DAEMON_UNITS = ["memgovd.service", "memgovd.socket", "memgovd-admin.socket"]
DROP_IN = UNIT_FILES / "memgovd.service.d"


def inside_guest():
    return Path("/usr/local/sbin/guest-agent").exists()


def _remove(*paths):
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


class Guest:
    """close() takes away everything that was made through this object."""

    def __init__(self):
        assert inside_guest(), "this changes cgroups and units: run it with tests/vm/run"
        self.daemon = Unit("memgovd.service", "/memgovd.service")
        self.units = []
        self.connections = []
        self.since = time.time()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def write_policy(self, text, name="50-test.conf"):
        POLICY.mkdir(exist_ok=True)
        (POLICY / name).write_text(text)

    def start(self, policy=None, arguments=(), **settings):
        """Starts memgovd.service. Its arguments and [Service] settings go in a drop-in."""
        if policy is not None:
            self.write_policy(policy)
        if arguments:
            settings["ExecStart"] = ["", systemd.command_line(["memgovd", *arguments])]
        if settings:
            DROP_IN.mkdir(exist_ok=True)
            (DROP_IN / "test.conf").write_text(systemd.section("Service", settings))
        self.daemon.start()
        return self

    def stop(self):
        """Stops the sockets too, or the next client would start the daemon again."""
        systemctl("stop", *DAEMON_UNITS)

    @contextmanager
    def slow_daemon(self, share):
        self.daemon.set(CPUQuota=share)
        try:
            yield
        finally:
            self.daemon.set(CPUQuota="")

    def reload(self, policy):
        self.write_policy(policy)
        self.call("Reload")

    def pid(self):
        return self.daemon.pids()[0]

    def kill(self, number=signal.SIGKILL):
        """Signals the daemon, and returns once systemd has started another that answers."""
        old = self.pid()
        os.kill(old, number)
        wait_for(lambda: not Path(f"/proc/{old}").exists(), "the daemon's end")
        wait_for(self._answers, "a new daemon", interval=0.1)

    def _answers(self):
        with suppress(OSError, EOFError):
            return self.status()

    def public(self):
        self.connections.append(Connection(RUNTIME / "public/io.memgov", "io.memgov"))
        return self.connections[-1]

    def admin(self):
        self.connections.append(Connection(RUNTIME / "io.memgov.Admin", "io.memgov.Admin"))
        return self.connections[-1]

    def call(self, method, /, **parameters):
        """One call on the operator's socket."""
        with Connection(RUNTIME / "io.memgov.Admin", "io.memgov.Admin") as connection:
            return connection.call(method, **parameters)

    def ctl(self, *arguments, **options):
        return run("memgovctl", *arguments, **options)

    def status(self):
        return self.call("GetStatus")

    def limit(self, unit, kind="cgroup"):
        """The status entry of a unit's limit, or None."""
        limits = [limit for limit in self.status()["limits"] if limit["kind"] == kind]
        return next((limit for limit in limits if limit["cgroup"] == unit.cgroup), None)

    def group(self, unit):
        groups = self.status()["groups"]
        return next((group for group in groups if group["cgroup"] == unit.cgroup), None)

    def pool(self, name):
        """(granted, waiting)"""
        pool = next(pool for pool in self.status()["pools"] if pool["name"] == name)
        return pool["granted"], pool["waiting"]

    def wait_for_gate(self, unit, gate):
        """Returns the limit's status entry once its gate is "open" or "closed"."""

        def reached():
            limit = self.limit(unit)
            return limit and limit["gate"] == gate and limit

        return wait_for(reached, f"the gate of {unit} to be {gate}", interval=0.1)

    def journal(self, *matches):
        """The daemon's entries since this test began; add matches such as "MEMGOV_CGROUP=/a.slice"."""
        return systemd.journal(f"--since=@{self.since:.6f}", "_SYSTEMD_UNIT=memgovd.service", *matches)

    def slice(self, name, start=True, **settings):
        """slice("a-b", MemoryMax="128M") is /a.slice/a-b.slice."""
        self.units.append(Slice(name, **settings))
        return self.units[-1].start() if start else self.units[-1]

    def service(self, name, *command, slice="system.slice", start=True, **settings):
        """service("x", "hog", 64, slice=unit, Type="notify"). The command is found on PATH."""
        self.units.append(Service(name, command, slice, **settings))
        return self.units[-1].start() if start else self.units[-1]

    def start_units(self, units, wait=True):
        """Starts together units that were made with start=False."""
        systemctl("start", *([] if wait else ["--no-block"]), *units)

    def remove_units(self):
        for unit in self.units:
            with suppress(OSError):
                (unit.path / "cgroup.kill").write_text("1")
        names = {unit.name for unit in self.units}
        names |= {part for unit in self.units for part in unit.cgroup.split("/")}
        names -= {"", "system.slice"}
        if names:
            systemctl("stop", *names, check=False)
            systemctl("reset-failed")
        for name in names:
            _remove(UNIT_FILES / name, UNIT_FILES / f"{name}.d")
            _remove(Path(f"/run/systemd/system.control/{name}.d"))
        self.units.clear()

    def close(self):
        for connection in self.connections:
            connection.close()
        self.remove_units()
        if RUNTIME.exists():
            for pid in self.daemon.pids():
                os.kill(pid, signal.SIGCONT)
            systemctl("stop", *DAEMON_UNITS, check=False)
        had_drop_in = DROP_IN.exists()
        _remove(RUNTIME, POLICY, DROP_IN, Path("/run/memgov.conf.d"), Path("/var/lib/memgov"))
        # A unit that has failed stays loaded, and so do its settings.
        if had_drop_in and systemctl("show", "--value", "--property=DropInPaths", self.daemon.name):
            systemctl("daemon-reload")
