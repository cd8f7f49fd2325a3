"""Jobs that take memory at real speeds, with no swap and no retry. Sizes are small, since each MiB takes time."""

import os
import signal
from pathlib import Path

import pytest

from support import burst, harm, wrong
from support.systemd import MIB, run, systemctl
from support.waiting import wait_for
from support.wrong import RUN

pytestmark = pytest.mark.counted

LIMIT = "100M"
SCHED_DEADLINE = 6
MAKEFILE = Path("/run/test-makefile")
# Each way of taking {all} MiB, and a limit that is large beside what it takes while it is being paused.
KINDS = {
    "huge pages": ("as huge take {all}", 400),
    "MAP_POPULATE": ("populate {all}", 1000),
    "mlock": ("as locked take {all}", 400),
    "System V": ("as sysv take {all}", 100),
    "memfd": ("as memfd take {all}", 100),
    "copy-on-write": ("take {quarter} fork 3 rewrite", 100),
    "many processes": ("fork 14 take {fourteenth}", 100),
    "a child that detaches": ("detach take {all}", 100),
}


def taker(kind, mib):
    return f"play {KINDS[kind][0].format(all=mib, quarter=mib // 4, fourteenth=mib // 14)} rest 100ms"


def assert_all_finish(guest, form, jobs, limit=LIMIT):
    """As commands or steps of a build that understate, or as services under Enforce=pause."""
    if form == "units":
        guest.reload(harm.POLICY)
        assert harm.run(guest, [(job, {}) for job in jobs], MemoryMax=limit).results == ["success"] * len(jobs)
        return
    script = burst.at_once(jobs, f"{RUN} --memory 3M -- ")
    if form == "steps":
        guest.reload(f"[Pool build]\nMax={len(jobs)}\n")
        MAKEFILE.write_text("".join(f"all: step{n}\nstep{n}:\n\t@{job}\n" for n, job in enumerate(jobs)))
        script = f"memgovctl jobserver --quiet --memory 3M -- make -rsf {MAKEFILE}"
    outcome = wrong.run(guest, script, limit)
    assert (outcome.finished, outcome.oom_kills) == (len(jobs), 0), outcome.output


@pytest.mark.parametrize("form, count, mib", [("commands", 2, 58), ("commands", 8, 30), ("steps", 4, 50), ("units", 4, 50)])
def test_jobs_that_grow_in_step_all_finish(shared_guest, form, count, mib):
    assert_all_finish(shared_guest, form, [f"play to {mib << 10} {100 << 10} rest 200ms"] * count)


def test_what_a_job_frees_on_its_way_changes_no_fate(shared_guest):
    assert_all_finish(shared_guest, "units", ["play take 58 rest 500ms give 5 rest 2s", "play rest 1s take 58"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["commands", "units"])
def test_the_kind_of_memory_does_not_matter(shared_guest, form, kind):
    limit = KINDS[kind][1]
    assert_all_finish(shared_guest, form, [taker(kind, limit * 56 // 100)] * 2, f"{limit}M")


@pytest.mark.parametrize("form", ["commands", "units"])
def test_every_kind_of_memory_at_once_finishes(shared_guest, form):
    assert_all_finish(shared_guest, form, [taker(kind, 224) for kind in KINDS], "700M")


def slowed_threads(unit):
    threads = [int(id) for file in unit.path.glob("memgov-paused-*/cgroup.threads") for id in file.read_text().split()]
    return [id for id in threads if os.sched_getscheduler(id) & ~os.SCHED_RESET_ON_FORK == SCHED_DEADLINE]


@pytest.mark.parametrize("ending", ["thawed", "killed", "memgov stops"])
def test_a_job_that_is_paused_inside_a_system_call_is_slowed_only_for_that_pause(shared_guest, ending):
    honest = f"{RUN} --memory 300M -- play say holding rest 1h"
    liar = f"{RUN} --memory 5M -- nice -n 7 chrt --batch 0 play as locked take 200 rest 1h"
    parent = shared_guest.slice("burst", MemoryMax="400M", MemorySwapMax=0)
    shared_guest.service("honest", *honest.split(), slice=parent).wait_for_output("holding")
    unit = shared_guest.service("liar", *liar.split(), slice=parent)
    thread = wait_for(lambda: slowed_threads(unit))[0]
    assert parent.current() < 200 * MIB
    if ending == "killed":
        os.kill(thread, signal.SIGKILL)
        wait_for(lambda: not unit.running())
        return
    if ending == "thawed":
        systemctl("stop", "honest")
    else:
        systemctl("stop", "memgovd")
    wait_for(lambda: parent.current() > 200 * MIB)
    systemctl("start", "memgovd")
    assert (os.sched_getscheduler(thread), os.getpriority(os.PRIO_PROCESS, thread)) == (os.SCHED_BATCH, 7)


@pytest.mark.parametrize("workers", [4, 16])
def test_a_forking_command_costs_no_honest_one_its_life(shared_guest, workers):
    honest = f"{RUN} --memory 62M -- play take 58 say holding rest 1s say honest"
    liar = f"(read line; {RUN} --memory 5M -- play fork {workers} take {48 // workers} rest 200ms & cat; wait)"
    outcome = wrong.run(shared_guest, f"{honest} | {liar}", LIMIT)
    assert "honest" in outcome.output and (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output


@pytest.mark.parametrize("writer", ["fallocate -l 120M {file}", "dd if=/dev/zero of={file} bs=1M count=120"])
def test_a_service_that_is_filling_tmpfs_waits_and_does_not_fail(shared_guest, writer):
    shared_guest.reload(harm.POLICY)
    file = "/dev/shm/test-file"
    parts = [(f"{RUN} --memory 140M -- play say holding receive {harm.CALL} take 130", {})]
    parts.append((f"{writer.format(file=file)} && rm {file}", {}))
    parent, (holder, unit) = harm.make_units(shared_guest, parts, "tmpfs", MemoryMax="220M")
    holder.start().wait_for_output("holding")
    unit.start()
    wait_for(lambda: shared_guest.journal("MEMGOV_EVENT=pause", f"MEMGOV_CGROUP={unit.cgroup}"))
    run("play", "send", harm.CALL)
    assert (holder.wait(), unit.wait(), parent.oom_kills()) == ("success", "success", 0), unit.output()
