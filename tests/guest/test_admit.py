"""Admit= for units. test_containers.py has the runtimes, and test_pods.py has pods."""

import json
import signal
import subprocess

import pytest

from support.systemd import MIB, run, systemctl
from support.waiting import wait_for

POLICY = "[Pool job]\nMax=1\n[Group batch]\nMatch=batch.slice\nAdmit=yes\nSize=20M\n"


def is_held(cgroup):
    """Its processes are in a frozen child, and it is not frozen itself."""
    return cgroup.paused() and cgroup.read("cgroup.freeze") == "0"


def runs(cgroup):
    """It has processes, and they are where they were started."""
    return cgroup.read("cgroup.procs") != ""


def test_new_units_are_held_unless_a_timeout_runs_and_until_memgov_stops_for_good(guest):
    guest.start(POLICY)
    batch = guest.slice("batch")
    first = guest.service("first", "sleep", 600, slice=batch)
    wait_for(lambda: guest.pool("job") == (1, 0))
    second = guest.service("second", "sleep", 600, slice=batch)
    stopped = guest.service("stopped", "sleep", 600, slice=batch, ExecStop="/bin/true")
    wait_for(lambda: is_held(second) and is_held(stopped))
    stopped.stop()
    assert stopped.wait() == "success"

    guest.service("timed", "sleep", 1, slice=batch, Type="oneshot", TimeoutStartSec=60)
    assert any("memgovctl adopt" in entry["MESSAGE"] for entry in guest.journal("MEMGOV_EVENT=let-in"))
    assert is_held(second)
    first.stop()
    wait_for(lambda: runs(second) and guest.pool("job") == (1, 0))

    third = guest.service("third", "sleep", 600, slice=batch)
    wait_for(lambda: is_held(third))
    guest.kill()
    fourth = guest.service("fourth", "sleep", 600, slice=batch)
    wait_for(lambda: is_held(fourth))
    systemctl("restart", "memgovd")
    assert is_held(third) and is_held(fourth) and guest.pool("job") == (1, 2)
    assert {permit["reserved_bytes"] for permit in guest.status()["permits"]} == {20 * MIB}
    second.stop()
    wait_for(lambda: runs(third))
    assert is_held(fourth)

    guest.stop()
    assert runs(fourth) and "Releasing 1 waiting or paused job at once, with a need of 20M" in str(guest.journal())


def test_a_unit_that_starts_between_two_daemons_waits(rig):
    rig.start("[Pool job]\nMax=1\n[Group all]\nMatch=rig\nAdmit=yes\nSize=1M\n")
    rig.cgroup("first.scope").spawn("sleep", 600)
    rig.wait_for_pool("job", 1, 0)
    rig.kill()
    late = rig.cgroup("late.scope")
    late.spawn("sleep", 600)
    wait_for(late.running)
    rig.start()
    wait_for(lambda: is_held(late))
    rig.stop()
    assert runs(late) and "Releasing 1 waiting" in rig.log()


def test_a_cgroup_at_work_cannot_pass_for_one_that_waits(rig):
    rig.start("[Pool job]\nMax=1\n[Group all]\nMatch=rig\nEnforce=pause\n").hold(pool="job")
    busy, idle = rig.cgroup("busy").hog(25), rig.cgroup("idle")
    ask = {"env": rig.env, "stderr": subprocess.PIPE}
    assert "at work already" in busy.spawn("memgovctl", "admit", **ask).stderr.read()
    asker = idle.spawn("memgovctl", "admit", "--quiet", **ask)
    rig.wait_for_pool("job", 1, 1)
    idle.hog(25)
    assert "at work already" in asker.stderr.read() and rig.pool("job") == (1, 0)


@pytest.mark.debian(13)
def test_a_held_process_gets_to_handle_the_signal_that_stops_it(rig):
    rig.start("[Pool job]\nMax=1\n[Group all]\nMatch=rig\nAdmit=yes\nSize=1M\n")
    rig.cgroup("first.scope").spawn("sleep", 600)
    rig.wait_for_pool("job", 1, 0)
    scope = rig.cgroup("second.scope")
    process = rig.spawn("sh", "-c", "trap 'exit 7' TERM; echo; read line", stdin=-1, stdout=-1)
    process.stdout.readline()
    scope.write("cgroup.procs", process.pid)
    wait_for(lambda: is_held(scope))
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 7


# On 13, the multi-generational LRU leaves a file that is only read inactive.
@pytest.mark.debian(12)
def test_active_cache_counts_when_policy_says_so(rig):
    def usage():
        return next(limit for limit in rig.status()["limits"] if limit["cgroup"] == "/rig")["usage_bytes"]

    rig.start()
    reader = rig.cgroup("reader")
    file = f"/var/tmp/cache-{reader.id()}"
    assert reader.spawn("sh", "-c", f"truncate -s 60M {file}; cat {file} {file} {file} >/dev/null").wait() == 0
    wait_for(lambda: rig.top.fields("memory.stat")["active_file"] > 40 * MIB)
    assert usage() < 10 * MIB
    rig.write_policy("[Group top]\nMatch=rig\nCountActiveCache=yes\n")
    rig.ctl("reload")
    wait_for(lambda: usage() > 40 * MIB)


@pytest.mark.debian(13)
def test_check_warns_of_thresholds_with_no_limit(guest):
    guest.slice("open")
    guest.slice("closed", MemoryMax="100M")
    guest.write_policy("[Group a]\nMatch=open.slice\nThrottleAt=99%\n[Group b]\nMatch=closed.slice\nThrottleAt=99%\n")
    (warning,) = json.loads(run("memgovctl", "check", "--json").stdout)["warnings"]
    assert "50-test.conf:3: ThrottleAt= does nothing for /open.slice" in warning
