"""A private memgovd: no BPF, no enforcement, and folders of its own."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections import Counter, namedtuple
from contextlib import suppress
from pathlib import Path

from support.varlink import PATIENCE, Connection
from support.waiting import wait_for

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MEMGOV_BUILD", ROOT / "build/asan")).resolve()
CTL = BUILD / "memgovctl"
PROGRAMS = BUILD / "tests/programs"

# A busy machine must not close the host's gate under a test.
BASE_POLICY = "[Governor]\nStallThrottleAt=off\nStallResumeAt=off\n"

Holder = namedtuple("Holder", "connection grant fifo")


class FullHeap:
    """Keeps reporting, since a report lapses."""

    def __init__(self, connection):
        self.connection = connection
        self.closing = threading.Event()
        self.report()
        self.thread = threading.Thread(target=self.repeat, daemon=True)
        self.thread.start()

    def report(self):
        self.connection.call("ReportHeap", used_bytes=99 << 30, limit_bytes=100 << 30)

    def repeat(self):
        with suppress(OSError, EOFError):
            while not self.closing.wait(1):
                self.report()

    def close(self):
        self.closing.set()
        self.thread.join()
        self.connection.close()


class Daemon:
    def __init__(self, within=None):
        # Not pytest's tmp_path: a socket's path has to fit in 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="memgov-", dir=within))
        self.config = self.folder / "config"
        self.runtime = self.folder / "run"
        self.state = self.folder / "state"
        self.config.mkdir()
        self.write_policy(BASE_POLICY, "00-base.conf")
        self.env = dict(os.environ, MEMGOV_RUNTIME_DIR=str(self.runtime))
        for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MEMGOV_PERMIT", "NOTIFY_SOCKET"):
            self.env.pop(name, None)
        self.fault = self.folder / "fault"
        self.missed = False
        self.arguments = []
        self.process = None
        self.notifications = None
        self.children = []
        self.connections = []

    def write_policy(self, text, name="50-test.conf"):
        (self.config / name).write_text(text)

    def command(self):
        folders = ["--config", self.config, "--runtime-dir", self.runtime]
        return [BUILD / "memgovd", "--no-bpf", *folders, "--state-dir", self.state, *self.arguments]

    def start(self, policy=None, env=None, descriptors=None, faulty=False):
        """Returns once the daemon has said READY=1."""
        if policy is not None:
            self.write_policy(policy)
        if self.notifications:
            self.notifications.close()
        address = self.folder / "notify"
        address.unlink(missing_ok=True)
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(address))
        self.notifications.settimeout(PATIENCE)
        env = {**self.env, "NOTIFY_SOCKET": str(address), **(env or {}), **(self.faults() if faulty else {})}
        with open(self.folder / "log", "ab") as log:
            limit = ["prlimit", f"--nofile={descriptors}"] if descriptors else []
            self.process = subprocess.Popen([*limit, *self.command()], env=env, stderr=log)
        self.wait_for_notification("READY=1")
        if "WATCHDOG_USEC" not in env:
            self.notifications.close()
        return self

    def wait_for_notification(self, line):
        """After start(), this works only for a daemon that was given WATCHDOG_USEC."""
        while True:
            lines = self.notifications.recv(4096).decode().split("\n")
            if line in lines:
                return lines

    def stop(self):
        """Fails unless the daemon exits cleanly, which is how a sanitizer's report shows."""
        self.notifications.close()
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        status = self.process.wait(PATIENCE)
        self.process = None
        assert status == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def close(self):
        try:
            self.disarm()
            for child in self.children:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.kill()
                child.wait()
            for connection in self.connections:
                connection.close()
            if self.process:
                self.stop()
        finally:
            shutil.rmtree(self.folder)

    def faults(self):
        """The environment that loads tests/preload/faults.c."""
        loading = {"LD_PRELOAD": str(BUILD / "tests/faults.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        return {**loading, "MEMGOV_FAULT": str(self.fault)}

    def arm(self, text):
        self.fault.with_suffix(".new").write_text(text)
        self.fault.with_suffix(".new").rename(self.fault)

    def each_failure(self):
        """Yields once for each allocation and system call of the body, with that one set to fail."""
        for number in itertools.count():
            self.call("GetPlan")
            self.arm(f"fail {number}")
            yield number
            if self.missed:
                return

    def disarm(self):
        self.missed = self.fault.exists()
        self.fault.unlink(missing_ok=True)

    def records(self, kind):
        return [name for name in os.listdir(self.runtime / "records" / kind) if name[0] != "."]

    def footprint(self):
        """What the daemon holds, counted by name. That includes any file that it is reading just now."""
        process, held = Path(f"/proc/{self.process.pid}"), Counter()
        for fd in os.listdir(process / "fd"):
            with suppress(OSError):
                held[os.readlink(process / "fd" / fd)] += 1
                held["watches"] += (process / "fdinfo" / fd).read_text().count("inotify wd:")
        for folder, _, names in os.walk(self.runtime):
            held[f"files in {folder}"] = len(set(names) - {"turns"})
        return held

    def wait_for_footprint(self, before):
        """Until it holds nothing that it did not hold before."""
        with suppress(AssertionError):
            return wait_for(lambda: self.footprint() <= before)
        raise AssertionError(f"it still holds {self.footprint() - before}")

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def public(self):
        self.connections.append(Connection(self.runtime / "public/io.memgov", "io.memgov"))
        return self.connections[-1]

    def admin(self):
        self.connections.append(Connection(self.runtime / "io.memgov.Admin", "io.memgov.Admin"))
        return self.connections[-1]

    def call(self, method, /, **parameters):
        """One call on the operator's socket."""
        with Connection(self.runtime / "io.memgov.Admin", "io.memgov.Admin") as connection:
            return connection.call(method, **parameters)

    def status(self):
        return self.call("GetStatus")

    def pool(self, name):
        """(granted, waiting)"""
        pool = next(pool for pool in self.status()["pools"] if pool["name"] == name)
        return pool["granted"], pool["waiting"]

    def wait_for_pool(self, name, granted, waiting):
        wait_for(lambda: self.pool(name) == (granted, waiting), f"{name} at {granted}, {waiting}")

    def close_gate(self):
        """A full heap closes the gate of this test's own cgroup, until the result is closed."""
        return FullHeap(self.public())

    def group(self):
        """The path of the group that this test is in."""
        with self.public() as connection:
            return connection.call("GetState")["group"]

    def hold(self, **parameters):
        """Takes a permit as a careful client does."""
        connection = self.public()
        grant = connection.call("Acquire", **parameters)
        fifo = os.open(self.runtime / "public" / grant["fifo"], os.O_WRONLY | os.O_NONBLOCK)
        self.connections.append(open(fifo, "wb", buffering=0))
        return Holder(connection, grant, self.connections[-1])

    def restart(self):
        self.kill()
        return self.start()

    def spawn_ctl(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return self.spawn(CTL, *arguments, **{**pipes, **options})

    def ctl(self, *arguments, check=True, **options):
        options = {"env": self.env, "timeout": PATIENCE, "text": True, **options}
        result = subprocess.run([CTL, *arguments], capture_output=True, **options)
        assert not check or result.returncode == 0, result
        return result

    def spawn(self, *command, **options):
        """Starts a client in a session of its own, which close() ends."""
        options = {"env": self.env, "text": True, "start_new_session": True, **options}
        self.children.append(subprocess.Popen(command, **options))
        return self.children[-1]
