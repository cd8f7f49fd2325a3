"""Cgroups made by hand, and a daemon started by hand: far quicker than through systemd."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from support.daemon import Daemon
from support.guest import inside_guest
from support.systemd import Unit, run
from support.waiting import wait_for


def bpf_entries():
    return len(json.loads(run("bpftool", "-j", "map", "dump", "name", "wire_of_cgroup").stdout))


class Cgroup(Unit):
    """Cgroup("/a/b", memory_max="100M")"""

    def __init__(self, cgroup, **settings):
        assert inside_guest()
        super().__init__(cgroup, cgroup)
        controllers = self.path.parent / "cgroup.subtree_control"
        if "memory" not in controllers.read_text():
            controllers.write_text("+memory")
        self.path.mkdir()
        self.processes = []
        for name, value in settings.items():
            self.write(name.replace("_", "."), value)

    def write(self, name, value):
        (self.path / name).write_text(str(value))

    def spawn(self, *command, **options):
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.path]
        options = {"stdout": subprocess.PIPE, "text": True, **options}
        self.processes.append(subprocess.Popen([*enter, *map(str, command)], **options))
        return self.processes[-1]

    def hog(self, mib, *options):
        """Returns once it holds that much."""
        assert self.spawn("hog", "--hold=forever", *options, mib).stdout.readline()
        return self

    def cache(self, mib):
        """Fills its page cache, with the holes of a file that nobody else reads."""
        file = Path("/var/tmp", f"cache-{self.id()}")
        script = f"truncate -s {mib}M {file} && dd if={file} of=/dev/null bs=1M status=none"
        assert self.spawn("sh", "-c", script).wait() == 0
        return self

    def reap(self):
        for process in self.processes:
            process.kill()  # It may not have entered the cgroup yet.
            process.wait()
        self.processes.clear()

    def empty(self):
        self.write("cgroup.kill", 1)
        self.reap()
        wait_for(lambda: not self.running())

    def remove(self):
        def gone():
            # A running daemon makes and removes the cgroups of its pauses meanwhile.
            for folder, _, _ in os.walk(self.path, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
            return not self.path.exists()

        self.empty()
        wait_for(gone, f"{self} to be removed")


class Rig(Daemon):
    """A private daemon that may enforce, with cgroups under /rig."""

    def __init__(self, **limits):
        super().__init__()
        self.top = Cgroup("/rig", memory_swap_max=0, **limits)
        self.cgroups = [self.top]
        self.bpf = False
        self.launcher = []

    def command(self):
        words = [word for word in super().command() if word != "--no-bpf" or not self.bpf]
        return [*self.launcher, *words]

    def cgroup(self, name, **settings):
        self.cgroups.append(Cgroup(f"/rig/{name}", **settings))
        return self.cgroups[-1]

    def undo(self):
        subprocess.run([*self.command(), "--undo"], check=True)

    def limit(self, cgroup):
        """The status entry of the limit at this path, or None."""
        limits = self.call("GetStatus", cgroup=str(cgroup))["limits"]
        return next((limit for limit in limits if limit["cgroup"] == str(cgroup)), None)

    def restraints(self):
        return {entry["cgroup"]: entry for entry in self.status()["restraints"]}

    def close(self):
        try:
            super().close()
        finally:
            self.top.remove()
            for cgroup in self.cgroups:
                cgroup.reap()
            for file in Path("/var/tmp").glob("cache-*"):
                file.unlink()
