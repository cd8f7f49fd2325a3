"""The lifecycle fence: crashes at each step, other writers, and cgroups that come and go."""

import os
import signal
from contextlib import suppress

import pytest

from support.cgroups import Cgroup, bpf_entries
from support.compat import plant
from support.systemd import MIB
from support.waiting import wait_for

HIGH = str(500 * MIB)


def policy(enforce, extra="MaxPause=1h", match="rig/*"):
    """Only a group that the limit itself is in sets a brake."""
    return f"[Governor]\nThrottleAt=55%\nResumeAt=50%\n[Group rig]\nMatch={match}\nEnforce={enforce}\n{extra}\n"


def grow(cgroup, mib=45):
    """Beside 35M, 45M is past the threshold, and 70M past the limit."""
    return cgroup.spawn("hog", "--hold=forever", "--rate=40", mib)


def size_for(enforce):
    return 70 if "pause" in enforce else 45


def is_restrained(cgroup):
    return cgroup.frozen() or cgroup.read("memory.high") != HIGH


# A change is a record, a write, the write that undoes it and the record's removal: before and after
# each. A pause at the limit also has a record for its oom_score_adj.
@pytest.mark.parametrize("enforce, match, steps", [("pause", "rig/*", 12), ("clamp", "rig/*", 8), ("pause", "rig", 8)])
def test_a_crash_at_any_step_leaves_nothing_behind(rig, enforce, match, steps):
    rig.cgroup("quiet").hog(35)
    grower = rig.cgroup("grower", memory_high=HIGH)
    windows = set()

    def is_changed():
        return is_restrained(grower) or bool(list(grower.path.glob("memgov-*"))) or rig.top.read("memory.high") != "max"

    def times_let_go():
        return rig.log().count("since nothing has finished")

    for step in range(steps):
        rig.start(policy(enforce, "MaxPause=200ms", match), faulty=True).arm(f"crash {step}")
        before = times_let_go()
        grow(grower, size_for(enforce))
        wait_for(lambda: rig.process.poll() is not None or times_let_go() > before and not rig.records("undo"))
        with suppress(OSError, EOFError):
            rig.status()
            break  # It got through every step.
        assert rig.process.wait(60) == -signal.SIGKILL
        rig.process = None
        windows.add((bool(rig.records("undo")), is_changed()))
        grower.write("cgroup.kill", 1)
        grower.reap()
        if step % 2:
            rig.undo()
        else:
            rig.start("").stop()
        assert not is_changed() and not rig.records("undo"), step
        grower.empty()
    assert step >= 6 and (True, True) in windows and (False, True) not in windows


def test_without_systemd_a_crash_releases_a_pause_by_itself(rig):
    grower = restrained_grower(rig, "pause")
    os.kill(grower.processes[0].pid, signal.SIGSTOP)
    rig.kill()
    assert grower.paused()
    wait_for(lambda: not grower.paused() and not rig.records("undo"), "the release", timeout=30)


def restrained_grower(rig, enforce):
    rig.cgroup("quiet").hog(35)
    grower = rig.cgroup("grower", memory_high=HIGH)
    rig.start(policy(enforce))
    grow(grower, size_for(enforce))
    wait_for(lambda: is_restrained(grower) and rig.restraints())
    return grower


def test_an_undo_leaves_alone_what_someone_else_has_set(rig):
    grower = restrained_grower(rig, "clamp")
    rig.kill()
    grower.write("memory.high", "77M")
    rig.undo()
    assert grower.read("memory.high") == str(77 * MIB) and not rig.records("undo")


def test_an_undo_does_not_reach_a_successor(rig):
    grower = restrained_grower(rig, "pause")
    rig.kill()
    grower.remove()
    successor = rig.cgroup("grower", cgroup_freeze=1)
    rig.undo()
    assert successor.frozen() and not rig.records("undo")


def test_an_undo_record_of_version_1_is_carried_out(rig):
    rig.start().stop()
    rig.top.write("memory.high", "10M")
    plant(rig, "undo", f"undo/{rig.top.id()}", cgroups=[rig.top.id(), 1])
    rig.undo()
    assert rig.top.read("memory.high") == "max"


def test_a_damaged_undo_record_writes_nothing(rig):
    rig.start().stop()
    rig.top.write("memory.high", "10M")
    for damage in ({"before": "max"}, {"before": -1}, {"file": "memory.max"}):
        plant(rig, "undo", f"undo/{rig.top.id()}", cgroups=[rig.top.id(), 1], **damage)
        rig.undo()
        assert rig.top.read("memory.high") == str(10 * MIB) and not rig.records("undo"), damage


def test_a_freeze_of_an_operators_is_kept(rig):
    grower = restrained_grower(rig, "pause")
    grower.write("cgroup.freeze", 1)
    rig.stop()
    assert grower.read("cgroup.freeze") == "1" and not grower.paused() and not rig.records("undo")


@pytest.mark.parametrize("command", [["bypass", "on"], ["set", "Group.rig.Enforce=none"], ["set", "Group.rig.Observe=yes"]])
def test_turning_enforcement_off_thaws_at_once(rig, command):
    grower = restrained_grower(rig, "pause")
    os.kill(grower.processes[0].pid, signal.SIGSTOP)
    rig.ctl(*command)
    assert not grower.frozen() and not rig.records("undo")


def test_the_stall_that_outlasts_a_clamp_is_not_counted(rig):
    grower = restrained_grower(rig, "clamp")
    process = grower.processes[0]
    wait_for(lambda: grower.stall_seconds() > 2)
    # It stops only once it has slept off its penalty.
    process.send_signal(signal.SIGSTOP)
    rig.ctl("bypass", "on")
    stalls = set()
    while not os.waitpid(process.pid, os.WUNTRACED | os.WNOHANG)[0]:
        stalls |= {limit["stall_ppm"] for limit in rig.status()["limits"] if limit["cgroup"].startswith("/rig")}
    assert stalls <= {0} and not is_restrained(grower)


@pytest.mark.parametrize("enforce", ["reclaim clamp pause kill", "clamp"])
def test_observing_reports_and_writes_nothing(rig, enforce):
    rig.cgroup("quiet").hog(35)
    grower = rig.cgroup("grower", memory_high=HIGH)
    rig.start(policy(enforce, "Observe=yes\nMaxPause=1h"), faulty=True).arm("crash 0")
    assert grow(grower).stdout.readline()
    wait_for(lambda: f"would pause {grower}" in rig.log() or f"would clamp {grower}" in rig.log())
    restraints = rig.restraints()
    assert rig.fault.exists() and all(restraint["observed"] for restraint in restraints.values())
    # The job fits, so a pause ends once it has stopped growing. Only a clamp is sure to last.
    assert grower.cgroup in restraints or "pause" in enforce


def test_enforced_reclaim_takes_the_growers_cache_and_not_its_neighbours(rig):
    quiet, grower = rig.cgroup("quiet").cache(10).hog(25), rig.cgroup("grower").cache(20)
    rig.start(policy("reclaim"))
    grower.hog(38, "--rate=10")
    wait_for(lambda: grower.fields("memory.stat")["file"] < 5 * MIB)
    assert quiet.fields("memory.stat")["file"] >= 10 * MIB and f"reclaim {grower}" in rig.log()


def test_a_thousand_cgroups_of_one_name_get_nothing_meant_for_another(rig):
    rig.bpf = True
    rig.cgroup("anchor")
    rig.start(policy("reclaim pause") + "[Governor]\nMaxInFlight=0\n", faulty=True).status()
    admin, home = rig.admin(), open("/sys/fs/cgroup" + rig.public().call("GetState")["cgroup"] + "/cgroup.procs", "wb", 0)
    admin.call("GetPlan")
    before, entries = rig.footprint(), bpf_entries()
    # Any write to any cgroup would now end the daemon.
    rig.arm("crash 0")
    for number in range(1000):
        cgroup = Cgroup("/rig/phoenix", memory_max="50M")
        if number % 20 == 0:
            cgroup.write("cgroup.procs", 0)
            with rig.public() as workload:
                assert workload.call("GetSlot") and workload.call("Acquire", bytes=0, pool="job")
            home.write(b"0")
        (step,) = admin.call("Reclaim", glob="rig/phoenix", to_bytes=0)["plan"]["steps"]
        assert (step["id"], step["state"]) == (cgroup.id(), "pending")
        cgroup.path.rmdir()
    successor = rig.cgroup("phoenix").cache(5)
    rig.ctl("set", "Governor.MaxInFlight=1")
    assert admin.call("GetPlan")["plan"]["counts"]["cancelled"] == 1
    assert successor.current() >= 5 * MIB and rig.fault.exists()
    successor.remove()
    rig.wait_for_footprint(before)
    assert bpf_entries() == entries
