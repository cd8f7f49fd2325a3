"""memgovctl run."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.daemon import CTL, PROGRAMS
from support.varlink import VarlinkError
from support.waiting import wait_for

ONE = "[Pool job]\nMax=1\n"
HOG = str(PROGRAMS / "hog")


def started(daemon, script, *options):
    job = daemon.spawn_ctl("run", *options, "--", "sh", "-c", script)
    return job, job.stdout.readline()


@pytest.mark.parametrize(
    "arguments, status",
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM),
        (["/no/such/command"], 127),
        (["/etc/passwd"], 126),
        (["--pool", "none", "true"], 125),
        (["--memory", "100T", "true"], 125),
        (["--memory", "lots", "true"], 125),
        (["--memory", "1 MiB", "echo", "--help"], 0),
        ([], 125),
    ],
)
def test_exit_status(daemon, arguments, status):
    assert daemon.start().ctl("run", *arguments, check=False).returncode == status
    daemon.wait_for_pool("job", 0, 0)


def test_it_gives_up_and_says_why(daemon):
    daemon.start(ONE).hold(pool="job")
    result = daemon.ctl("run", "--max-wait", "200ms", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (124, "")
    assert "the pool job has granted 1 of its 1 permits" in result.stderr


def test_without_a_daemon_it_fails_or_does_its_best(daemon):
    result = daemon.ctl("run", "--max-wait=100ms", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (125, "") and "cannot reach memgovd" in result.stderr
    assert daemon.ctl("run", "--max-wait=100ms", "--best-effort", "echo", "ran").stdout == "ran\n"
    assert daemon.ctl("wait", "--max-wait=100ms", check=False).returncode == 125


def test_a_waiter_asks_again_after_a_restart(daemon):
    holder, _ = started(daemon.start(ONE), "echo; read line")
    waiter = daemon.spawn_ctl("run", "echo", "ran")
    daemon.wait_for_pool("job", 1, 1)
    daemon.restart().wait_for_pool("job", 1, 1)
    holder.communicate("\n")
    assert waiter.communicate()[0] == "ran\n"


def test_it_does_its_best_at_the_cap_on_connections(daemon):
    daemon.start(descriptors=128)
    with pytest.raises(VarlinkError, match="LimitExceeded"):
        [daemon.public() for _ in range(128)][-1].receive()
    assert daemon.ctl("run", "echo", "ran", check=False).returncode == 125
    assert daemon.ctl("run", "--best-effort", "echo", "ran").stdout == "ran\n"


def test_a_size_without_a_unit_draws_a_warning(daemon):
    daemon.start("[Pool job]\nReserve=512\n[Governor]\nThrottleAt=500 free\nResumeAt=2G free\n")
    assert "--memory 4000 is in bytes; for mebibytes, write 4000M" in daemon.ctl("run", "--memory=4000", "true").stderr
    assert [daemon.ctl("run", "--memory", size, "true").stderr for size in ("0", "4000B", "4194304")] == [""] * 3
    for said in (daemon.log(), daemon.ctl("check", daemon.config).stdout):
        assert "50-test.conf:2: Reserve=512 is in bytes" in said and said.count("is in bytes") == 2
    assert "write 8192M" in daemon.ctl("set", "Governor.MaxReserved=8192", check=False).stderr


@pytest.mark.parametrize(
    "command, name",
    [
        ("nice -n 5 env -u X A=b timeout -k 1 60 $PWD/tool --password secret", "tool"),
        ("python3 -u -W ignore dir/tool.py secret", "python3 tool.py"),
        ("python3 -Bm dir.tool secret", "python3 dir.tool"),
        ("python3 -c 'import dir.tool' secret", "python3"),
        ("bash -euo pipefail -c 'cd dir/..; if A=secret exec \"./tool\" secret; then :; fi'", "tool"),
        ("sh tool secret", "sh tool"),
        ("flock lock -c 'echo >&2; ./tool'", "tool"),
    ],
)
def test_a_job_is_named_by_its_program(daemon, tmp_path, command, name):
    (tmp_path / "tool").write_text(f"#!/bin/sh\nexec {CTL} status --json")
    (tmp_path / "tool").chmod(0o755)
    (tmp_path / "dir").mkdir()
    (tmp_path / "dir/tool.py").write_text("import os; os.execv('tool', ['tool'])")
    job = daemon.start().spawn("sh", "-c", f"{CTL} run {command}", cwd=tmp_path, stdout=subprocess.PIPE)
    assert json.loads(job.communicate()[0])["permits"][0]["name"] == name


def test_signals_reach_the_command(daemon):
    job, _ = started(daemon.start(), "trap 'echo one' USR1; trap 'exit 9' TERM; echo; while :; do sleep .05; done")
    job.send_signal(signal.SIGUSR1)
    assert job.stdout.readline() == "one\n"
    job.terminate()
    assert job.wait() == 9


def test_the_command_has_the_terminal(daemon):
    ours, theirs = pty.openpty()
    script = "trap 'echo caught; exit 3' INT; read line </dev/tty; echo got-$line; while :; do sleep .05; done"
    command = ["setsid", "--ctty", "--wait", CTL, "run", "sh", "-c", script]
    job = daemon.start().spawn(*command, stdin=theirs, stdout=theirs, start_new_session=False)
    with open(ours, "r+b", buffering=0) as terminal, open(theirs):
        terminal.write(b"x\n")
        wait_for(lambda: b"got-x" in terminal.readline())
        terminal.write(b"\x03")
        assert job.wait(60) == 3


def test_the_permit_outlives_a_killed_wrapper_and_ends_with_the_command(daemon):
    job, pid = started(daemon.start(ONE), "echo $$; read line")
    job.kill()
    job.wait()
    assert daemon.ctl("run", "--max-wait=100ms", "true", check=False).returncode == 124
    os.kill(int(pid), signal.SIGKILL)
    daemon.wait_for_pool("job", 0, 0)


def test_a_server_that_the_command_leaves_behind_does_not_pin_the_permit(daemon):
    job, _ = started(daemon.start(ONE), "sleep 600 & echo")
    job.wait()
    daemon.wait_for_pool("job", 0, 0)


def test_nested_calls_do_not_deadlock(daemon):
    inner = f"{CTL} run -- {CTL} run -- echo deep"
    script = f"read line; {CTL} wait; {inner} & {inner} & {CTL} jobserver -- echo built & wait"
    job = daemon.start(ONE).spawn_ctl("run", "sh", "-c", script)
    daemon.wait_for_pool("job", 1, 0)
    daemon.close_gate()
    assert sorted(job.communicate("\n", timeout=60)[0].split()) == ["built", "deep", "deep"]


def test_it_reports_its_whole_tree_and_counts_shared_pages_once(daemon):
    forks = "import os,sys; x=b'x'*(100<<20); os.fork(); os.fork(); print(flush=True); sys.stdin.read()"
    job = daemon.start().spawn_ctl("run", "sh", "-c", f'{HOG} --hold forever 50 & /usr/bin/python3 -c "{forks}"')
    for _ in range(5):
        job.stdout.readline()
    wait_for(lambda: 150 << 20 < daemon.status()["permits"][0]["used_bytes"] < 220 << 20)


@pytest.mark.parametrize(
    "work",
    [
        "open(path, 'wb').write(bytes(64 << 20))",
        "file = open(path, 'wb', 0); os.posix_fallocate(file.fileno(), 0, 32 << 20); select.select([], [], [], 1); "
        "file.write(bytes(64 << 20)); file.close()",
        "file = open(path, 'wb'); os.posix_fallocate(file.fileno(), 0, 64 << 20)",
        "shared = mmap.mmap(-1, 64 << 20); [shared.write(b'x' * 4096) for _ in range(16384)]",
        "os.write(os.memfd_create('x'), bytes(64 << 20))",
        "c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p; id = c.shmget(0, 64 << 20, 0o600); keep = c.shmat(id, 0, 0); "
        "c.shmctl(id, 0, 0); at = c.shmat(id, 0, 0); ctypes.memset(at, 1, 64 << 20); c.shmdt(ctypes.c_void_p(at))",
        "x = bytearray(b'x') * (32 << 20); os.fork() or ctypes.memset((ctypes.c_char * len(x)).from_buffer(x), 1, len(x))",
        "x = b'x' * (64 << 20); threading.Thread(target=input).start(); ctypes.CDLL(None).pthread_exit(0)",
    ],
    ids=["written to tmpfs", "half there before the write is counted", "allocated on tmpfs", "shared", "memfd",
         "System V, detached", "copied after a fork", "its first thread has ended"],
)
def test_it_measures_all_of_a_job(daemon, work):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        script = f"import ctypes, mmap, os, select, threading; path = '{file.name}'; {work}; input()"
        daemon.start().spawn_ctl("run", sys.executable, "-c", script)
        # Others on this machine may free shared memory meanwhile, which hides as much.
        wait_for(lambda: any(50 << 20 < permit["used_bytes"] < 90 << 20 for permit in daemon.status()["permits"]))


def test_a_job_past_its_size_is_first_to_be_killed_and_is_told(daemon):
    def start(size):
        job, pid = started(daemon, f"echo $$; exec {HOG} --hold=forever 60", "--memory", size)
        return job, Path(f"/proc/{pid.strip()}/oom_score_adj")

    own = Path("/proc/self/oom_score_adj").read_text()
    if not 0 <= int(own) < 500:
        pytest.skip(f"these tests run with an oom_score_adj of {own.strip()}, which jobs keep")
    (honest, honest_score), (greedy, greedy_score) = daemon.start() and start("70M"), start("10M")
    wait_for(lambda: all(permit["used_bytes"] > 60 << 20 for permit in daemon.status()["permits"]))
    assert honest_score.read_text() == own and int(greedy_score.read_text()) > 500
    honest.terminate()
    greedy.terminate()
    assert honest.communicate()[1] == "" and "well past its stated 10M" in greedy.communicate()[1]


def reserved_for(daemon, *options):
    report = daemon.ctl("run", *options, CTL, "status", "--json").stdout
    return json.loads(report)["permits"][0]["reserved_bytes"] >> 20


def teach(daemon, name, mib):
    for _ in range(8):
        connection = daemon.public()
        grant = connection.call("Acquire", pool="job", name=name, learn=True)
        connection.call("Release", permit=grant["permit"], peak_bytes=mib << 20)


def test_sizes_are_learned_by_name_and_kept(daemon):
    teach(daemon.start(), "known", 10)
    daemon.ctl("run", "--name", "known", HOG, "200")
    daemon.stop()
    assert 200 <= reserved_for(daemon.start(), "--name", "known") < 260
    assert reserved_for(daemon, "--no-learn") == 17


def test_waiters_keep_their_order_through_a_restart(daemon):
    holder, _ = started(daemon.start(ONE), "echo; read line")
    for number in range(6):
        daemon.spawn_ctl("run", "--memory=1M", "sh", "-c", f"echo {number} >>{daemon.folder}/order")
        daemon.wait_for_pool("job", 1, number + 1)
    daemon.restart().wait_for_pool("job", 1, 6)
    holder.communicate("\n")
    daemon.wait_for_pool("job", 0, 0)
    assert (daemon.folder / "order").read_text().split() == list("012345")


def test_commands_of_one_program_have_their_own_sizes(daemon):
    script = f'{HOG} "$0" >/dev/null; exec {CTL} status --json'

    def reserved(mib):
        return json.loads(daemon.ctl("run", "sh", "-c", script, mib).stdout)["permits"][0]["reserved_bytes"] >> 20

    daemon.start()
    small, large = [(reserved("1"), reserved("100")) for _ in range(9)][-1]
    assert small < 60 and 100 <= large < 160


def test_a_damaged_store_costs_only_its_damaged_lines(daemon):
    teach(daemon.start(), "first", 100)
    teach(daemon, "second", 100)
    daemon.stop()
    store = daemon.state / "sizes.jsonl"
    store.write_bytes(store.read_bytes().replace(b'"first"', b"\0\xff"))
    assert 100 <= reserved_for(daemon.start(), "--name", "second") < 110
    assert "damaged" in daemon.log()


def test_a_store_from_a_later_release_is_left_alone(daemon):
    daemon.state.mkdir()
    (daemon.state / "sizes.jsonl").write_text('{"version":2}\n')
    teach(daemon.start(), "job", 10)
    daemon.stop()
    assert (daemon.state / "sizes.jsonl").read_text() == '{"version":2}\n'


def test_a_kill_that_was_not_the_oom_killers_is_not_retried(daemon):
    result = daemon.start().ctl("run", "--retry-oom=2", "sh", "-c", "echo ran; kill -9 $$", check=False)
    assert (result.returncode, result.stdout) == (-9, "ran\n")


@pytest.mark.parametrize("command", [["run", "true"], ["wait"]])
def test_systemd_hears_why_a_unit_is_held(daemon, command):
    heap = daemon.start().close_gate()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(daemon.folder / "manager"))
        env = dict(daemon.env, NOTIFY_SOCKET=manager.getsockname(), WATCHDOG_USEC="400000")
        job = daemon.spawn_ctl(*command, env=env)
        message = wait_for(lambda: b"the gate of" in (text := manager.recv(4096)) and text)
        assert b"\nEXTEND_TIMEOUT_USEC=" in message and message.endswith(b"\nWATCHDOG=1")
        heap.close()
        wait_for(lambda: manager.recv(4096).startswith(b"STATUS=\n"), interval=0)
        assert job.wait() == 0
