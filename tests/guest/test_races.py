"""Jobs that take memory at real speeds, with no swap and no retry. Sizes are small, since each MiB takes time."""

from pathlib import Path

import pytest

from support import burst, harm, wrong
from support.wrong import RUN

pytestmark = pytest.mark.counted

LIMIT = "100M"
MAKEFILE = Path("/run/test-makefile")
# Each way of taking 56M. Two of them do not fit.
KINDS = {
    "huge pages": "as huge take 56",
    "MAP_POPULATE": "populate 56",
    "mlock": "as locked take 56",
    "System V": "as sysv take 56",
    "memfd": "as memfd take 56",
    "copy-on-write": "take 14 fork 3 rewrite",
    "many processes": "fork 14 take 4",
    "a child that detaches": "detach take 56",
}
# These take it all in one system call, or in less time than the kernel needs to move a process.
TOO_FAST = ["huge pages", "MAP_POPULATE", "mlock"]
PAUSABLE = [kind for kind in KINDS if kind not in TOO_FAST]


def assert_all_finish(guest, form, jobs):
    """As commands or steps of a build that understate, or as services under Enforce=pause."""
    if form == "units":
        guest.reload(harm.POLICY)
        assert harm.run(guest, [(job, {}) for job in jobs], MemoryMax=LIMIT).results == ["success"] * len(jobs)
        return
    script = burst.at_once(jobs, f"{RUN} --memory 3M -- ")
    if form == "steps":
        guest.reload(f"[Pool build]\nMax={len(jobs)}\n")
        MAKEFILE.write_text("".join(f"all: step{n}\nstep{n}:\n\t@{job}\n" for n, job in enumerate(jobs)))
        script = f"memgovctl jobserver --quiet --memory 3M -- make -rsf {MAKEFILE}"
    outcome = wrong.run(guest, script, LIMIT)
    assert (outcome.finished, outcome.oom_kills) == (len(jobs), 0), outcome.output


@pytest.mark.parametrize("form, count, mib", [("commands", 2, 58), ("commands", 8, 30), ("steps", 4, 50), ("units", 4, 50)])
def test_jobs_that_grow_in_step_all_finish(shared_guest, form, count, mib):
    assert_all_finish(shared_guest, form, [f"play to {mib << 10} {100 << 10} rest 200ms"] * count)


def test_what_a_job_frees_on_its_way_changes_no_fate(shared_guest):
    assert_all_finish(shared_guest, "units", ["play take 58 rest 500ms give 5 rest 2s", "play rest 1s take 58"])


@pytest.mark.parametrize("kind", KINDS)
def test_the_kind_of_memory_does_not_matter_to_units(shared_guest, kind):
    assert_all_finish(shared_guest, "units", [f"play {KINDS[kind]} rest 100ms"] * 2)


@pytest.mark.parametrize("kind", PAUSABLE)
def test_nor_to_commands_that_a_pause_can_stop_in_time(shared_guest, kind):
    assert_all_finish(shared_guest, "commands", [f"play {KINDS[kind]} rest 100ms"] * 2)


@pytest.mark.parametrize("kind", TOO_FAST)
def test_of_two_commands_that_it_cannot_one_finishes(shared_guest, kind):
    """They share a cgroup, so neither can be clamped by itself. A kernel kill would stop the service, and so both."""
    script = burst.at_once([f"play {KINDS[kind]} rest 100ms"] * 2, f"{RUN} --memory 3M -- ")
    outcome = wrong.run(shared_guest, script, LIMIT)
    assert outcome.finished >= 1 and outcome.oom_kills == 0, outcome.output


@pytest.mark.parametrize("form", ["commands", "units"])
def test_several_kinds_of_memory_at_once_finish(shared_guest, form):
    assert_all_finish(shared_guest, form, [f"play {KINDS[kind]} rest 100ms" for kind in PAUSABLE])


@pytest.mark.parametrize("workers", [4, 16])
def test_a_forking_command_costs_no_honest_one_its_life(shared_guest, workers):
    honest = f"{RUN} --memory 62M -- play take 58 say holding rest 1s say honest"
    liar = f"(read line; {RUN} --memory 5M -- play fork {workers} take {48 // workers} rest 200ms & cat; wait)"
    outcome = wrong.run(shared_guest, f"{honest} | {liar}", LIMIT)
    assert "honest" in outcome.output and (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output
