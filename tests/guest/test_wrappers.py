"""run, each and jobserver, with jobs that the daemon pauses and ends."""

import json

import pytest

from support import burst
from support.systemd import systemctl
from support.waiting import wait_for

LIMIT = {"MemoryMax": "100M", "MemorySwapMax": 0}


@pytest.fixture
def guest(shared_guest):
    return shared_guest


@pytest.mark.counted
def test_a_job_that_cannot_fit_is_ended_retried_and_logged(guest, tmp_path):
    job = "echo start $0; hog --huge $0 >/dev/null; echo done $0"
    script = f"printf '%s\\n' 5 150 6 | memgovctl each --keep-order --retry-oom 1 --joblog {tmp_path}/log -- sh -c '{job}'"
    outcome = burst.run(guest, script, **LIMIT)
    entries = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [entry["result"] for entry in entries] == ["success", "oom-killed", "success"], outcome.output
    assert outcome.oom_kills == 0 and outcome.output.count("memgovd ended it") >= 2, outcome.output
    assert outcome.output.count("start 150") == 1


@pytest.mark.counted
def test_a_build_goes_on_without_the_step_that_cannot_fit(guest, tmp_path):
    (tmp_path / "Makefile").write_text("all: 5 150 6\n5 150 6:\n\t@hog --hold=100ms $@\n")
    outcome = burst.run(guest, f"memgovctl jobserver -- make -k -C {tmp_path}", **LIMIT)
    assert (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output
    assert outcome.output.count("was OOM-killed. memgovd ended it") == 1, outcome.output


def test_held_output_takes_none_of_the_limit(guest):
    script = "seq 2 | memgovctl each --memory 4M -- sh -c 'head -c 40M /dev/zero' | wc -c"
    outcome = burst.run(guest, script, MemoryMax="30M")
    assert (outcome.output.split()[-1:], outcome.oom_kills) == ([str(80 << 20)], 0), outcome.output


def test_a_detached_child_is_paused_through_a_restart_and_ends_with_its_list(guest, tmp_path):
    parent = guest.slice("work", **LIMIT)
    holder = guest.service("holder", "memgovctl", "run", "--memory=60M", "sleep", "1000", slice=parent)
    wait_for(lambda: guest.pool("job") == (1, 0))
    (tmp_path / "list").write_text("(setsid play creep 70 5ms &); exec sleep 1000\n")
    script = f"exec memgovctl each --memory 5M -- sh -c <{tmp_path}/list"
    unit = guest.service("list", "sh", "-c", script, slice=parent, KillMode="process")
    unit.wait_for_output("is paused")
    guest.kill()
    wait_for(lambda: unit.paused() and guest.pool("job") == (2, 0))
    systemctl("kill", "--kill-who=main", unit.name)
    wait_for(lambda: not unit.pids() and guest.pool("job") == (1, 0))
    assert holder.running() and parent.oom_kills() == 0 and "done" not in unit.output()
