"""memgovctl-static, in a root that holds nothing else."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.daemon import ROOT, Daemon

STATIC = ROOT / "build/release/memgovctl-static"
# What every container runtime provides, whatever the image.
MOUNTS = 'mount --rbind /proc "$0/proc" && mount --bind /dev/null "$0/dev/null" && exec "$@"'
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture
def inside():
    """The daemon, and a way to start memgovctl in a root with no libraries, /proc, /dev or /tmp."""
    become_root = ["--map-root-user"] if os.geteuid() else []
    if subprocess.run(["unshare", *become_root, "--mount", "true"]).returncode:
        pytest.skip("changing the root takes root or a user namespace")
    with tempfile.TemporaryDirectory() as root:
        shutil.copy(STATIC, Path(root, "memgovctl"))
        daemon = Daemon(within=root)
        env = {"MEMGOV_RUNTIME_DIR": f"/{daemon.runtime.relative_to(root)}", "NOTIFY_SOCKET": "/none"}

        def start(*arguments, mounts=False):
            command = [shutil.which("unshare"), *become_root, f"--root={root}", "/memgovctl", *arguments]
            if mounts:
                for folder in ("proc", "dev"):
                    Path(root, folder).mkdir()
                Path(root, "dev/null").touch()
                command = [command[0], *become_root, "--mount", "/bin/sh", "-c", MOUNTS, root, *command]
            return daemon.spawn(*command, env=env, **PIPES)

        try:
            yield daemon.start("[Pool job]\nMax=1\n"), start
        finally:
            daemon.close()


def test_it_waits_its_turn_and_runs_a_command(inside):
    daemon, start = inside
    holder = daemon.hold(pool="job")
    job = start("run", "--memory=10M", "/memgovctl", "--version")
    daemon.wait_for_pool("job", 1, 1)
    holder.connection.call("Release", permit=holder.grant["permit"])
    output, errors = job.communicate(timeout=30)
    assert output.startswith("memgovctl ") and job.returncode == 0, errors
    daemon.wait_for_pool("job", 0, 0)


@pytest.mark.parametrize(
    "arguments, text, expected",
    [
        (["wait"], "", ""),
        (["each", "/memgovctl", "{}"], "--version\n--version\n", "memgovctl "),
        (["jobserver", "/memgovctl", "--version"], "", "memgovctl "),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_other_commands_for_workloads(inside, arguments, text, expected):
    job = inside[1](*arguments, mounts=True)
    output, errors = job.communicate(text, timeout=30)
    assert job.returncode == 0 and output.startswith(expected), errors
