"""What the history keeps, how it is asked for, and what it survives."""

import json
import os
import re
import resource
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from support.daemon import PROGRAMS, ROOT
from support.history import DAY, HOUR, MIB, SECOND, add_runs, fill, finish, history, insert, now, report
from support.processes import stopped
from support.varlink import refusal
from support.waiting import wait_for

ALLOCATE = "import sys, time; data = b'x' * (60 << 20); time.sleep(0.3); sys.exit(int(sys.argv[1]))"


def names(daemon, *arguments, **options):
    """Leaves out the units of the machine that runs the tests."""
    rows = history(daemon, *arguments, **options)
    return [row["name"] for row in rows if row["kind"] == "command" or row["cgroup"].startswith("/batch.slice")]


def health(daemon):
    result = daemon.ctl("health", check=False)
    return result.returncode, result.stdout


def test_a_command_has_its_peak_its_reservation_its_wait_and_its_result(daemon):
    holder = daemon.start("[Pool job]\nMax=1\n").hold(pool="job")
    before = now()
    waiter = daemon.spawn_ctl("run", "--name=good", "--memory=200M", "--", sys.executable, "-c", ALLOCATE, "0")
    wait_for(lambda: any(p["age_usec"] > 300_000 for p in daemon.status()["permits"] if not p["granted"]))
    holder.connection.call("Release", permit=holder.grant["permit"])
    assert waiter.wait(60) == 0
    daemon.ctl("run", "--name=bad", "--", sys.executable, "-c", ALLOCATE, "3", check=False)

    (good,), (bad,) = history(daemon, "good"), history(daemon, "bad")
    assert (good["result"], bad["result"]) == ("success", "failed")
    assert good["reserved_bytes"] == good["stated_bytes"] == 200 * MIB and 60 * MIB < good["peak_bytes"] < 120 * MIB
    assert good["waited_usec"] > 300_000 and good["paused_usec"] == 0 and good["uid"] == os.getuid()
    assert before + good["waited_usec"] < good["started_usec"] < good["ended_usec"] - 300_000 < now()
    assert re.search(r"good +command +success +\d+(\.\d)?M +200M", daemon.ctl("history").stdout)


def test_a_result_counts_though_its_sender_has_gone_before_the_daemon_reads_it(daemon):
    workload = daemon.start().public()
    permit = workload.call("Acquire", name="quick", pool="job", kind="command")["permit"]
    with stopped(daemon.process.pid):
        workload.send("ReportUse", permit=permit, bytes=MIB)
        workload.send("Release", oneway=True, permit=permit, peak_bytes=MIB, result="success")
        workload.close()
    assert wait_for(lambda: history(daemon, "quick"))[0]["result"] == "success"


def test_one_that_gives_up_waiting_is_listed_and_is_no_run(daemon):
    daemon.start("[Pool job]\nMax=1\n").hold(pool="job")
    daemon.ctl("run", "--name=late", "--max-wait=300ms", "true", check=False)
    (row,) = wait_for(lambda: history(daemon, "late"))
    assert (row["count"], row["result"]) == (0, "failed") and "gave up" in daemon.ctl("history").stdout
    assert report(daemon, "late")["jobs"] == [] and report(daemon, "late")["groups"][0]["held"] == 1


def test_a_programs_permits_are_summed(daemon):
    workload = daemon.start().public()
    for _ in range(50):
        workload.call("Release", permit=workload.call("Acquire", name="batch", bytes=MIB)["permit"])
    assert [(row["kind"], row["count"]) for row in history(daemon, "batch")] == [("permit", 50)]


def test_a_build_is_one_row(daemon, tmp_path):
    (tmp_path / "Makefile").write_text(f"all: a b c d\na b c d:\n\t@{PROGRAMS}/hog --hold 1s 30\nbad:\n\t@false\n")
    daemon.start("[Pool build]\nMax=2\n").ctl("jobserver", "--memory=60M", "--", "make", cwd=tmp_path)
    daemon.ctl("jobserver", "--name=broken", "--", "make", "bad", cwd=tmp_path, check=False)
    built, broken = (row for row in history(daemon) if row["kind"] == "build")
    assert (built["name"], built["result"], built["count"]) == ("make", "success", 4)
    assert 60 * MIB <= built["peak_bytes"] < 120 * MIB and built["reserved_bytes"] >= 120 * MIB
    assert (broken["name"], broken["result"]) == ("broken", "failed")


def test_a_command_that_spans_a_restart_is_one_whole_row(daemon):
    holder = daemon.start("[Pool job]\nMax=1\n").hold(pool="job")
    command = daemon.spawn_ctl("run", "--name=long", "--memory=50M", "--", "cat")
    wait_for(lambda: any(p["age_usec"] > 300_000 for p in daemon.status()["permits"] if not p["granted"]))
    holder.connection.call("Release", permit=holder.grant["permit"])
    daemon.wait_for_pool("job", 1, 0)
    command.stdin.write("started\n")
    command.stdin.flush()
    assert command.stdout.readline() == "started\n"
    restarted = now()
    daemon.restart()
    command.communicate(timeout=60)
    (row,) = wait_for(lambda: history(daemon, "long"))
    assert (row["kind"], row["result"], row["reserved_bytes"], row["uid"]) == ("command", "success", 50 * MIB, os.getuid())
    assert row["waited_usec"] > 300_000 and row["started_usec"] < restarted


def test_rows_are_chosen_by_name_cgroup_and_count_across_pages(daemon):
    fill(daemon.start().state, 4500, ["import", "index", "a[1]"])
    finish(daemon.public(), "import", MIB)
    rows = history(daemon, "batch.slice")
    assert len({row["ended_usec"] for row in rows}) == 4500 and rows == sorted(rows, key=lambda r: r["ended_usec"])
    for subject, count in {
        "import": 1501, "i*": 3001, "a[1]": 1500, "index.service": 1500, "/batch.slice/": 4500, "/batch": 0,
        "/sys/fs/cgroup/batch.slice/index.service": 1500, "batch.slice/index.service": 1500, "%": 0, "' OR 1 --": 0,
    }.items():  # fmt: skip
        assert len(names(daemon, subject)) == count, subject
    assert history(daemon, "--lines=2", "batch.slice") == rows[-2:]
    assert "These are the latest 2" in daemon.ctl("history", "--lines=2").stdout
    assert refusal(daemon.admin(), "io.memgov.Monitor.ListRuns", count=2001) == "InvalidParameter"


def test_times_are_written_as_for_journalctl(daemon):
    env = dict(daemon.start().env, TZ="CET-1")
    midnight = (now() + HOUR) // DAY * DAY - HOUR
    fill(daemon.state, 40 * 24, ["hourly"], span=40 * DAY, until=midnight + HOUR // 2)
    ends = [row["ended_usec"] for row in history(daemon, "hourly")]
    then = midnight - 3 * DAY
    date, short, weekday = (time.strftime(f, time.gmtime((then + HOUR) // SECOND)) for f in ("%F", "%y-%m-%d", "%a"))
    absolute = {
        date: then, short: then, f" {date} 05:40\r\n": then + 6 * HOUR, f"{weekday} {date} 05:29:59.5": then + 5 * HOUR,
        f"{date}T05:00:00Z": then + 6 * HOUR, f"{date} 05:00 utc": then + 6 * HOUR, f"{date} 05:00 CET": then + 5 * HOUR,
        f"{date}T05:00+03:00": then + 3 * HOUR, "Yesterday": midnight - DAY, "today": midnight, "00:10": midnight,
        "tomorrow": midnight + DAY, f"@{then // SECOND}": then,
    }  # fmt: skip
    for text, since in absolute.items():
        assert len(history(daemon, "--since", text, "hourly", env=env)) == sum(end >= since for end in ends), text
    for text, ago in {"-50h": 50 * HOUR, "2 days ago": 2 * DAY, "-1w 1d": 8 * DAY, "-1M": 2629800 * SECOND}.items():
        assert abs(len(history(daemon, "--until", text, "hourly")) - sum(end <= now() - ago for end in ends)) <= 1
    for text in ("", "soon", "2026-02-30", "25:00", "12", f"{date} 05:00 Nowhere", "9" * 200):
        result = daemon.ctl("history", "--since", text, check=False)
        assert result.returncode == 2 and "is not a time" in result.stderr, text
    assert "must be before" in daemon.ctl("history", "--since=now", "--until=-1h", check=False).stderr


BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


def test_a_time_in_the_hour_that_happens_twice(daemon):
    def found(option, text, zone=BERLIN):
        return len(history(daemon, option, text, "marker", env=dict(daemon.env, TZ=zone)))

    add_runs(daemon.start().state, "marker", [1])
    with closing(sqlite3.connect(daemon.state / "history.db")) as db, db:
        db.execute("UPDATE runs SET time = ? WHERE peak_bytes = ?", (1761439800 * SECOND, MIB))  # 02:50 CEST
    assert [found("--since", f"2025-10-26 02:30{zone}") for zone in (" CEST", " cest", " CET", "", " +0200")] == [1, 1, 0, 1, 1]
    assert [found("--until", f"2025-10-26 02:30{zone}") for zone in (" CEST", " CET", "")] == [0, 1, 1]
    assert [found("--since", f"2025-10-26 {text}", "UTC0") for text in ("02:30 CET", "02:30 Europe/Berlin")] == [0, 1]


def test_times_are_read_as_journalctl_prints_them(daemon):
    fill(daemon.start().state, 400, ["daily"], span=400 * DAY)
    for days in (1, 200, 350):
        then = now() - days * DAY - HOUR
        for form in ("%b %d %T", "%b %e %T.000001", "%a %F %T UTC", "%FT%T+0000", f"{then // SECOND}.000001"):
            text = time.strftime(form, time.gmtime(then // SECOND))
            assert len(history(daemon, "--since", text, "daily", env=dict(daemon.env, TZ="UTC0"))) == days + 1, text


def test_the_history_outlives_a_stop_and_a_crash(daemon):
    finish(daemon.start().public(), "first", MIB)
    daemon.stop()
    finish(daemon.start().public(), "second", MIB)
    assert names(daemon) == ["first", "second"]
    assert names(daemon.restart()) == ["first", "second"] and health(daemon)[0] == 0
    assert {path.stat().st_mode & 0o777 for path in daemon.state.glob("history.db*")} == {0o600}


def test_a_file_of_the_first_version_opens_whole(daemon):
    daemon.state.mkdir()
    with closing(sqlite3.connect(daemon.state / "history.db")) as db:
        db.executescript((ROOT / "tests/compat/history-1.sql").read_text())
    daemon.arguments = ["--history-age=1000y"]
    (row,) = history(daemon.start(), "import")
    assert (row["peak_bytes"], row["result"], row["cgroup"]) == (60 * MIB, "oom-killed", "/batch.slice/import.service")
    (kill,) = report(daemon, "import")["kills"]
    assert (row["by"], kill["by"], kill["process"], kill["processes"]) == ("kernel", "kernel", "python3", 1)
    assert "python3" in daemon.ctl("why", "import").stdout
    assert "oom-kill" in daemon.ctl("events", "--since=@0", "import").stdout
    finish(daemon.public(), "new", MIB)
    assert history(daemon, "new")[0]["by"] is None and history(daemon.restart(), "import") == [row]
    assert [row["result"] for row in history(daemon, "left-running")] == ["unknown"]


def test_it_is_bounded_by_age_and_by_size(daemon):
    fill(daemon.start().state, 100, ["old"], until=now() - 3 * DAY)
    fill(daemon.state, 30000, ["new"])
    daemon.stop()
    daemon.arguments = ["--history-age=2d"]
    assert set(names(daemon.start())) == {"new"} and names(daemon, "old") == []
    newest = history(daemon, "--lines=1", "new")
    daemon.stop()
    daemon.arguments = ["--history-size=512K"]
    assert 1000 < len(names(daemon.start())) < 9000 and history(daemon, "--lines=1", "new") == newest
    daemon.stop()
    assert sum(path.stat().st_size for path in daemon.state.glob("history.db*")) <= 512 << 10
    daemon.arguments = ["--history-size=0"]
    assert "keeps no history" in daemon.start().ctl("history", check=False).stderr and health(daemon)[0] == 0


@pytest.mark.parametrize("offset", [0, 100_000], ids=["header", "rows"])
def test_a_damaged_file_is_kept_aside_and_health_says_so(daemon, offset):
    fill(daemon.start().state, 5000, ["lost"])
    daemon.stop()
    with open(daemon.state / "history.db", "r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 50_000)
    assert report(daemon.start(), "lost")["jobs"] == []
    finish(daemon.public(), "fresh", MIB)
    aside = daemon.state / "history.db.damaged"
    assert names(daemon) == ["fresh"] and b"\xff" * 50_000 in aside.read_bytes()
    assert health(daemon)[0] == 1 and str(aside) in health(daemon)[1]
    aside.unlink()
    wait_for(lambda: health(daemon)[0] == 0, interval=0.2)


def test_no_damaged_file_is_ever_overwritten(daemon):
    daemon.state.mkdir()
    for number in range(3):
        (daemon.state / "history.db").write_text(f"{number} is no database" * 100)
        daemon.start().stop()
    assert sorted(path.read_text()[0] for path in daemon.state.glob("history.db.damaged*")) == ["0", "1", "2"]
    (daemon.state / "history.db.damaged").unlink()
    assert "was damaged" in health(daemon.start())[1]


def test_a_statement_that_is_refused_is_no_damage(daemon):
    finish(daemon.start().public(), "kept", MIB)
    daemon.stop()
    with closing(sqlite3.connect(daemon.state / "history.db")) as db:
        db.execute("ALTER TABLE running RENAME TO elsewhere")
    finish(daemon.start().public(), "dropped", MIB)
    assert names(daemon) == ["kept"] and "SQLite refuses" in health(daemon)[1]
    assert not list(daemon.state.glob("*.damaged*"))


def test_a_later_releases_file_is_left_alone(daemon):
    daemon.state.mkdir()
    with closing(sqlite3.connect(daemon.state / "history.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = (daemon.state / "history.db").read_bytes()
    finish(daemon.start().public(), "job", MIB)
    assert "a later release" in daemon.ctl("history", check=False).stderr and "a later release" in health(daemon)[1]
    assert (daemon.state / "history.db").read_bytes() == before


def test_a_disk_that_takes_no_more_costs_rows_and_no_grant(daemon):
    workload = daemon.start().public()
    finish(workload, "before", MIB)
    assert names(daemon) == ["before"]
    unlimited = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (16384, unlimited[1]))
    finish(workload, "during", MIB)
    assert names(daemon) == ["before"] and "History is not being kept" in health(daemon)[1]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
    finish(workload, "after", MIB)
    assert names(daemon) == ["before", "after"] and health(daemon)[0] == 0


def test_grants_go_on_while_the_file_is_locked(daemon):
    workload = daemon.start().public()
    with closing(sqlite3.connect(daemon.state / "history.db", timeout=60)) as db:
        db.execute("BEGIN EXCLUSIVE")
        for _ in range(100):
            finish(workload, "job", MIB)
        wait_for(lambda: "History is not being kept" in health(daemon)[1], interval=0.2)


def test_a_reader_that_leaves_before_its_answer_does_no_harm(daemon):
    fill(daemon.start().state, 20000, ["job"])
    with stopped(daemon.process.pid):
        for _ in range(5):
            with daemon.admin() as reader:
                reader.send("io.memgov.Monitor.GetReport")
    assert report(daemon, "job")["runs"] == 20000


def test_past_events_outlive_a_restart(daemon):
    daemon.start().close_gate().close()
    middle = now()
    daemon.ctl("bypass", "on")

    def kinds(*options):
        return [json.loads(line)["kind"] for line in daemon.ctl("events", "--json", *options).stdout.splitlines()]

    assert "closed" in kinds("--since=-1h")
    daemon.restart()
    later = kinds(f"--since=@{middle / SECOND:.6f}")
    assert "bypass" in later and "closed" not in later and kinds("--until=-1h") == []
    assert re.search(r"^[-\d]+ [:\d]+ closed .* 99G of 100G", daemon.ctl("events", "--since=-1h").stdout, re.M)


def test_why_tells_the_last_run_of_what_has_ended(daemon):
    finish(daemon.start().public(), "import", 10 * MIB)
    finish(daemon.public(), "import", 70 * MIB, "failed", bytes=100 * MIB)
    text = daemon.ctl("why", "import").stdout
    assert "with the result failed" in text and "peak was 70M" in text and "reserved 100M" in text
    assert json.loads(daemon.ctl("why", "--json", "import").stdout)["last_run"]["peak_bytes"] == 70 * MIB
    assert "there is no cgroup" in daemon.ctl("why", "never", check=False).stderr


def test_a_kill_is_explained_by_why_health_and_the_report(daemon):
    unused = 1 << 23  # above any process's number
    where = {"cgroup": "/batch.slice/cron.service", "name": "cron.service", "limit_cgroup": "/", "limit_bytes": 716 * MIB}
    victim = {"process": "grow", "pid": unused, "pids": json.dumps([unused, unused + 1]), "bytes": 300 * MIB}
    insert(daemon.start().state, "kills", time=now() - 2 * HOUR, holders="[]", **where)
    assert health(daemon)[0] == 0 and "by the kernel" in daemon.ctl("health", "--kills-within=3h", check=False).stdout
    insert(daemon.state, "kills", time=now(), by_memgov=1, growth_rate=80 * MIB, spared="db", holders="[]", **where, **victim)

    for subject in (str(unused), str(unused + 1), "cron", "cron.service"):
        text = daemon.ctl("why", subject).stdout
        assert re.search(r"by memgov .* \(grow\) and 1 more, .*716M of the host.*300M.*80M a second.*db held more", text, re.S)
    assert "there is no process" in daemon.ctl("why", str(unused + 2), check=False).stderr
    assert [kill["by"] for kill in json.loads(daemon.ctl("why", "--json").stdout)["kills"]] == ["memgov", "kernel"]
    assert health(daemon)[0] == 1 and "1 OOM kill in the last 1h, by memgov" in health(daemon)[1]
    assert re.search(r"memgov +cron.service.* 300M +80M/s +716M of the host +db\n", daemon.ctl("report").stdout)
    assert "<td>memgov<td>cron.service" in daemon.ctl("report", "--html=-").stdout
    insert(daemon.state, "kills", time=now(), process="dying", pid=os.getpid(), **where)
    assert "(dying)" in daemon.ctl("why", str(os.getpid())).stdout


def test_sizes_are_listed_and_forgotten(daemon):
    def sizes():
        return {size["name"]: size["peak_bytes"] for size in json.loads(daemon.ctl("sizes", "--json").stdout)["sizes"]}

    assert "No size" in daemon.start().ctl("sizes").stdout
    finish(daemon.public(), "small", 10 * MIB, learn=True)
    finish(daemon.public(), "large", 90 * MIB, learn=True)
    assert sizes() == {"small": 10 * MIB, "large": 90 * MIB} and re.search("large +90M +90M +1", daemon.ctl("sizes").stdout)
    assert daemon.ctl("sizes", "forget", "large", "/other.slice", check=False).returncode == 1
    assert daemon.ctl("sizes", "forget", check=False).returncode == 2
    daemon.ctl("sizes", "forget", "large")
    daemon.stop()
    daemon.start()
    assert sizes() == {"small": 10 * MIB} and names(daemon) == ["small", "large"]
