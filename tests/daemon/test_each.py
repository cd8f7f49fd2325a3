"""memgovctl each."""

import json
import os
import pty
import signal
import subprocess
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from support.daemon import CTL, PROGRAMS, ROOT
from support.processes import is_running
from support.waiting import wait_for

SHOW = ["sh", "-c", 'printf "[%s]" "$@"', "-"]


def each(daemon, text, *arguments):
    return daemon.ctl("each", *arguments, input=text, check=False, text=False)


@pytest.mark.parametrize(
    "text, arguments, shown",
    [
        (b"a\nb c\n", SHOW, b"[a][b c]"),
        (b"\xef\xbb\xbfa\r\n\r\n\nlast", SHOW, b"[a][last]"),
        (b"a\rb\r \t\r\xef\xbb\xbfc\r\n  \nd\r", SHOW, b"[a][b][c][d]"),
        (b"$(id) 'x' \\ * {} \xff\n", SHOW, b"[$(id) 'x' \\ * {} \xff]"),
        (b"a\n", [*SHOW, "{}.in", "x", "{}-{}"], b"[a.in][x][a-a]"),
        (b"a\nb\r\0c\0", ["-0", *SHOW], b"[a\nb\r][c]"),
        (b"", SHOW, b""),
        (b"a\nb\n", ["sh", "-c", "cat"], b""),
    ],
)
def test_lines_stay_text(daemon, text, arguments, shown):
    result = each(daemon.start(), text, "--jobs=1", *arguments)
    assert (result.returncode, result.stdout, result.stderr) == (0, shown, b"")


@pytest.mark.parametrize("bad, cause", [(b"x" * 300000, b"is longer"), (b"x\0y", b"holds a NUL")], ids=["long", "nul"])
def test_a_line_that_cannot_be_an_argument_is_left_out(daemon, bad, cause):
    result = each(daemon.start(), b"a\r\n" + bad + b"\r\nb\n", "--jobs=1", *SHOW)
    assert (result.returncode, result.stdout) == (1, b"[a][b]") and b"line 2 " + cause in result.stderr


def test_blanks_around_a_line_are_kept_and_draw_one_warning(daemon):
    result = each(daemon.start(), b"a\n b\nc \n", "--jobs=1", *SHOW)
    assert result.stdout == b"[a][ b][c ]" and result.stderr.count(b"\n") == 1 and b"line 2 begins or ends" in result.stderr


def test_nothing_of_a_list_in_utf_16_is_run(daemon):
    result = each(daemon.start(), "\u4e2d\u6587\nb\n".encode("utf-16"), *SHOW)
    assert (result.returncode, result.stdout) == (1, b"") and b"UTF-16" in result.stderr


def test_a_command_that_one_line_makes_too_long_fails_alone(daemon):
    result = each(daemon.start(), b"a\n" + b"x" * 100000 + b"\nb\n", "--jobs=1", *SHOW, "{}{}")
    assert (result.returncode, result.stdout) == (123, b"[aa][bb]") and b"too long" in result.stderr


@pytest.mark.parametrize(
    "second, status, output",
    [("exit 3", 123, b"1\n3\n"), ("exit 255", 124, b"1\n"), ("kill -9 $$", 125, b"1\n3\n")],
)
def test_exit_status_and_summary(daemon, second, status, output):
    result = each(daemon.start(), f"echo 1\n{second}\necho 3\n".encode(), "--jobs=1", "sh", "-c")
    assert (result.returncode, result.stdout) == (status, output)
    assert b"jobs failed" in result.stderr and f": {second}\n".encode() in result.stderr
    daemon.wait_for_pool("job", 0, 0)


@pytest.mark.parametrize(
    "arguments, status",
    [(["/no/such"], 127), (["/etc/passwd"], 126), (["--pool=none", "true"], 125), (["--memory=100T", "true"], 125)],
)
def test_what_would_fail_for_every_line_is_said_once(daemon, arguments, status):
    result = each(daemon.start(), b"a\nb\nc\n", *arguments)
    assert result.returncode == status and result.stderr.count(b"\n") == 1


def test_it_warns_of_a_line_inside_a_script(daemon):
    assert b"run each line as code" in each(daemon.start(), b"", "bash", "-ec", "gzip {}").stderr


def test_only_the_next_line_waits_and_a_signal_ends_the_list(daemon):
    job = daemon.start("[Pool job]\nMax=3\n").spawn_ctl("each", "sleep")
    print("600\n" * 1000, file=job.stdin, flush=True)
    daemon.wait_for_pool("job", 3, 1)
    daemon.restart().wait_for_pool("job", 3, 1)
    job.terminate()
    assert job.wait(60) == -signal.SIGTERM and "stopped after 3 jobs" in job.stderr.read()
    daemon.wait_for_pool("job", 0, 0)


def test_it_gives_up_or_does_its_best(daemon):
    result = each(daemon, b"a\nb\n", "--max-wait=100ms", "--best-effort", *SHOW)
    assert (result.returncode, result.stdout) == (0, b"[a][b]") and result.stderr.count(b"ungoverned") == 1
    daemon.start("[Pool job]\nMax=1\n").hold(pool="job")
    result = each(daemon, b"a\n", "--max-wait=100ms", *SHOW)
    assert (result.returncode, result.stdout) == (124, b"") and b"1 of its 1 permits" in result.stderr


def test_its_memory_does_not_grow_with_the_list(daemon):
    # The sanitizer's stores of freed memory and of call stacks would.
    env = dict(daemon.env, ASAN_OPTIONS="quarantine_size_mb=0:thread_local_quarantine_size_kb=0:malloc_context_size=0")
    job = daemon.start().spawn_ctl("each", "--jobs=4", "--memory=1M", "echo", env=env)

    def resident_after(count):
        print("line\n" * count, end="", file=job.stdin, flush=True)
        assert all(job.stdout.readline() == "line\n" for _ in range(count))
        return int(Path(f"/proc/{job.pid}/status").read_text().split("RssAnon:")[1].split()[0])

    # The sanitizer maps pages when a size is first seen, as when a job first lives
    # long enough to be measured. Only what is kept for each line shows in every stretch.
    readings = [resident_after(500) for _ in range(6)]
    assert min(after - before for before, after in pairwise(readings)) < 8, readings


def test_a_terminal_shows_progress(daemon):
    ours, theirs = pty.openpty()
    job = daemon.start().spawn_ctl("each", "sleep", stderr=theirs, env=dict(daemon.env, TERM="xterm"))
    print("0\nx\n600", file=job.stdin, flush=True)
    with open(ours), open(theirs):
        wait_for(lambda: b"1 done, 1 failed, 1 running" in os.read(ours, 4096))


def test_jobs_that_use_the_cpu_start_only_as_it_comes_free(daemon, tmp_path):
    log, cpu = tmp_path / "log", min(os.sched_getaffinity(0))
    spin = f"echo 1 >>{log}; i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; echo -1 >>{log}"
    command = ["taskset", "-c", str(cpu), CTL, "each", "--memory=2M", "sh", "-c", spin]
    subprocess.run(command, input=b"x\n" * 10, env=daemon.start().env, check=True)
    assert 2 <= max(accumulate(map(int, log.read_text().split()))) <= 4


def until(path):
    return f"until [ -e {path} ]; do sleep .02; done"


def scripts(daemon, lines, *options):
    """Starts a list of shell commands, in the daemon's folder."""
    job = daemon.spawn_ctl("each", "--memory=1M", "--jobs=8", *options, "sh", "-c", cwd=daemon.folder)
    print(*lines, sep="\n", file=job.stdin, flush=True)
    return job


def written_pid(path):
    return int(wait_for(lambda: path.exists() and path.read_text()))


# What the daemon does where it can end jobs, and what the next permit then finds.
MARK_AS_ENDED = "find run/public -type p -exec chmod 632 {} +"
UNMARK = "find run/public -type p -exec chmod 622 {} +"

INTERLEAVED = [
    f"printf a; printf A >&2; touch 1; {until(2)}; echo a; echo A >/dev/stderr",
    f"{until(1)}; echo b; echo B >&2; touch 2",
]


@pytest.mark.parametrize("option, outputs", [("--keep-order", ("aa\nb\n", "AA\nB\n")), ("--ungroup", ("ab\na\n", "AB\nA\n"))])
def test_output_in_order_or_as_it_comes(daemon, option, outputs):
    assert scripts(daemon.start(), INTERLEAVED, option).communicate(timeout=60) == outputs


def test_output_comes_whole_as_each_job_ends(daemon):
    job = scripts(daemon.start(), [f"printf a; touch 1; {until(2)}; echo a", f"{until(1)}; echo b"])
    assert job.stdout.readline() == "b\n"
    (daemon.folder / "2").touch()
    assert job.communicate(timeout=60) == ("aa\n", "")


def test_output_and_errors_to_one_file_keep_their_order(daemon):
    job = daemon.start().spawn_ctl("each", "sh", "-c", stderr=subprocess.STDOUT)
    assert job.communicate("echo 1; echo 2 >&2; echo 3\n", timeout=60)[0] == "1\n2\n3\n"


def test_large_outputs_are_held_on_disk_and_arrive_whole(daemon):
    job = scripts(daemon.start(), [f"yes {n} | head -c 4M; touch {n}; {until('go')}" for n in range(4)])
    wait_for(lambda: all((daemon.folder / str(n)).exists() for n in range(4)))
    held = wait_for(lambda: [os.readlink(fd) for fd in Path(f"/proc/{job.pid}/fd").iterdir() if fd.stat().st_size > 3 << 20])
    assert len(held) == 4 and not any(name.startswith(("/memfd:", "/dev/shm")) for name in held)
    (daemon.folder / "go").touch()
    text = job.communicate(timeout=60)[0]
    assert sorted(text[n << 22 : (n + 1) << 22] for n in range(5)) == ["", *(f"{n}\n" * (2 << 20) for n in range(4))]


def test_many_jobs_wait_behind_a_slow_first_one_within_the_limit_on_descriptors(daemon):
    lines = "".join(f"{n}\n" for n in range(60))
    script = '[ $0 != 0 ] || sleep 1; printf "%3000s %s\\n" $0 $(ulimit -n)'
    command = ["prlimit", "--nofile=50:100", CTL, "each", "--keep-order", "--jobs=30", "sh", "-c", script]
    result = subprocess.run(command, input=lines, env=daemon.start().env, capture_output=True, text=True, check=True)
    assert result.stdout == "".join(f"{n:3000} 50\n" for n in range(60))


def test_half_a_line_from_a_killed_job_does_not_spoil_the_next(daemon):
    assert scripts(daemon.start(), ["printf a; kill -9 $$", "echo b"], "--keep-order").communicate(timeout=60)[0] == "a\nb\n"


def test_a_job_that_runs_again_prints_once(daemon):
    script = f"{UNMARK}; [ ! -e tried ] || exec echo second; echo first; sleep 600 & echo $! >tried; {MARK_AS_ENDED}"
    job = scripts(daemon.start(), [script], "--retry-oom=1")
    output, said = job.communicate(timeout=60)
    assert (job.returncode, output) == (0, "second\n") and not is_running(written_pid(daemon.folder / "tried"))
    assert said.count("\n") == 1 and "was OOM-killed; it will run again" in said and "memgovd ended it" in said


def test_the_list_goes_on_when_memgov_ends_a_job(daemon):
    lines = [f"{MARK_AS_ENDED}; kill -9 $PPID $$", f"{UNMARK}; echo next"]
    job = scripts(daemon.start(), lines, "--jobs=1", "--joblog=jobs")
    assert job.communicate(timeout=60)[0] == "next\n" and job.returncode == 125
    assert [entry["result"] for entry in entries(daemon.folder / "jobs")] == ["oom-killed", "success"]


def test_a_server_that_a_job_leaves_holds_nothing_up_and_can_still_write(daemon):
    job = scripts(daemon.start(), [f"({until('go')}; echo late) & echo early"])
    job.stdin.close()
    assert job.wait(60) == 0
    (daemon.folder / "go").touch()
    assert job.stdout.read() == "early\nlate\n"


@pytest.mark.parametrize("options", [[], ["--ungroup"]])
def test_it_stops_when_nobody_reads(daemon, options):
    lines = ["echo $$ >pid; exec sleep 600", f"trap '' PIPE; {until('go')}; echo x"]
    job = scripts(daemon.start(), [*lines, *["sleep 600"] * 20], *options)
    pid = written_pid(daemon.folder / "pid")
    job.stdout.close()
    (daemon.folder / "go").touch()
    assert job.wait(60) == 125 and not is_running(pid)


def test_output_that_cannot_be_written_is_an_error_and_no_success(daemon, tmp_path):
    with open("/dev/full", "w") as full:
        job = daemon.start().spawn_ctl("each", "--joblog", tmp_path / "log", "echo", stdout=full)
    assert "No space left" in job.communicate("a\nb\n", timeout=60)[1] and job.returncode == 125
    assert entries(tmp_path / "log") == []


def test_a_reader_that_takes_nothing_holds_the_list_but_not_its_end(daemon):
    job = scripts(daemon.start(), [f"head -c 1M /dev/zero; touch {n}" for n in range(9)], "--jobs=1")
    wait_for(lambda: (daemon.folder / "0").exists() and daemon.pool("job") == (0, 0))
    job.terminate()
    assert job.wait(60) == -signal.SIGTERM and not (daemon.folder / "1").exists()


@pytest.mark.parametrize("number, to_group", [(signal.SIGTERM, False), (signal.SIGHUP, False), (signal.SIGINT, True)])
def test_no_worker_outlives_a_list_that_is_stopped(daemon, number, to_group):
    worker = "sh -c 'echo $$ >{}; exec sleep 600'".format
    lines = [f"trap : TERM HUP; {worker(0)}; true", f"{worker(1)} & wait", f"(setsid {worker(2)} &); sleep 600"]
    job = scripts(daemon.start(), lines)
    workers = [written_pid(daemon.folder / str(n)) for n in range(3)]
    (os.killpg if to_group else os.kill)(job.pid, number)
    assert job.wait(60) == -number and not any(map(is_running, workers))


def test_jobs_keep_their_permits_if_the_list_is_killed(daemon):
    job = scripts(daemon.start(), [f"touch 1; {until('go')}"])
    wait_for((daemon.folder / "1").exists)
    job.kill()
    job.wait()
    assert daemon.restart().pool("job") == (1, 0)
    (daemon.folder / "go").touch()
    daemon.wait_for_pool("job", 0, 0)


def test_a_child_that_detaches_is_measured_with_its_own_job(daemon):
    detaches = f"(timeout 600 setsid {PROGRAMS}/hog --hold=forever 60 &); sleep 600"
    job = scripts(daemon.start(), [detaches, "sleep 600"])
    try:
        wait_for(lambda: sorted(permit["used_bytes"] > 60 << 20 for permit in daemon.status()["permits"]) == [False, True])
    finally:
        job.terminate()
        job.wait(60)


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_resume_runs_what_has_not_succeeded(daemon, tmp_path):
    log = tmp_path / "log"
    command = ["--keep-order", "--joblog", log, "--resume", "sh", "-c", 'echo "$0"; [ "$0" != bad ]']
    assert each(daemon.start(), b"a\nbad\ntwice\n\xff\x1b\n", *command).returncode == 123
    assert [(entry["line"], entry["result"], entry["status"]) for entry in entries(log)][:2] == [("a", "success", 0), ("bad", "failed", 1)]
    with log.open("a") as file:
        file.write('{"version":1,"line":"new","result":"succ\0\0')
    assert each(daemon, b"new\ntwice\n\xff\x1b\ntwice\nbad\na\n", *command).stdout == b"new\ntwice\nbad\n"
    assert len(entries(log)) == 7
    each(daemon, b"a\n", "--joblog", log, "true")
    assert len(entries(log)) == 1


def test_a_job_that_was_stopped_runs_again_and_prints_once(daemon):
    lines = ["echo done", "trap 'exit 0' TERM; echo slow; [ -e pid ] || { echo $$ >pid; sleep 600; }"]
    first = scripts(daemon.start(), lines, "--joblog=jobs")
    assert first.stdout.readline() == "done\n" and written_pid(daemon.folder / "pid")
    assert "still running" in daemon.ctl("each", "--joblog=jobs", "true", input="", cwd=daemon.folder, check=False).stderr
    first.terminate()
    assert first.communicate(timeout=60)[0] == ""
    assert scripts(daemon, lines, "--joblog=jobs", "--resume").communicate(timeout=60)[0] == "slow\n"


def test_the_log_of_an_earlier_release_is_resumed(daemon, tmp_path):
    (tmp_path / "log").write_bytes((ROOT / "tests/compat/v1/joblog.jsonl").read_bytes())
    assert each(daemon.start(), b"a\nb\nc\n", "--jobs=1", "--joblog", tmp_path / "log", "--resume", *SHOW).stdout == b"[b][c]"


@pytest.mark.parametrize("text, cause", [("a\nb\n", "no line of a job log"), ("a", "no line of a job log"), ('{"version":2}\n', "later release")])
@pytest.mark.parametrize("options", [[], ["--resume"]])
def test_a_file_that_is_no_job_log_is_left_alone(daemon, tmp_path, text, cause, options):
    (tmp_path / "file").write_text(text)
    result = each(daemon, b"a\n", "--joblog", tmp_path / "file", *options, "echo")
    assert (result.returncode, (tmp_path / "file").read_text()) == (125, text)
    assert b"file:1: " in result.stderr and cause.encode() in result.stderr
