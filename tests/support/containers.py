"""Debian's podman and Docker in the guest, with an image that knows nothing of memgov, and a user."""

import pwd
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.roots import make_root
from support.systemd import Unit, run, systemctl

IMAGE = "localhost/job"
USER = "tenant"
SCRATCH = Path("/var/tmp/containers")
MACHINES = Unit("machine.slice", "/machine.slice")
DOCKER_SETTINGS = Path("/etc/docker/daemon.json")


@contextmanager
def logged_in_user() -> Iterator[list[str]]:
    """A user with a service manager. Yields the words that run a command as that user."""
    run("useradd", "--create-home", USER)
    uid = pwd.getpwnam(USER).pw_uid
    try:
        systemctl("start", f"user@{uid}.service")
        variables = [f"HOME=/home/{USER}", f"XDG_RUNTIME_DIR=/run/user/{uid}", "PATH=/usr/sbin:/usr/bin"]
        identity = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups"]
        yield [*identity, "env", "--ignore-environment", "--chdir=/", *variables]
    finally:
        systemctl("stop", f"user-{uid}.slice")
        run("userdel", "--force", "--remove", USER)


@dataclass
class Runtime:
    """runtime("ps") runs its client."""

    client: list[str]
    # The unit that its containers are under.
    parent: Unit

    def __call__(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        result: subprocess.CompletedProcess[str] = run(*self.client, *arguments, check=check)
        return result

    def start(self, name: str, *arguments: object) -> str:
        """The arguments are options, then IMAGE and a command. Returns the container's id."""
        return self("run", "--detach", "--network=none", "--oom-score-adj=0", f"--name={name}", *arguments).stdout.strip()


@contextmanager
def _with_image(client: list[str], parent: Unit = MACHINES) -> Iterator[Runtime]:
    runtime = Runtime(client, parent)
    make_root(SCRATCH / "root", "hog")
    try:
        run("tar", "-C", SCRATCH / "root", "-cf", SCRATCH / "image.tar", ".")
        runtime("import", "--change=ENV PATH=/bin:/usr/bin", SCRATCH / "image.tar", IMAGE)
        yield runtime
    finally:
        systemctl("revert", parent)
        shutil.rmtree(SCRATCH)
        left = runtime("ps", "--all", "--quiet").stdout.split()
        if left:
            runtime("kill", *left, check=False)
            runtime("rm", "--force", *left)


@contextmanager
def podman() -> Iterator[Runtime]:
    with _with_image(["podman", "--events-backend=none"]) as runtime:
        yield runtime


@contextmanager
def rootless_podman() -> Iterator[Runtime]:
    with logged_in_user() as as_user:
        name = f"user-{pwd.getpwnam(USER).pw_uid}.slice"
        with _with_image([*as_user, "podman", "--events-backend=none"], Unit(name, f"/user.slice/{name}")) as runtime:
            yield runtime


@contextmanager
def docker() -> Iterator[Runtime]:
    """Its containers go in machine.slice, as podman's do. The guest has no network to bridge."""
    DOCKER_SETTINGS.parent.mkdir(exist_ok=True)
    DOCKER_SETTINGS.write_text('{"bridge": "none", "iptables": false, "cgroup-parent": "machine.slice"}')
    try:
        systemctl("start", "docker.service")
        with _with_image(["docker"]) as runtime:
            yield runtime
    finally:
        systemctl("stop", "docker.socket", "docker.service", "containerd.service")
        DOCKER_SETTINGS.unlink()
