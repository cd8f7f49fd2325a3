"""A pause never does more harm than its absence."""

import os
import signal
from pathlib import Path

import pytest

from support import harm
from support.processes import state, stopped
from support.systemd import MIB, journal, run, systemctl
from support.waiting import wait_for

PATIENT = harm.POLICY + "MaxPause=1h\n"
# The first may yet finish, so the second is paused at the limit for as long as that one lives.
HOLDER, GROWER = "play take 70 say holding rest 1h", "play trap take 90 say grown"


def paused_grower(guest, **settings):
    parent, (holder, grower) = harm.make_units(guest, [(HOLDER, {}), (GROWER, settings)])
    holder.start().wait_for_output("holding")
    grower.start("--no-block")
    # It may be paused for a moment on its way, while the holder could still be growing.
    wait_for(lambda: parent.current() > 110 * MIB and grower.paused())
    return parent, holder, grower


def pauses(guest, unit):
    return len(guest.journal(f"MEMGOV_CGROUP={unit.cgroup}", "MEMGOV_EVENT=pause"))


@pytest.mark.debian(12, 13)
@pytest.mark.parametrize(
    "verb, settings, said",
    [
        ("stop", {}, "signal 15"),
        ("stop", {"ExecStop": "/bin/sh -c 'kill $MAINPID; while kill -0 $MAINPID; do sleep .1; done'"}, "signal 15"),
        ("reload", {"ExecReload": "/bin/kill -HUP $MAINPID"}, "signal 1\n"),
        ("restart", {"ExecStop": "/bin/true"}, "signal 15"),
    ],
    ids=["stop", "ExecStop", "reload", "restart"],
)
def test_systemd_manages_a_paused_unit(guest, verb, settings, said):
    guest.start(PATIENT)
    _, holder, grower = paused_grower(guest, TimeoutStopSec="1h", **settings)
    assert grower.read("cgroup.freeze") == "0"
    wait_for(lambda: [Path(f"/proc/{unit.pids()[0]}/oom_score_adj").read_text() for unit in (holder, grower)] == ["0\n", "1000\n"])
    systemctl(verb, grower)
    grower.wait_for_output(said)
    assert holder.running()


@pytest.mark.debian(13)
def test_a_paused_unit_that_is_put_back_in_its_cgroup_is_frozen_again(guest):
    """systemd does that to a process that it is starting, and may do it just after the pause."""
    guest.start(PATIENT)
    _, _, grower = paused_grower(guest)
    pid = grower.pids()[0]
    os.kill(pid, signal.SIGSTOP)
    (grower.path / "cgroup.procs").write_text(str(pid))
    wait_for(lambda: "memgov-paused" in Path(f"/proc/{pid}/cgroup").read_text())
    assert not guest.journal("MEMGOV_EVENT=yield", f"MEMGOV_CGROUP={grower.cgroup}")


@pytest.mark.debian(13)
def test_a_paused_unit_that_is_killed_cleans_up(guest):
    guest.start(PATIENT)
    _, holder, grower = paused_grower(guest, ExecStopPost="/bin/sh -c 'sleep 1; echo cleaned'", TimeoutStopSec="1h")
    with stopped(guest.pid()):
        os.kill(grower.pids()[0], signal.SIGKILL)
        wait_for(lambda: grower.show("ActiveState") != "active")
    grower.wait_for_output("cleaned")
    assert holder.running()


@pytest.mark.debian(13)
def test_pid_1_answers_even_if_the_daemon_hangs(guest):
    guest.start(PATIENT)
    _, _, grower = paused_grower(guest, ExecReload="/bin/echo reloaded")
    os.kill(guest.pid(), signal.SIGSTOP)
    systemctl("reload", grower)
    assert "reloaded" in grower.output() and grower.paused()


@pytest.mark.debian(13)
def test_a_pause_is_in_the_units_journal_and_in_health_and_an_operators_freeze_outlasts_it(guest):
    guest.start(PATIENT + "StuckAfter=1s\n")
    _, holder, grower = paused_grower(guest)
    wait_for(lambda: any("pause" in entry["MESSAGE"] and "has grown to" in entry["MESSAGE"] for entry in journal("-u", grower.name)))
    wait_for(lambda: guest.ctl("health", check=False).returncode != 0, interval=0.3)
    assert grower.name in guest.ctl("health", check=False).stdout
    systemctl("freeze", grower)
    holder.stop()
    wait_for(lambda: not grower.paused())
    assert grower.read("cgroup.freeze") == "1" and "grown" not in grower.output()
    systemctl("thaw", grower)
    assert grower.wait() == "success"


def test_pauses_pass_through_a_restart_and_a_crash_and_end_when_no_daemon_comes(guest):
    guest.start(PATIENT)
    parent, holder, grower = paused_grower(guest)
    for end in (lambda: systemctl("restart", "memgovd"), guest.kill):
        end()
        (entry,) = guest.status()["restraints"]
        assert (entry["cgroup"], entry["kind"]) == (grower.cgroup, "paused") and grower.paused()
    assert not guest.journal("MEMGOV_EVENT=thaw", f"MEMGOV_CGROUP={grower.cgroup}", f"_PID={guest.pid()}")
    assert parent.oom_kills() == 0
    os.kill(grower.pids()[0], signal.SIGSTOP)
    Path("/etc/memgov.conf.d/50-test.conf").unlink()
    Path("/run/systemd/system/memgovd.service.d").mkdir(exist_ok=True)
    Path("/run/systemd/system/memgovd.service.d/test.conf").write_text("[Service]\nExecStart=\nExecStart=/bin/false\n")
    systemctl("daemon-reload")
    old, restarts = guest.pid(), guest.daemon.show("NRestarts")
    os.kill(old, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{old}").exists() and guest.daemon.show("NRestarts") != restarts)
    assert grower.paused() and parent.read("memory.high") != "max"
    wait_for(lambda: not grower.paused() and parent.read("memory.high") == "max", "the release", timeout=30)
    assert holder.running()


def test_a_service_that_breathes_is_left_alone_beside_a_leaker(guest):
    guest.start(harm.POLICY)
    parts = [("play take 20 serve 6 1h", {"Restart": "always"}), ("play rest 2s take 50 creep 500 50ms", {}), ("play take 10 rest 1s", {})]
    _, (healthy, leaker, small) = harm.make_units(guest, parts)
    guest.start_units([healthy, leaker])
    assert leaker.wait() in ("signal", "oom-kill")
    assert small.start().wait() == "success" and healthy.running()
    assert pauses(guest, healthy) == 0 and pauses(guest, small) == 0


@pytest.mark.debian(13)
@pytest.mark.parametrize("name", harm.LOADS)
def test_a_load_that_fits_loses_nothing(guest, name):
    guest.start(PATIENT)
    assert set(harm.run(guest, harm.LOADS[name]).results) == {"success"}


@pytest.mark.debian(13)
@pytest.mark.parametrize("wrapper", [pytest.param("", id="service"), pytest.param("memgovctl run --memory 2M -- ", id="command")])
def test_a_job_that_has_gone_to_sleep_is_not_interrupted(guest, wrapper):
    guest.start(PATIENT)
    steps = f"play say up receive {harm.CALL} take 25 say grown receive {harm.ANSWER}"
    _, (sleeper, holder) = harm.make_units(guest, [(wrapper + steps, {}), ("memgovctl run --memory 100M -- play say holding rest 1h", {})])
    sleeper.start().wait_for_output("up")
    holder.start().wait_for_output("holding")
    # So that the daemon sees it grow into the reserved room only once it is over.
    with stopped(guest.pid()):
        run("play", "send", harm.CALL)
        sleeper.wait_for_output("grown")
        wait_for(lambda: all(state(pid) == "S" for pid in sleeper.pids()))
    wait_for(lambda: guest.journal("MEMGOV_EVENT=thaw") or sleeper.paused())
    assert not sleeper.paused()
    run("play", "send", harm.ANSWER)
    assert sleeper.wait() == "success"


@pytest.mark.debian(13)
def test_a_unit_is_let_go_before_its_timeout(guest):
    guest.start(PATIENT)
    _, holder, grower = paused_grower(guest, Type="oneshot", TimeoutStartSec=12)
    assert grower.wait() != "timeout" and holder.running()


def test_when_nothing_can_finish_one_job_is_lost_at_once(guest):
    guest.start(PATIENT)
    outcome = harm.run(guest, [("play take 50 say x rest 1s take 50", {})] * 2)
    assert outcome.results.count("success") == 1


@pytest.mark.counted
@pytest.mark.parametrize("step", ["take 70", "populate 28"])
def test_a_slow_daemon_is_not_outrun(guest, step):
    guest.start(harm.POLICY)
    parent, units = harm.make_units(guest, [(f"play {step} rest 300ms", {})] * 6)
    wait_for(lambda: parent.read("memory.high") != "max", "the brake")
    with guest.slow_daemon("10%"):
        guest.start_units(units)
        assert {unit.wait() for unit in units} == {"success"}
    assert guest.limit(parent)["limit_bytes"] == 128 << 20
    guest.stop()
    assert parent.read("memory.high") == "max" and not run("find", parent.path, "-name", "memgov-*").stdout
