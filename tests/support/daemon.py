"""A private memgovd: no BPF, no enforcement, and folders of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from support.varlink import PATIENCE, Connection

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MEMGOV_BUILD", ROOT / "build/asan")).resolve()

# A busy machine must not close the host's gate under a test.
BASE_POLICY = "[Governor]\nStallThrottleAt=off\nStallResumeAt=off\n"


class Daemon:
    def __init__(self):
        # Not pytest's tmp_path: a socket's path has to fit in 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="memgov-"))
        self.config = self.folder / "config"
        self.runtime = self.folder / "run"
        self.state = self.folder / "state"
        self.config.mkdir()
        self.write_policy(BASE_POLICY, "00-base.conf")
        self.env = dict(os.environ, MEMGOV_RUNTIME_DIR=str(self.runtime))
        for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MEMGOV_PERMIT", "NOTIFY_SOCKET"):
            self.env.pop(name, None)
        self.process = None
        self.notifications = None
        self.children = []
        self.connections = []

    def write_policy(self, text, name="50-test.conf"):
        (self.config / name).write_text(text)

    def command(self):
        folders = ["--config", self.config, "--runtime-dir", self.runtime]
        return [BUILD / "memgovd", "--no-bpf", *folders, "--state-dir", self.state]

    def start(self, policy=None, env=None, **popen):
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
        env = {**self.env, "NOTIFY_SOCKET": str(address), **(env or {})}
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(self.command(), env=env, stderr=log, **popen)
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
            for child in self.children:
                try:
                    os.killpg(child.pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
                child.wait()
            for connection in self.connections:
                connection.close()
            if self.process:
                self.stop()
        finally:
            shutil.rmtree(self.folder)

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

    def ctl(self, *arguments, check=True, **options):
        options = {"env": self.env, "timeout": PATIENCE, "text": True, **options}
        result = subprocess.run([BUILD / "memgovctl", *arguments], capture_output=True, **options)
        assert not check or result.returncode == 0, result
        return result

    def spawn(self, *command, **options):
        """Starts a client in a session of its own, which close() ends."""
        options = {"env": self.env, "text": True, "start_new_session": True, **options}
        self.children.append(subprocess.Popen(command, **options))
        return self.children[-1]
