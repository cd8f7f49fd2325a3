"""memgovctl each."""

import os
import pty
import signal
import subprocess
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from support.daemon import CTL
from support.waiting import wait_for

SHOW = ["sh", "-c", 'printf "[%s]" "$@"', "-"]


def each(daemon, text, *arguments):
    return daemon.ctl("each", *arguments, input=text, check=False, text=False)


@pytest.mark.parametrize(
    "text, arguments, shown",
    [
        (b"a\nb c\n", SHOW, b"[a][b c]"),
        (b"\xef\xbb\xbfa\r\n\r\n\nlast", SHOW, b"[a][last]"),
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
    result = each(daemon.start(), b"a\n" + bad + b"\nb\n", "--jobs=1", *SHOW)
    assert (result.returncode, result.stdout) == (1, b"[a][b]") and b"line 2 " + cause in result.stderr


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
    # The sanitizer's store of freed memory would.
    env = dict(daemon.env, ASAN_OPTIONS="quarantine_size_mb=0:thread_local_quarantine_size_kb=0")
    job = daemon.start().spawn_ctl("each", "--jobs=4", "--memory=1M", "echo", env=env)

    def resident_after(count):
        print("line\n" * count, end="", file=job.stdin, flush=True)
        assert all(job.stdout.readline() == "line\n" for _ in range(count))
        return int(Path(f"/proc/{job.pid}/status").read_text().split("RssAnon:")[1].split()[0])

    # The sanitizer maps pages when a size or a call stack is first seen, as when a job first lives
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
