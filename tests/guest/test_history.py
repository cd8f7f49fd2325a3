"""The morning after: rows that agree with what ran, and kills that are told once."""

import json
import os
import re
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.history import DAY, history, insert, now, report
from support.processes import state, stopped
from support.roots import make_root
from support.systemd import MIB, UNIT_FILES, run, systemctl
from support.waiting import wait_for

PODMAN = ["podman", "--storage-driver=vfs", "--events-backend=none"]


def rows(guest, name, count=1):
    """Exactly this many, once they are there."""
    found = wait_for(lambda: len(found := history(guest, name)) >= count and found, f"{name}'s rows", 60, 0.3)
    assert len(found) == count, found
    return found


def is_about(size, mib):
    return 0.9 * mib * MIB <= size <= (mib + 12) * MIB


def run_containers(guest, root):
    options = ["--rm", "--oom-score-adj=0", "--network=none", "--log-driver=none", "-v", "/run/memgov/public:/run/memgov/public:ro"]
    script = "hog --hold 1s 50 >/dev/null; memgovctl run --name inside -- true; memgovctl history --json"
    script += "; for view in status 'why 1' report sizes; do memgovctl $view --json; done"
    seen = run(*PODMAN, "run", *options, "--name=resize", "--memory=200M", "--rootfs", root, "sh", "-c", script)
    assert [row["name"] for row in json.loads(seen.stdout.splitlines()[0])["jobs"]] == ["inside"]
    assert len(seen.stdout.splitlines()) == 5 and not re.search("night|convert|system.slice", seen.stdout)
    run(*PODMAN, "run", *options, "--name=greedy", "--memory=50M", "--memory-swap=50M", "--rootfs", root, "hog", "--leak",
        check=False)  # fmt: skip

    (resize,), (greedy,), (inside,) = rows(guest, "resize"), rows(guest, "greedy"), rows(guest, "inside")
    assert (resize["kind"], resize["result"]) == ("container", "success")
    assert is_about(resize["peak_bytes"], 50) and resize["limit_bytes"] == 200 * MIB
    assert greedy["result"] == "oom-killed" and (inside["unit"], inside["uid"]) == ("resize", None)
    (kill,) = report(guest, "greedy")["kills"]
    assert (kill["name"], kill["limit_cgroup"], kill["limit_bytes"]) == ("greedy", greedy["cgroup"], 50 * MIB)


@pytest.mark.debian(13)
def test_every_row_of_a_night_agrees_with_what_ran(guest, tmp_path):
    guest.start()
    night = guest.slice("night", MemoryMax="400M", MemorySwapMax=0)
    web = guest.service("web", "sh", "-c", "hog --hold 2s 70; exec sleep 600", slice=night)
    web.wait_for_output("done 70")

    nightly = guest.service("import", "hog", "--hold", "1s", 40, slice=night, start=False, MemoryMax="400M")
    for count in (1, 2):
        run("systemd-run", "--unit=import", "--on-active=100ms", "--timer-property=AccuracySec=1ms")
        wait_for(lambda: nightly.output().count("done 40") == count and nightly.wait(), interval=0.2)
        systemctl("stop", "import.timer", check=False)
    run("systemd-run", "--unit=broken", "--slice=night", "--wait", "--collect", "sh", "-c", "sleep 0.3; exit 3", check=False)
    guest.service("leaky", "hog", "--leak", slice=night, MemoryMax="60M").wait()
    rows(guest, "leaky")
    guest.kill()

    convert = "memgovctl run --name convert --memory 250M -- hog --hold 1s 100"
    guest.service("batch", "sh", "-c", f"{convert} & {convert} & wait", slice=night).wait()
    run_containers(guest, make_root(tmp_path / "root", "memgovctl", "hog"))
    web.stop()

    for name, count, result, mib in (
        ("web", 1, "success", 70), ("import", 2, "success", 40), ("leaky", 1, "oom-killed", 58),
        ("convert", 2, "success", 100), ("batch", 1, "success", 100),
    ):  # fmt: skip
        for row in rows(guest, name, count):
            assert row["result"] == result and is_about(row["peak_bytes"], mib), row
    assert rows(guest, "broken")[0]["result"] == "failed"
    everything = history(guest, "night.slice")
    assert len(everything) == 8 and min(everything, key=lambda row: row["started_usec"])["name"] == "web"
    first, second = rows(guest, "convert", 2)
    assert first["waited_usec"] < 1_000_000 < second["waited_usec"] and second["reserved_bytes"] == 250 * MIB

    jobs = {job["name"]: job for job in report(guest, "night.slice")["jobs"]}
    assert jobs["import"]["findings"] == ["limit-too-high"] and jobs["leaky"]["findings"] == ["oom-killed", "near-limit"]
    assert rows(guest, "leaky")[0]["by"] == "kernel" and "by the kernel" in guest.ctl("health", check=False).stdout
    assert re.search(r"result oom-killed.*\(hog\), at the limit: 60M of its own", guest.ctl("why", "leaky").stdout, re.S)
    assert guest.ctl("events", "--since=-1h", "night.slice").stdout.count("oom-kill") == 1


@pytest.mark.debian(12)
def test_a_unit_that_was_admitted_or_paused_has_one_row_that_says_so(guest):
    guest.start("[Group a]\nMatch=jobs.slice/admitted*\nAdmit=yes\nSize=200M\n[Group p]\nMatch=jobs.slice/paused*\nEnforce=pause\n")
    jobs = guest.slice("jobs", MemoryMax="300M", MemorySwapMax=0)
    for name in ("admitted", "paused"):
        command = ["hog", "--rate", 100, "--hold", "1s", 170]
        units = [guest.service(f"{name}@{n}", *command, slice=jobs, start=False) for n in range(2)]
        guest.start_units(units)
        assert [unit.wait() for unit in units] == ["success"] * 2
    admitted, paused = rows(guest, "admitted@", 2), rows(guest, "paused@", 2)[1]
    assert admitted[1]["waited_usec"] > 1_000_000 and [row["reserved_bytes"] for row in admitted] == [200 * MIB] * 2
    assert paused["paused_usec"] > 1_000_000 and paused["started_usec"] < paused["pauses"][0]["from_usec"] < paused["ended_usec"]
    assert abs(sum(pause["until_usec"] - pause["from_usec"] for pause in paused["pauses"]) - paused["paused_usec"]) < 100_000
    assert report(guest, "jobs.slice")["limits"][0]["estimated_overruns"] == 2


@pytest.mark.parametrize("bpf", [True, False], ids=["bpf", "counters"])
@pytest.mark.debian(12, 13)
def test_each_kill_is_told_once_with_its_victim_and_its_limit(guest, bpf):
    guest.start("[Governor]\nGuard=no\n", arguments=[] if bpf else ["--no-bpf"])
    shared = guest.slice("shared", MemoryMax="160M", MemorySwapMax=0)
    guest.service("neighbour", "hog", "--hold", "forever", 50, slice=shared).wait_for_output("holding")
    guest.service("small", "hog", "--leak", slice=shared, MemoryMax="60M").wait()
    command = ["memgovctl", "run", "--no-pause", "--name=ingest", "--memory=10M", "hog", "--leak"]
    guest.service("large", *command, slice=shared, OOMPolicy="continue").wait()

    assert [rows(guest, name)[0]["result"] for name in ("small", "large", "ingest")] == ["oom-killed"] * 3
    small, large = (entry["MESSAGE"] for entry in guest.journal("MEMGOV_EVENT=oom-kill"))
    victim = r"process \d+ \(hog\)" if bpf else "a process"
    assert re.search(f"{victim} in small.service at its own limit of 60M", small)
    assert re.search(f"{victim} of the job ingest in large.service at the 160M limit of /shared.slice", large)
    assert "neighbour.service (5" in large
    assert 'memgov_actions_total{action="oom-kill"} 2\n' in guest.ctl("metrics").stdout
    assert [kill["name"] for kill in report(guest)["kills"]] == ["large.service", "small.service"]


@pytest.mark.debian(12)
def test_what_memgov_ends_is_explained_and_replayed(guest, tmp_path):
    guest.start("[Group shared]\nMatch=shared.slice\nGuard=yes\n")
    shared = guest.slice("shared", MemoryMax="200M", MemorySwapMax=0)
    guest.service("server", "hog", "--hold", "forever", 120, slice=shared).wait_for_output("holding")
    recorder = guest.service("recorder", "memgovctl", "record", tmp_path / "recording")
    recorder.wait_for_output("recording to")
    guest.service("runaway", "hog", "--leak", "--rate=40", slice=shared).wait()

    (row,), (kill,) = rows(guest, "runaway"), report(guest)["kills"]
    assert (row["result"], row["by"], kill["by"]) == ("oom-killed", "memgov", "memgov")
    for subject in (str(kill["pid"]), "runaway"):
        why = guest.ctl("why", subject).stdout
        print(why)
        assert re.search(r"by memgov .*\(hog\).* 200M of /shared.slice.*growing by.*server.* was spared", why, re.S)
    assert "by memgov" in guest.ctl("health", check=False).stdout
    (job,) = report(guest, "shared.slice")["jobs"]
    assert "runaway" in job["findings"] and job["advised_bytes"] is None
    recorder.stop()
    print(guest.ctl("report").stdout, guest.ctl("replay", tmp_path / "recording").stdout)
    assert re.search(r"runaway.service +after \S+ +after", guest.ctl("replay", tmp_path / "recording").stdout)


@pytest.mark.debian(12)
def test_a_kill_names_its_unit_though_that_has_gone_before_the_daemon_looks(guest):
    guest.start()
    doomed = guest.service("doomed", "sh", "-c", "echo ready; kill -STOP $$; exec hog --leak", MemoryMax="60M", MemorySwapMax=0)
    doomed.wait_for_output("ready")
    (pid,) = doomed.pids()
    wait_for(lambda: state(pid) == "T")
    guest.ctl("status", "doomed")
    with stopped(guest.pid()):
        os.kill(pid, signal.SIGCONT)
        wait_for(lambda: not doomed.path.exists())
        unseen = guest.service("unseen", "hog", "--leak", MemoryMax="60M", MemorySwapMax=0)
        wait_for(lambda: not unseen.path.exists())

    assert rows(guest, "doomed")[0]["result"] == "oom-killed"
    kills = wait_for(lambda: len(kills := report(guest)["kills"]) == 2 and kills)
    assert [(kill["name"], kill["limit_bytes"]) for kill in kills] == [("system.slice", 0), ("doomed.service", 60 * MIB)]
    wait_for(lambda: guest.ctl("events", "--since=-1h").stdout.count("a cgroup that has since gone") == 1)


@pytest.mark.debian(12)
def test_a_command_keeps_its_result_and_its_unit_though_both_end_before_the_daemon_looks(guest):
    guest.start()
    unit = guest.service("brief", "memgovctl", "run", "--name=quick", "sh", "-c", "echo ready; until [ -e /run/go ]; do sleep 0.1; done; rm /run/go")
    unit.wait_for_output("ready")
    with stopped(guest.pid()):
        Path("/run/go").touch()
        wait_for(lambda: not unit.path.exists())
    (row,) = rows(guest, "quick")
    assert (row["result"], row["unit"], row["cgroup"]) == ("success", "brief", unit.cgroup)


@pytest.mark.debian(12)
def test_only_a_unit_that_succeeds_teaches_its_size_even_with_no_history(guest):
    def runs():
        return {size["name"]: size["runs"] for size in json.loads(guest.ctl("sizes", "--json").stdout)["sizes"]}

    guest.start("[Group jobs]\nMatch=jobs.slice\nEnforce=pause\n", arguments=["--history-size=0"])
    jobs = guest.slice("jobs", MemoryMax="300M")
    for name, status in ("bad", 3), ("good", 0):
        guest.service(name, "sh", "-c", f"hog --hold 1s 30; exit {status}", slice=jobs).wait()
    assert wait_for(runs, interval=0.3) == {"good.service": 1}


@pytest.mark.debian(12)
def test_real_programs_run_again_under_the_drop_ins_that_they_were_advised(guest):
    classes = f"{os.environ['MEMGOV_BUILD']}/tests/programs"
    programs = {
        "jvm": ["java", "-Xint", "-cp", classes, "Keep", 80],
        "python": ["python3", "-c", "import time; table = {n: str(n) for n in range(200000)}; time.sleep(0.3)"],
        "sort": ["sh", "-c", "seq 300000 | sort -r | (sleep 0.5; cksum)"],
    }
    guest.start()
    units = [guest.service(name, *command, start=False, MemorySwapMax=0) for name, command in programs.items()]
    assert [unit.start().wait() for unit in units] == ["success"] * 3
    for name, unit in zip(programs, units):
        rows(guest, name)
        drop_in = guest.ctl("report", "--format=systemd", name).stdout
        print(drop_in)
        assert "MemoryMax=" in drop_in and ("-Xmx" in drop_in) == (name == "jvm")
        with open(UNIT_FILES / unit.name, "a") as file:
            file.write(drop_in)
    systemctl("daemon-reload")
    assert [unit.start().wait() for unit in units] == ["success"] * 3
    assert all(rows(guest, name, 2)[1]["limit_bytes"] for name in programs)


@pytest.mark.debian(12)
def test_a_service_gets_a_row_each_day_and_each_restart(guest):
    guest.start()
    web = guest.service("web", "hog", "--hold", "forever", 30)
    web.wait_for_output("holding")
    flaky = guest.service("flaky", "sh", "-c", "sleep 0.5; mkdir /run/flaky || exec rmdir /run/flaky; exit 1", Restart="on-failure")
    assert [row["result"] for row in rows(guest, "flaky", 2)] == ["failed", "success"] and flaky.wait() == "success"
    guest.stop()
    with closing(sqlite3.connect("/var/lib/memgov/history.db")) as db, db:
        db.execute("UPDATE running SET ran_usec = ran_usec + ?", [DAY])
    (day,) = rows(guest.start(), "web")
    assert day["ongoing"] and is_about(day["peak_bytes"], 30) and day["ended_usec"] - day["started_usec"] > DAY
    web.stop()
    last = rows(guest, "web", 2)[1]
    assert (last["ongoing"], last["result"]) == (False, "success") and abs(last["started_usec"] - day["ended_usec"]) < 1000


@pytest.mark.debian(12)
def test_a_user_sees_their_slice_and_no_other(guest):
    def ask(*arguments):
        return guest.ctl(*arguments, user=61234, group=61234, extra_groups=[], cwd="/", check=False)

    guest.start()
    for uid, name in ((61234, "mine"), (61235, "secret")):
        home = guest.slice(f"user-{uid}", MemoryMax="200M")
        guest.service(f"{name}-past", "memgovctl", "run", "--name", f"{name}-job", "hog", 20, slice=home).wait()
        guest.service(f"{name}-now", "memgovctl", "run", "sleep", 600, slice=home)
    wait_for(lambda: guest.pool("job") == (2, 0) and history(guest, "secret-past"))
    for view in ("status", "why", "history", "report", "sizes"):
        text = ask(view, "--json").stdout
        assert "user-61234" in text and not re.search("secret|user-61235", text), text
    for uid in (61234, 61235):
        where = {"cgroup": f"/user.slice/user-{uid}.slice/x.service", "name": "x.service", "limit_cgroup": "/"}
        insert(Path("/var/lib/memgov"), "kills", time=now(), uid=uid, pid=uid << 8, process="x", spared="secret", **where)
    mine, other = ask("why", "--json", str(61234 << 8)), ask("why", str(61235 << 8))
    assert "user-61234" in mine.stdout and "secret" not in mine.stdout and "there is no process" in other.stderr
    assert ask("status", "mine-now").returncode == 0 and "of yours" in ask("status", "secret-now").stderr
    assert ask("sizes", "forget", "mine-job").returncode == 0 and ask("sizes", "forget", "secret-job").returncode == 1


@pytest.mark.debian(12)
def test_a_full_disk_costs_history_and_no_grant(guest):
    state = Path("/var/lib/memgov")
    state.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1M", "tmpfs", state)
    try:
        guest.start()
        run("dd", "if=/dev/zero", f"of={state}/filler", check=False)
        guest.ctl("run", "--name=during", "true")
        wait_for(lambda: "No space left" in guest.ctl("health", check=False).stdout, interval=0.3)
        os.unlink(state / "filler")
        guest.ctl("run", "--name=after", "true")
        assert rows(guest, "after") and history(guest, "during") == []
        assert "History" not in guest.ctl("health", check=False).stdout
    finally:
        guest.stop()
        run("umount", state)
