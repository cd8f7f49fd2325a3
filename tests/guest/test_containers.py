"""Real podman and Docker containers: those that ask, and those that know nothing of memgov."""

import json
import re

import pytest

from support import containers as runtimes
from support.containers import IMAGE
from support.daemon import ROOT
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


@pytest.mark.debian(13)
@pytest.mark.parametrize("make_runtime", [runtimes.podman, runtimes.rootless_podman, runtimes.docker])
def test_plain_containers_wait_for_room_and_can_be_managed_meanwhile(guest, make_runtime):
    def waits(name):
        return [not permit["granted"] for permit in guest.call("GetStatus", cgroup=name)["permits"]]

    guest.start((ROOT / "policies/containers.conf").read_text() + "[Governor]\nStuckAfter=1h\n")
    with make_runtime() as runtime:
        runtime.parent.set(MemoryMax="450M", MemorySwapMax=0)
        runtime.start("first", "--memory=300M", IMAGE, "hog", "--hold=forever", 250)
        second = runtime.start("second", "--memory=300M", IMAGE, "hog", 250)
        runtime.start("third", "--memory=300M", IMAGE, "hog", 250)
        wait_for(lambda: waits("first") + waits(second[:12]) + waits("third") == [False, True, True])
        shown = guest.ctl("status").stdout
        assert second not in shown and len(re.findall(r"^second +open", shown, re.M)) == 1
        assert guest.ctl("metrics").stdout.count('name="second",kind="cgroup"} 314572800') == 1

        assert runtime("exec", "second", "echo", "inside").stdout == "inside\n"
        runtime("stop", "--time=0", "third")

        # Its check passes only if its program runs, and there is no room for its size.
        check = ["--health-cmd=cat /tmp/up", "--health-interval=2s"]
        runtime.start("checked", "--memory=200M", *check, IMAGE, "sh", "-c", "sleep 0.5; echo >/tmp/up; sleep 600")
        wait_for(lambda: runtime("inspect", "--format={{.State.Health.Status}}", "checked").stdout == "healthy\n")
        runtime("kill", "checked")
        assert waits("second") == [True] and not runtime("logs", "second").stdout
        runtime("kill", "first")
        assert runtime("wait", "second").stdout == "0\n" and runtime.parent.oom_kills() == 0
        wait_for(lambda: not guest.status()["permits"])
