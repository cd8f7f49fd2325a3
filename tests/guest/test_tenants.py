"""One tenant, or a full /run, must not switch protection off for the rest."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.systemd import MIB, run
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


@pytest.fixture
def small_run(rig):
    rig.runtime.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=4M,nr_inodes=500", "none", rig.runtime)
    yield rig
    if rig.process:
        rig.stop()
    run("umount", "--lazy", rig.runtime)


def fill_blocks(rig):
    with open(rig.runtime / "filler", "ab", 0) as filler, suppress(OSError):
        while True:
            filler.write(bytes(4096))


def fill_inodes(rig):
    with suppress(OSError):
        for number in range(1000):
            (rig.runtime / f"filler-{number}").touch()


@pytest.mark.parametrize(
    "fill", [pytest.param(fill_blocks, marks=pytest.mark.debian(12)), pytest.param(fill_inodes, marks=pytest.mark.debian(13))]
)
def test_a_full_run_stops_no_permit_and_no_pause(small_run, fill):
    rig = small_run
    rig.cgroup("quiet").hog(35)
    grower = rig.cgroup("grower")
    fill(rig.start("[Group rig]\nMatch=rig\nEnforce=pause\n"))
    assert "is full" in problems(rig)[0]
    rig.ctl("run", "true")
    rig.ctl("wait")
    rig.ctl("set", "Pool.parser.Max=3")
    rig.hold()
    fill(rig)
    assert rig.restart().pool("parser") == (1, 0) and rig.status()["pools"][0]["max"] == 3

    grower.spawn("hog", "--hold=forever", "--rate=40", 80)
    wait_for(lambda: rig.restraints() and rig.records("undo"))
    assert rig.top.oom_kills() == 0
    grower.empty()
    for filler in rig.runtime.glob("filler*"):
        filler.unlink()
    wait_for(lambda: not problems(rig), interval=0.3)


@pytest.mark.debian(12)
def test_with_no_room_in_hand_permits_are_still_granted_and_health_says_what_is_lost(small_run):
    fill_blocks(small_run)
    small_run.start().ctl("run", "true")
    assert any("cannot pause any job" in problem for problem in problems(small_run))
    small_run.ctl("bypass", "on")
    small_run.ctl("run", "true")
