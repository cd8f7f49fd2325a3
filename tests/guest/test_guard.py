"""The guard: what ran away is ended, and nothing else."""

import itertools
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from support import systemd
from support.systemd import MIB, run
from support.waiting import wait_for

pytestmark = pytest.mark.counted

GUARDED = "[Group work]\nMatch=work.slice\nGuard=yes\n"
LIMIT = {"MemoryMax": "100M", "MemorySwapMax": 0}
RUNAWAY = "hog --leak --huge"
# The journal outlives a test, so each unit has a name of its own.
NUMBERS = itertools.count()


def shell(guest, name, script, parent="system.slice", **settings):
    """A service that prints the status of the script, and then lives on, as cron would."""
    script = f"{script}\necho status $?; exec sleep 1000"
    return guest.service(f"{name}{next(NUMBERS)}", "sh", "-c", script, slice=parent, **settings)


def server(guest, parent="system.slice", mib=55, rest=0.6):
    """Returns once it has held its memory for this many seconds."""
    script = f"hog --huge --hold=forever {mib} | {{ read held; sleep {rest}; echo ready; cat; }}"
    unit = guest.service(f"server{next(NUMBERS)}", "sh", "-c", script, slice=parent)
    unit.wait_for_output("ready")
    return unit


def holds(unit, mib=55):
    return unit.running() and unit.current() > mib * MIB


def beside_a_server(guest, script, policy="", rest=0.6, **settings):
    guest.reload(GUARDED + policy)
    parent = guest.slice("work", **LIMIT)
    return parent, server(guest, parent, rest=rest), shell(guest, "cron", script, parent, **settings)


def endings(unit):
    """What the unit's journal says of memgov's kills."""
    return [entry["MESSAGE"] for entry in systemd.journal(f"OBJECT_SYSTEMD_UNIT={unit}", "MEMGOV_EVENT=kill")]


def scores(unit):
    return {Path(f"/proc/{pid}/oom_score_adj").read_text().strip() for pid in unit.pids()}


def test_with_no_policy_a_runaway_child_dies_and_the_hosts_largest_process_lives(shared_guest):
    available = int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1]) // 1024
    database = server(shared_guest, mib=available * 6 // 10)
    cron = shell(shared_guest, "cron", RUNAWAY)
    wait_for(lambda: "status" in cron.output() or not cron.running())
    assert "status 137" in cron.output() and holds(database) and cron.oom_kills() == 0
    [said] = wait_for(lambda: endings(cron))
    assert re.search(r"ended process \d+ \(hog\) in cron\d+.service .* a second; .*server\d+.service held more", said)
    wait_for(lambda: scores(cron) == {"0"})


@pytest.mark.parametrize(
    "script",
    [
        RUNAWAY,
        "hog --leak --rate=100",
        # With no gap, the shell's fork can be what asks for the last page, and then the kernel comes first.
        "for n in $(seq 30); do hog --hold=2s 2 & sleep .03; done; wait",
        "dd if=/dev/zero of=/dev/shm/guard bs=64k; : >/dev/shm/guard",
    ],
    ids=["fast", "slow", "many", "tmpfs"],
)
def test_only_the_processes_that_grew_are_ended(shared_guest, script):
    parent, database, cron = beside_a_server(shared_guest, script)
    wait_for(lambda: "status" in cron.output() or not cron.running())
    Path("/dev/shm/guard").unlink(missing_ok=True)
    assert wait_for(lambda: endings(cron) or parent.oom_kills()) and parent.oom_kills() == 0
    assert holds(database) and cron.running()


def test_a_shell_is_not_blamed_for_the_writer_that_it_has_collected(shared_guest, tmp_path):
    """The kernel adds what a child wrote to its parent's count, here before the daemon hears of the ending."""
    fifo, go = tmp_path / "feed", tmp_path / "go"
    run("mkfifo", fifo, go)
    _, database, cron = beside_a_server(shared_guest, f"cat {fifo} >/dev/shm/guard; read x <{go}; : >/dev/shm/guard")
    with suppress(BrokenPipeError), fifo.open("wb", buffering=0) as feed:
        wait_for(lambda: feed.write(bytes(MIB // 2)) and "1000" in scores(cron), "the mark", interval=0.01)
        os.kill(shared_guest.pid(), signal.SIGSTOP)
        feed.write(bytes(50 * MIB))
    cron.wait_for_output("Killed")
    os.kill(shared_guest.pid(), signal.SIGCONT)
    [said] = wait_for(lambda: endings(cron))
    assert re.search(r"ended process \d+ \(cat\) in", said)
    os.close(os.open(go, os.O_WRONLY | os.O_NONBLOCK))
    cron.wait_for_output("status")
    assert holds(database) and len(endings(cron)) == 1


def test_a_shell_that_runs_one_short_writer_after_another_is_ended(shared_guest):
    loop = "while :; do dd if=/dev/zero bs=64k count=4 status=none >>/dev/shm/guard; done"
    parent, database, cron = beside_a_server(shared_guest, f"sh -c '{loop}'; : >/dev/shm/guard")
    cron.wait_for_output("status")
    assert holds(database) and parent.oom_kills() == 0


def test_a_server_that_has_only_just_come_to_rest_is_spared(shared_guest):
    _, database, cron = beside_a_server(shared_guest, RUNAWAY, rest=0)
    cron.wait_for_output("status 137")
    assert holds(database)


def test_a_larger_process_in_the_same_cgroup_lives_and_the_terminal_is_told(shared_guest):
    shared_guest.reload(GUARDED)
    parent = shared_guest.slice("work", **LIMIT)
    script = f"mkfifo /run/held; hog --hold=forever 60 >/run/held & read x </run/held; rm /run/held; script -qec '{RUNAWAY}; sleep .5' /dev/null; kill -0 $!"
    windows = shell(shared_guest, "windows", script, parent)
    wait_for(lambda: "status" in windows.output() or not windows.running())
    assert "status 0" in windows.output() and parent.oom_kills() == 0
    assert parent.current() > 60 * MIB and "memgov ended process" in windows.output()


def test_a_slow_leaker_that_handles_sigterm_gets_that_first(shared_guest):
    shared_guest.reload(GUARDED)
    parent = shared_guest.slice("work", **LIMIT)
    server(shared_guest, parent, 90)
    leak = 'trap "echo leaving; exit 3" TERM; n=0; while n=$((n + 1)); do printf -v "kept$n" %200000s; sleep .1; done'
    cron = shell(shared_guest, "cron", f"bash -c '{leak}'", parent)
    cron.wait_for_output("status")
    assert "leaving\nstatus 3" in cron.output()


def test_a_users_command_is_ended_without_roots_child_that_did_not_grow(shared_guest):
    parent = shared_guest.slice("work", **LIMIT)
    as_root = "setpriv --reuid=0 hog --hold=forever 10 >/tmp/held &"
    script = f"mkfifo /tmp/held; {as_root} read x </tmp/held; rm /tmp/held; exec {RUNAWAY}"
    settings = {"User": "nobody", "AmbientCapabilities": "CAP_SETUID"}
    user = shell(shared_guest, "user", f"memgovctl run --memory=5M -- sh -c '{script}'", parent, **settings)
    user.wait_for_output("status 137")
    assert parent.current() > 10 * MIB and parent.oom_kills() == 0
    wait_for(lambda: scores(user) == {"0"})


def test_a_unit_that_asks_to_die_whole_does_and_its_clean_up_runs(shared_guest):
    _, database, cron = beside_a_server(shared_guest, RUNAWAY, OOMPolicy="kill", ExecStopPost="/bin/echo cleaned")
    assert cron.wait() == "signal" and holds(database)
    assert "status" not in cron.output() and "cleaned" in cron.output()


@pytest.mark.parametrize("exemption", [{"OOMScoreAdjust": -1}, {"ManagedOOMPreference": "omit"}], ids=["score", "omit"])
def test_an_exempt_runaway_is_left_to_the_kernel(shared_guest, exemption):
    parent, database, cron = beside_a_server(shared_guest, "hog --rate=200 --hold=forever 48", **exemption)
    wait_for(lambda: parent.oom_kills() or "status" in cron.output())
    cron.wait_for_output("holding")
    assert endings(cron) == endings(database) == []


def test_observe_says_whom_it_would_have_ended(shared_guest):
    parent, _, cron = beside_a_server(shared_guest, "hog --rate=50 --hold=forever 48", "Observe=yes\n")
    wait_for(parent.oom_kills)
    assert re.search(r"would have ended process \d+ \(hog\)", endings(cron)[0])
    assert cron.running() and cron.oom_kills() == 0 and scores(cron) == {"0"}


def test_a_load_that_fits_is_not_ended_however_fast_it_comes(shared_guest):
    parent, database, cron = beside_a_server(shared_guest, "hog --huge --repeat=3 --hold=200ms 38")
    cron.wait_for_output("status")
    assert "status 0" in cron.output() and holds(database) and parent.oom_kills() == 0


def test_a_runner_outlives_the_step_that_cannot_fit(shared_guest):
    parent = shared_guest.slice("work", **LIMIT)
    runner = shell(shared_guest, "runner", r"printf '%s\n' 10 150 10 10 | memgovctl each -- hog --huge --hold=200ms", parent)
    wait_for(lambda: "status" in runner.output() or not runner.running())
    assert runner.output().count("done 10") == 3 and runner.running() and parent.oom_kills() == 0
    assert "memgov" in runner.output() and len(endings(runner)) == 1


def test_a_forking_command_goes_whole_and_an_honest_one_finishes(shared_guest):
    shared_guest.reload("[Group work]\nMatch=work.slice\nMaxPause=200ms\n")
    parent = shared_guest.slice("work", **LIMIT)
    honest = shared_guest.service("honest", "memgovctl", "run", "--memory=62M", "--", "hog", "--hold=forever", 60, slice=parent)
    honest.wait_for_output("holding")
    greedy = shell(shared_guest, "greedy", "memgovctl run --memory=5M -- sh -c 'for n in $(seq 16); do hog --hold=forever 4 & done; wait'", parent)
    wait_for(lambda: "status" in greedy.output() or parent.oom_kills())
    assert honest.running() and parent.oom_kills() == 0
    wait_for(lambda: len(greedy.pids()) == 1)


def test_without_bpf_the_mark_makes_the_kernel_choose_well(shared_guest):
    """It comes last, since it leaves the daemon so."""
    shared_guest.start(arguments=["--no-bpf"])
    systemd.systemctl("daemon-reload")
    systemd.systemctl("restart", "memgovd")
    _, database, cron = beside_a_server(shared_guest, "hog --leak --rate=100", OOMPolicy="continue")
    cron.wait_for_output("status 137")
    assert holds(database)
