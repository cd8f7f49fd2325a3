"""memgovctl run."""

import json
import os
import pty
import signal
import socket

import pytest

from support.daemon import CTL, PROGRAMS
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
