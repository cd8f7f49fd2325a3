"""One tenant, or a full /run, must not switch protection off for the rest."""

import json
import os
import time
from pathlib import Path

import pytest

from support.systemd import MIB
from support.waiting import wait_for

WATCHES = Path("/proc/sys/fs/inotify/max_user_watches")
NOBODY = 65534


@pytest.fixture
def few_watches():
    """The daemon takes half of them."""
    before = WATCHES.read_text()
    WATCHES.write_text("1200")
    yield
    WATCHES.write_text(before)


def problems(rig):
    return json.loads(rig.ctl("health", "--json", check=False).stdout)["problems"]


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


@pytest.mark.debian(13)
@pytest.mark.parametrize("policy, owner", [("Match=rig", NOBODY), ("Match=rig/*", 0)], ids=["user", "group"])
def test_a_tenant_with_too_many_cgroups_leaves_watches_for_the_rest(few_watches, rig, policy, owner):
    rig.start(f"[Group g]\n{policy}\n")
    tenant = rig.cgroup("tenant")
    os.chown(tenant.path, owner, owner)
    for number in range(700):
        (tenant.path / str(number)).mkdir()
    (problem,) = wait_for(lambda: problems(rig), interval=0.3)
    assert problem.startswith("/rig/tenant is at its quota")
    assert rig.footprint()["watches"] < 400

    other = rig.cgroup("other", memory_max="50M")
    assert rig.limit(other)["limit_bytes"] == 50 * MIB
    other.write("memory.max", "60M")
    assert rig.limit(other)["limit_bytes"] == 60 * MIB

    for number in range(690):
        (tenant.path / str(number)).rmdir()
    tenant.write("cgroup.subtree_control", "+memory")
    (tenant.path / "699/memory.max").write_text("10M")
    wait_for(lambda: not problems(rig), interval=0.3)
    wait_for(lambda: any(limit["cgroup"] == "/rig/tenant/699" for limit in rig.status()["limits"]), interval=0.3)


@pytest.mark.debian(12)
def test_a_tenant_that_changes_its_cgroups_without_end_gets_only_its_share_of_time(rig):
    rig.start("[Group g]\nMatch=rig/*\n")
    tenant = rig.cgroup("tenant", memory_max="50M")
    started, used = time.monotonic(), cpu_seconds(rig.process.pid)
    for number in range(1500):
        (tenant.path / str(number)).mkdir()
        tenant.write("memory.max", 50 * MIB + number * 4096)
        if number >= 10:
            (tenant.path / str(number - 10)).rmdir()
    assert cpu_seconds(rig.process.pid) - used < 0.3 * (time.monotonic() - started) + 0.2
    tenant.write("memory.max", "70M")
    wait_for(lambda: rig.limit(tenant)["limit_bytes"] == 70 * MIB, interval=0.2)
    assert "Missed some changes" not in rig.log()
