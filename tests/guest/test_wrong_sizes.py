"""A wrong size costs time, not work."""

import os
import pty
import re
import subprocess

import pytest

from support import burst, harm, wrong
from support.systemd import UNIT_FILES, systemctl
from support.waiting import wait_for
from support.wrong import RUN

# Both fit alone, and neither can finish once both have grown.
DEADLOCKED = ["play take 110 rest 3s take 110 work 1s"] * 2


def events(guest, word):
    return len(guest.journal(f"MEMGOV_EVENT={word}"))


@pytest.mark.debian(13)
def test_a_job_that_outgrows_its_size_waits_for_the_one_that_kept_to_it(guest):
    guest.start()
    honest = f"{RUN} --memory 390M -- play take 380 say holding rest 4s"
    liar = "(read line; memgovctl run --memory 40M -- play take 280 & cat; wait)"
    outcome = wrong.run(guest, f"{honest} | {liar}")
    assert (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output
    assert "paused" in outcome.output


def top_words(until):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "LINES": "50", "COLUMNS": "160"}
    with subprocess.Popen(["memgovctl", "top"], stdin=theirs, stdout=theirs, env=env), open(ours, "r+b", 0) as screen:
        os.close(theirs)
        seen = b""
        while until.encode() not in seen:
            seen += screen.read(65536)
        screen.write(b"q")
    return " ".join(re.sub(rb"\x1b[^a-zA-Z]*[a-zA-Z]", b" ", seen).decode(errors="replace").split())


def test_a_paused_command_has_one_row_in_top_and_does_not_pass_for_running(guest):
    guest.start("[Group burst]\nMatch=burst.slice\nMaxPause=1h\n")
    parent = guest.slice("burst", MemoryMax="200M", MemorySwapMax=0)
    guest.service("honest", *f"{RUN} --memory 150M -- play say holding rest 1h".split(), slice=parent).wait_for_output("holding")
    guest.service("liar", *f"{RUN} --name liar --memory 5M -- play take 100".split(), slice=parent)
    # It may be paused for a moment on its way, while the other is new.
    wait_for(lambda: any(entry["age_usec"] > 2_000_000 for entry in guest.status()["restraints"]), interval=0.2)
    assert re.search(r" liar +5M .* paused$", guest.ctl("status").stdout, re.M)
    words = top_words(until="claims")
    assert re.search(r"/liar.service paused \d+ liar 5M .* it owns 5M and claims", words), words
    assert words.split("WORK")[1].count("/liar.service") == 1, words


@pytest.mark.debian(13)
def test_a_learned_size_that_has_gone_stale_loses_nothing(guest):
    guest.start()
    job = f"{RUN} --name job -- sh -c 'exec play take $SIZE rest 1s'"
    script = f"export SIZE=15; for n in 1 2 3; do {job}; done; SIZE=170; " + burst.at_once([job] * 7)
    outcome = wrong.run(guest, script)
    assert (outcome.finished, outcome.oom_kills) == (10, 0), outcome.output


@pytest.mark.debian(13)
def test_a_first_build_with_a_few_heavy_steps_finishes(guest, tmp_path):
    guest.start()
    sizes = [15] * 20 + [250] * 4 + [15] * 9
    rules = "".join(f"s{n}:\n\t@play take {size} rest {'1s' if size > 15 else '200ms'}\n" for n, size in enumerate(sizes))
    (tmp_path / "Makefile").write_text(f"all: {' '.join(f's{n}' for n in range(len(sizes)))}\n{rules}")
    guest.reload("[Pool build]\nMax=8\n")
    outcome = wrong.run(guest, f"memgovctl jobserver -- make -C {tmp_path}")
    assert (outcome.finished, outcome.oom_kills) == (33, 0), outcome.output


@pytest.mark.debian(13)
def test_jobs_that_grow_late_all_finish(guest):
    guest.start()
    outcome = wrong.run(guest, burst.at_once(wrong.late_growers("4s", "300ms"), f"{RUN} --retry-oom 3 -- "))
    assert (outcome.finished, outcome.oom_kills) == (9, 0), outcome.output


@pytest.mark.debian(13)
def test_what_a_job_writes_to_tmpfs_is_a_part_of_its_size(guest):
    guest.start()
    job = f"{RUN} -- sh -c 'head -c 100M /dev/zero >/dev/shm/$$ && sleep 1 && rm /dev/shm/$$ && echo done .'"
    outcome = wrong.run(guest, f"{job}; " + burst.at_once([job] * 6), "300M")
    assert (outcome.finished, outcome.oom_kills) == (7, 0), outcome.output


def test_a_repeatable_command_is_requeued_before_the_kernel_acts(guest):
    guest.start()
    outcome = wrong.run(guest, burst.at_once(DEADLOCKED, f"{RUN} --memory 20M --retry-oom 3 -- "), "300M")
    assert (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output
    assert events(guest, "requeue") >= 1


def test_a_requeued_command_runs_again_though_the_daemon_died_before_saying_so(guest):
    guest.start()
    job = f"{RUN} --memory 20M --retry-oom 3 -- play take 110 say holding rest 3s take 110"
    parent, units = harm.make_units(guest, [(job, {})] * 2, MemoryMax="300M")
    guest.start_units(units)
    wait_for(lambda: all("holding" in unit.output() for unit in units))
    names = [unit.name for unit in units]
    systemctl("kill", "--kill-who=main", "--signal=STOP", *names)
    wait_for(lambda: any("done" in unit.output() for unit in units))
    assert events(guest, "requeue") == 1
    guest.kill()
    systemctl("kill", "--kill-who=main", "--signal=CONT", *names)
    assert {unit.wait() for unit in units} == {"success"} and parent.oom_kills() == 0
    assert all("done" in unit.output() for unit in units)


def test_a_service_is_requeued_alone_and_only_if_it_may_be_restarted(guest):
    guest.start(harm.POLICY + "Enforce=requeue\n")
    parent, units = harm.make_units(guest, [(command, {}) for command in DEADLOCKED], MemoryMax="300M")
    dependent = guest.service("dependent", "sh", "-c", "echo started; sleep 600", start=False)
    for unit, settings in ((dependent, f"PartOf={units[0]}"), (units[1], "RefuseManualStop=yes")):
        with (UNIT_FILES / unit.name).open("a") as file:
            file.write(f"[Unit]\n{settings}\n")
    guest.start_units([dependent, *units])
    wait_for(lambda: all("done" in unit.output() for unit in units))
    assert dependent.output() == "started\n"
    assert parent.oom_kills() == 0 and events(guest, "requeue") >= 1


@pytest.mark.parametrize("device", [pytest.param("disk", marks=pytest.mark.debian(13)), pytest.param("zram", marks=pytest.mark.debian(12))])
def test_a_command_that_cannot_be_repeated_is_parked(guest, device):
    with wrong.slow_swap(600) if device == "disk" else wrong.zram(600):
        guest.start(**wrong.SLOW_DISK)
        script = burst.at_once(DEADLOCKED, f"{RUN} --memory 20M -- ")
        outcome = wrong.run(guest, script, "300M", MemorySwapMax="infinity", **wrong.SLOW_DISK)
    assert (outcome.finished, outcome.oom_kills) == (2, 0), outcome.output
    assert events(guest, "park") >= 1 and not any("swap" in text for text in guest.status()["degraded"])


def test_a_reservation_binds_services_that_never_asked(guest):
    guest.start(harm.POLICY)
    holder = (f"{RUN} --memory 155M -- play take 5 say holding rest 4s take 145", {})
    parent, units = harm.make_units(guest, [holder] + [("play take 65 rest 3s", {})] * 4, MemoryMax="300M")
    units[0].start().wait_for_output("holding")
    guest.start_units(units[1:])
    assert {unit.wait() for unit in units} == {"success"} and parent.oom_kills() == 0
    assert not guest.journal(f"MEMGOV_CGROUP={units[0].cgroup}", "MEMGOV_EVENT=pause")
