"""memgovctl reclaim and plan."""

import json
import os
import pty
import signal

import pytest

from support.systemd import MIB
from support.waiting import wait_for


def plan(rig):
    return json.loads(rig.ctl("plan", "--json").stdout)


def states(rig):
    return [step["state"] for step in rig.call("GetPlan")["plan"]["steps"]]


@pytest.mark.debian(12, 13)
def test_reclaim_gets_each_cgroup_down_and_shows_a_bar(rig):
    cgroups = [rig.cgroup(name).cache(20) for name in "ba"]
    ours, theirs = pty.openpty()
    command = rig.start("[Governor]\nMaxInFlight=0\n").spawn_ctl("reclaim", "rig/*", "--to", "25%", stderr=theirs)
    wait_for(lambda: b"2 to go (paused)" in os.read(ours, 4096))
    assert "another plan" in rig.ctl("reclaim", "rig/a", "--to=0", check=False).stderr
    rig.ctl("set", "Governor.MaxInFlight=2", "Governor.MaxPerRound=1")
    assert "2 done, 0 failed" in command.communicate()[0] and command.returncode == 0
    assert all(3 * MIB < cgroup.current() < 6 * MIB for cgroup in cgroups)
    assert [step["cgroup"] for step in plan(rig)["steps"]] == ["/rig/a", "/rig/b"] and plan(rig)["rounds"] == 2
    assert "matches no cgroup" in rig.ctl("reclaim", "none/*", "--to=0", check=False).stderr


def test_what_cannot_be_reclaimed_fails_and_delays_no_other(rig):
    rig.cgroup("a").hog(10)
    rig.cgroup("b").cache(10)
    command = rig.start().spawn_ctl("reclaim", "rig/*", "--to", "2M")
    wait_for(lambda: states(rig) == ["pending", "done"])
    assert "nothing more can be reclaimed" in command.communicate()[0] and command.returncode == 1


def test_a_plan_is_resumed_after_a_crash_and_a_cancellation_is_durable(rig):
    cgroups = [rig.cgroup(name).cache(10) for name in "ab"]
    rig.start(faulty=True).arm("crash 0")
    rig.ctl("reclaim", "rig/*", "--to=1M", "--no-wait", check=False)
    assert rig.process.wait(60) == -signal.SIGKILL
    rig.arm("crash 1")
    rig.spawn(*rig.command(), env={**rig.env, **rig.faults()}).wait(60)
    assert not rig.fault.exists() and rig.records("plans")
    rig.start()
    wait_for(lambda: not rig.records("plans"))
    assert all(cgroup.current() <= MIB for cgroup in cgroups)

    rig.cgroup("c").cache(10)
    rig.ctl("set", "Governor.MaxInFlight=0")
    rig.ctl("reclaim", "rig/c", "--to=0", "--no-wait")
    assert states(rig.restart()) == ["pending"]
    assert "1 cancelled" in rig.ctl("plan", "cancel").stdout
    assert states(rig.restart()) == []


def test_permits_gates_and_pauses_go_on_while_a_reclaim_blocks(rig):
    rig.cgroup("cached").cache(10)
    rig.cgroup("quiet").hog(35)
    rig.start("[Group rig]\nMatch=rig\nEnforce=pause\nThrottleAt=55%\nResumeAt=50%\n", faulty=True).arm("block 0")
    rig.ctl("reclaim", "rig/cached", "--to=0", "--no-wait")
    assert rig.ctl("run", "echo", "ran").stdout == "ran\n"
    grower = rig.cgroup("grower")
    grower.spawn("hog", "--hold=forever", "--rate=50", 70)
    wait_for(grower.frozen)
    wait_for(lambda: "Closed the gate of /rig" in rig.log())
    assert states(rig) == ["running"]
    rig.ctl("plan", "cancel")
    wait_for(lambda: states(rig) == ["cancelled"])
