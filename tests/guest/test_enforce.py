"""Enforce= on real services, with the installed unit."""

import json
import os
import signal
import subprocess

import pytest

from support import burst
from support.systemd import MIB, systemctl
from support.waiting import wait_for

LIMIT = {"MemoryMax": "200M", "MemorySwapMax": 0}


def policy(enforce, extra=""):
    return f"[Group work]\nMatch=work.slice burst.slice\nEnforce={enforce}\n{extra}\n"


def actions(guest, unit, *kinds):
    entries = guest.journal(f"MEMGOV_CGROUP={unit.cgroup}")
    events = [entry["MEMGOV_EVENT"] for entry in entries]
    return [event for event in events if not kinds or event in kinds]


def leak(guest, parent=None, name="leaker", **settings):
    """Returns a healthy service, which is the larger, and one beside it that grows for ever."""
    parent = parent or guest.slice("work", **LIMIT)
    healthy = guest.service("healthy", "hog", "--hold=forever", 110, slice=parent)
    healthy.wait_for_output("holding")
    return healthy, guest.service(name, "hog", "--leak", "--rate=40", slice=parent, **settings)


def is_clamped(unit):
    return unit.read("memory.high") != str(500 * MIB)


def test_the_burst_as_unmodified_services_finishes_and_replays_to_the_same_pauses(guest, tmp_path):
    guest.start(policy("reclaim pause"))
    recording = tmp_path / "burst.memgov"
    with subprocess.Popen(["memgovctl", "record", recording]) as recorder:
        wait_for(lambda: recording.exists() and '"start"' in recording.read_text(), interval=0.1)
        outcome = burst.run_as_services(guest, burst.hogs(hold=1))
        recorder.send_signal(signal.SIGINT)
    assert (outcome.finished, outcome.oom_kills) == (24, 0)
    replay = json.loads(guest.ctl("replay", recording, "--json").stdout)
    assert replay["paused"] and replay["differences"] == 0, replay


def test_work_under_a_third_of_the_limit_is_untouched_and_so_is_a_job_that_fits(guest):
    guest.start(policy("reclaim clamp pause kill"))
    parent = guest.slice("work", **LIMIT)
    small = [guest.service(f"small{n}", "hog", "--repeat=5", 15, slice=parent, start=False) for n in range(3)]
    guest.start_units(small)
    assert [unit.wait() for unit in small] == ["success"] * 3
    large = guest.service("large", "hog", 175, slice=parent)
    assert large.wait() == "success"
    assert [actions(guest, unit) for unit in (*small, large)] == [[]] * 4


def test_a_leaker_is_paused_and_reported_and_with_kill_only_it_dies(guest):
    guest.start(policy("reclaim pause", "StuckAfter=1s"))
    healthy, leaker = leak(guest)
    wait_for(lambda: any(entry["stuck"] for entry in guest.status()["restraints"]), interval=0.2)
    assert leaker.frozen() and "paused, stuck" in guest.ctl("status").stdout
    assert "is paused" in guest.ctl("why", leaker).stdout
    leaker.stop()
    guest.reload(policy("reclaim pause kill", "StuckAfter=1s"))
    assert leaker.start().wait() == "signal"
    assert healthy.running() and guest.units[0].oom_kills() == 0
    assert actions(guest, healthy) == [] and actions(guest, leaker, "kill") == ["kill"]


def test_a_unit_with_a_watchdog_is_never_paused(guest):
    guest.start(policy("pause", "Guard=no"))
    healthy, leaker = leak(guest, WatchdogSec="1h")
    wait_for(guest.units[0].oom_kills)
    assert actions(guest, leaker, "pause") == []


@pytest.mark.debian(13)
def test_a_clamp_is_no_limit_survives_daemon_reload_and_yields_to_an_operator(guest):
    guest.start(policy("clamp", "MaxPause=1h\nThrottleAt=75%\nResumeAt=70%\nStallThrottleAt=2%\nStallResumeAt=1%"))
    parent = guest.slice("work", ManagedOOMMemoryPressure="kill", **LIMIT)
    _, leaker = leak(guest, parent, MemoryHigh="500M")
    # A first clamp may be short, while the neighbour still counts as growing.
    wait_for(lambda: leaker.current() > 20 * MIB and is_clamped(leaker))
    wait_for(lambda: leaker.stall_seconds() > 1, "stall")
    assert guest.limit(leaker)["limit_bytes"] == 500 * MIB
    assert guest.limit(leaker)["stall_ppm"] < 10000 and guest.limit(parent)["stall_ppm"] < 10000
    assert any("systemd-oomd" in entry["MESSAGE"] for entry in guest.journal())
    systemctl("daemon-reload")
    # On that, systemd 252 writes memory.high again. 257 does only when another setting changes.
    if not systemctl("--version").startswith("systemd 252"):
        leaker.set(CPUWeight=50)
    wait_for(lambda: actions(guest, leaker, "overwritten") and is_clamped(leaker))
    os.kill(leaker.pids()[0], signal.SIGSTOP)
    leaker.set(MemoryHigh="400M")
    wait_for(lambda: actions(guest, leaker, "yield"))
    guest.stop()
    assert leaker.read("memory.high") == str(400 * MIB)


@pytest.mark.parametrize("enforce, ending", [("pause", "kill"), ("pause", "stop"), ("clamp", "hang"), ("clamp", "stop")])
def test_nothing_stays_restrained_however_the_daemon_ends(guest, enforce, ending):
    guest.start(policy(enforce, "MaxPause=1h\nThrottleAt=75%\nResumeAt=70%"), Restart="no", WatchdogSec=4, LimitCORE=0)
    _, leaker = leak(guest, MemoryHigh="500M")
    wait_for(lambda: leaker.frozen() or is_clamped(leaker))
    os.kill(leaker.pids()[0], signal.SIGSTOP)
    if ending == "stop":
        guest.stop()
    else:
        os.kill(guest.pid(), signal.SIGKILL if ending == "kill" else signal.SIGSTOP)
    assert guest.daemon.wait() == {"kill": "signal", "hang": "watchdog", "stop": "success"}[ending]

    def released():
        return not leaker.frozen() and not is_clamped(leaker) and guest.units[0].read("memory.high") == "max"

    # After a failure there might have been a restart, for which they wait a while.
    assert ending != "stop" or released()
    wait_for(released, "the release", timeout=30)
