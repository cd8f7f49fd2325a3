"""Two real podman containers that mount only the public directory."""

import json
import re

import pytest

from support.roots import make_root
from support.systemd import MIB, run
from support.waiting import wait_for

LIMITS = {"busy": 100, "calm": 200}
JOB = "memgovctl run --quiet --memory 1M -- sh -c 'echo $0 >>/tmp/order'"


@pytest.fixture
def containers(guest, tmp_path):
    guest.start("[Pool job]\nMax=1\n")
    root = make_root(tmp_path / "root", "memgovctl", "call")
    options = ["--detach", "--network=none", "--log-driver=none", "-v", "/run/memgov/public:/run/memgov/public:ro"]
    for name, mib in LIMITS.items():
        podman("run", *options, f"--name={name}", f"--memory={mib}M", "--rootfs", root, "sleep", 600)
    yield root
    podman("rm", "--force", "--time=0", *LIMITS)


def podman(*arguments, **options):
    return run("podman", "--storage-driver=vfs", "--events-backend=none", *arguments, **options)


@pytest.mark.debian(13)
def test_containers_share_fairly_see_only_their_own_and_outlast_a_restart(guest, containers):
    holder = guest.service("holder", "memgovctl", "run", "sleep", 600)
    wait_for(lambda: guest.pool("job") == (1, 0))
    for name, count, waiting in (("busy", 8, 8), ("calm", 3, 11)):
        podman("exec", "--detach", name, "sh", "-c", f"{JOB} {name} & " * count + "wait")
        wait_for(lambda: guest.pool("job") == (1, waiting), interval=0.2)
    guest.kill()
    wait_for(lambda: guest.pool("job") == (1, 11), interval=0.2)
    groups = [group for group in guest.status()["groups"] if group["waiting"]]
    assert [group["section"] for group in groups] == ["builtin-container"] * 2
    holder.stop()
    wait_for(lambda: guest.pool("job") == (0, 0), interval=0.2)
    assert (containers / "tmp/order").read_text().split()[:6].count("calm") == 3

    probes = """
        call io.memgov.GetState
        call io.memgov.Admin.Bypass '{"enable":true}'
        call io.memgov.GetState '{"cgroup":"/"}'
        call io.memgov.GetSlot >/dev/null
        memgovctl set Governor.Mode=off 2>/dev/null || echo refused
        for slot in /run/memgov/public/slots/*; do (echo x >$slot) 2>/dev/null || echo refused; done
        rm /run/memgov/public/io.memgov 2>/dev/null || echo refused
    """
    for name, mib in LIMITS.items():
        state, admin, other, *attempts = podman("exec", name, "sh", "-c", probes).stdout.splitlines()
        assert json.loads(state)["parameters"]["limits"][0]["limit_bytes"] == mib * MIB
        assert len(set(re.findall("libpod-[0-9a-f]+", state))) == 1
        assert "InterfaceNotFound" in admin and "InvalidParameter" in other
        assert len(attempts) >= 3 and set(attempts) == {"refused"}
