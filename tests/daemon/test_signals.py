"""The wrapper is as transparent as nice: signals, job control and the environment."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.daemon import CTL, PROGRAMS
from support.processes import is_running, state
from support.waiting import wait_for

ONE = "[Pool job]\nMax=1\n[Pool build]\nMax=1\n"
# Prints each signal that it takes. Real-time ones queue, so a second copy cannot go unseen.
LISTENER = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(os.getpid(), flush=True)
while True:
    print(signal.sigwaitinfo(signal.valid_signals()).si_signo, flush=True)
"""
WRAPPERS = ["run", "jobserver", "each"]


@pytest.fixture(autouse=True)
def own_tmpdir(daemon):
    """A jobserver that is killed leaves its FIFO there."""
    daemon.env["TMPDIR"] = str(daemon.folder)


def listener(daemon, wrapper):
    job = daemon.start().spawn_ctl(wrapper, *["--ungroup"] * (wrapper == "each"), sys.executable, "-c", LISTENER)
    print("line", file=job.stdin, flush=True)
    return job, int(job.stdout.readline())


def in_own_group(daemon, *arguments):
    """In this session, since the kernel does not stop an orphaned group."""
    return daemon.spawn_ctl(*arguments, start_new_session=False, process_group=0)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_every_signal_is_passed_on(daemon, wrapper):
    job, _ = listener(daemon, wrapper)
    for number in sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}):
        job.send_signal(number)
        assert int(job.stdout.readline()) == number


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_signal_to_the_group_arrives_once(daemon, wrapper):
    job, _ = listener(daemon, wrapper)
    for _ in range(5):
        os.killpg(job.pid, signal.SIGRTMIN)
        job.send_signal(signal.SIGRTMAX)
        assert [int(job.stdout.readline()) for _ in range(2)] == [signal.SIGRTMIN, signal.SIGRTMAX]


def test_a_signal_by_name_is_not_taken_for_one_to_the_group(daemon):
    job, _ = listener(daemon, "run")
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    files = [Path(f"/proc/{pid}/{name}") for pid in children for name in ("comm", "cmdline")]
    assert len(children) == 2
    wait_for(lambda: not any("memgovctl" in file.read_text() for file in files))


@pytest.mark.parametrize("wrapper", ["run", "jobserver"])
def test_it_stops_and_goes_on_with_the_command(daemon, wrapper):
    job = in_own_group(daemon.start(), wrapper, "sh", "-c", "echo $$; read line; exit 5")
    pid = int(job.stdout.readline())
    job.send_signal(signal.SIGTSTP)
    assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP and state(pid) == "T"
    job.send_signal(signal.SIGCONT)
    job.communicate("\n", timeout=60)
    assert job.returncode == 5


def test_a_command_that_someone_else_stops_does_not_stop_the_wrapper(daemon):
    job = in_own_group(daemon.start(), "run", "sh", "-c", "echo $$; read line")
    pid = int(job.stdout.readline())
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: state(pid) == "T" and daemon.status()["permits"][0]["used_bytes"])
    os.kill(pid, signal.SIGCONT)
    job.communicate("\n", timeout=60)


def test_a_shell_can_suspend_and_resume_it(daemon):
    ours, theirs = pty.openpty()
    script = f"set -m; {CTL} run sh -c 'echo ready; read line; exit 6'; echo stopped-$?; fg; echo ended-$?"
    command = ["setsid", "--ctty", "--wait", "bash", "-c", script]
    daemon.start().spawn(*command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=False)
    with open(ours, "r+b", buffering=0) as terminal, open(theirs):
        for awaited, typed in ((b"ready", b"\x1a"), (b"stopped-148", b"\n"), (b"ended-6", b"")):
            wait_for(lambda: awaited in terminal.readline())
            terminal.write(typed)


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP])
def test_a_suspended_waiter_holds_nobody_up_and_comes_back(daemon, number):
    holder = daemon.start(ONE).hold(pool="job")
    waiter = in_own_group(daemon, "run", "echo", "ran")
    daemon.wait_for_pool("job", 1, 1)
    waiter.send_signal(number)
    os.waitpid(waiter.pid, os.WUNTRACED)
    holder.connection.call("Release", permit=holder.grant["permit"])
    daemon.ctl("run", "true")
    waiter.send_signal(signal.SIGCONT)
    assert waiter.communicate(timeout=60)[0] == "ran\n"


@pytest.fixture
def unshare():
    command = ["unshare", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine gives no PID namespaces")
    return command


def test_the_processes_in_another_namespaces_proc_are_not_taken_for_the_job(daemon, unshare):
    # Two namespaces deep, so that a mistake could touch only the outer one's processes.
    script = f"{PROGRAMS}/hog --hold=forever 50 & read line; unshare --pid --fork {CTL} run --memory=1M sleep .3 2>&1"
    env = dict(daemon.start().env, ASAN_OPTIONS="detect_leaks=0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = daemon.spawn(*unshare, "--mount-proc", "sh", "-c", script + "; cat /proc/$!/oom_score_adj", env=env, **pipes)
    job.stdout.readline()
    assert job.communicate("\n", timeout=60)[0] == Path("/proc/self/oom_score_adj").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_waiter_that_is_pid_1_ends_on_a_signal(daemon, unshare, number):
    daemon.start(ONE).hold(pool="job")
    outer = daemon.spawn(*unshare, CTL, "run", "echo", "ran", stdout=subprocess.PIPE)
    daemon.wait_for_pool("job", 1, 1)
    os.kill(int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()), number)
    assert outer.communicate(timeout=60)[0] == "" and outer.returncode == 128 + number


def test_variables_that_name_the_wrapper_name_the_command(daemon):
    inner = "echo $$ $WATCHDOG_PID $LISTEN_PID $SYSTEMD_EXEC_PID"
    script = f"WATCHDOG_PID=$$ LISTEN_PID=$$ SYSTEMD_EXEC_PID=1 exec {CTL} run sh -c '{inner}'"
    pid, *others = daemon.start().spawn("sh", "-c", script, stdout=subprocess.PIPE).communicate()[0].split()
    assert others == [pid, pid, "1"]


def test_the_command_inherits_what_it_would_without_the_wrapper(daemon):
    def inherited(*wrapper):
        setup = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR1", *wrapper]
        commands = (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"])
        return [subprocess.check_output([*setup, *command], env=daemon.env) for command in commands]

    daemon.start()
    assert inherited(CTL, "run") == inherited()


@pytest.mark.parametrize("wrapper, pool", [("run", "job"), ("jobserver", "build")])
def test_a_server_left_by_a_killed_job_and_wrapper_does_not_keep_the_permit(daemon, wrapper, pool):
    job = daemon.start(ONE).spawn_ctl(wrapper, "sh", "-c", "sleep 600 & echo $$; read line")
    pid = int(job.stdout.readline())
    job.kill()
    job.wait()
    daemon.wait_for_pool(pool, 1, 0)
    os.kill(pid, signal.SIGKILL)
    daemon.wait_for_pool(pool, 0, 0)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_script_needs_no_first_line(daemon, tmp_path, wrapper):
    (tmp_path / "plain").write_text("echo ran")
    (tmp_path / "plain").chmod(0o755)
    assert daemon.start().ctl(wrapper, tmp_path / "plain", input="line\n").stdout == "ran\n"


@pytest.mark.parametrize("wrapper, pool", [("run", "job"), ("jobserver", "build")])
def test_sigterm_ends_the_whole_job_which_keeps_its_permit_until_then(daemon, wrapper, pool):
    worker = "trap 'echo asked; read line; exit' TERM; echo $$; while :; do sleep .05; done"
    job = daemon.start(ONE).spawn_ctl(wrapper, "sh", "-c", 'setsid sh -c "$0"; true', worker)
    pid = int(job.stdout.readline())
    job.terminate()
    assert job.stdout.readline() == "asked\n" and daemon.pool(pool)[0] == 1
    job.communicate("\n", timeout=60)
    assert job.returncode == -signal.SIGTERM
    wait_for(lambda: not is_running(pid))


def test_a_server_outlives_a_hang_up(daemon):
    job = daemon.start().spawn_ctl("run", "sh", "-c", "nohup sh -c 'echo $$; exec sleep 600' & wait")
    pid = int(job.stdout.readline())
    os.killpg(job.pid, signal.SIGHUP)
    assert job.wait(60) == -signal.SIGHUP and state(pid) in "SRD"


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_the_status_is_known_though_the_keeper_cannot_tell_it(daemon, number):
    job = daemon.start().spawn_ctl("run", "sh", "-c", "echo $PPID; read line; exit 7")
    os.kill(int(job.stdout.readline()), number)
    job.communicate("\n", timeout=60)
    assert job.returncode == 7
