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
@pytest.mark.parametrize("form", ["commands", "units"])
def test_the_kind_of_memory_does_not_matter(shared_guest, request, form, kind):
    if form == "commands" and kind in ("huge pages", "MAP_POPULATE", "mlock"):
        request.applymarker(pytest.mark.xfail(reason="no pause stops them in time, and they share a cgroup that a clamp would slow"))
    assert_all_finish(shared_guest, form, [f"play {KINDS[kind]} rest 100ms"] * 2)


@pytest.mark.xfail(reason="with this many at once, jobs that no pause can interrupt still fill the limit")
@pytest.mark.parametrize("form", ["commands", "units"])
def test_every_kind_of_memory_at_once_finishes(shared_guest, form):
    assert_all_finish(shared_guest, form, [f"play {steps} rest 100ms" for steps in KINDS.values()])


@pytest.mark.parametrize("workers", [4, 16])
def test_a_forking_command_costs_no_honest_one_its_life(shared_guest, workers):
    honest = f"{RUN} --memory 62M -- play take 58 say holding rest 1s say honest"
    liar = f"(read line; {RUN} --memory 5M -- play fork {workers} take {48 // workers} rest 200ms & cat; wait)"
    outcome = wrong.run(shared_guest, f"{honest} | {liar}", LIMIT)
    assert "honest" in outcome.output and (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output
