"""Who is held still and who is not: launchers, visitors, other users, and jobs that try to get away."""

import ctypes
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.systemd import MIB, run
from support.waiting import wait_for

CLONE_NEWPID = 0x20000000
NOBODY = 65534
PATIENT = "[Group all]\nMatch=rig\nEnforce=pause\nMaxPause=1h\n"
# The first may yet finish, so the second is paused for as long as that one lives.
HOLDER, GROWER = "play take 55 say holding rest 1h", "play trap take 34 creep 40 300ms"


@pytest.fixture
def scope(rig):
    """Whatever starts in it has to wait."""
    rig.start("[Pool job]\nMax=1\n[Group all]\nMatch=rig\nAdmit=yes\nSize=1M\n")
    rig.cgroup("first.scope").spawn("sleep", 600)
    rig.wait_for_pool("job", 1, 0)
    return rig.cgroup("second.scope")


@pytest.fixture
def sudo():
    path = Path(shutil.copy(shutil.which("setpriv"), "/var/tmp/become"))
    path.chmod(0o4755)
    yield path
    path.unlink()


def cgroup_of(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::"))


def is_frozen(pid):
    try:
        return "frozen 1" in (cgroup_of(pid) / "cgroup.events").read_text()
    except OSError:
        return False


def test_a_launchers_hook_is_not_taken_for_the_program(rig, scope):
    def launch():
        scope.write("cgroup.procs", 0)
        run("sleep", 0.5, timeout=20)

    program = rig.spawn("sleep", "600", preexec_fn=launch)
    scope.processes.append(program)
    wait_for(lambda: is_frozen(program.pid))


def test_a_process_that_a_runtime_starts_among_the_held_ones_runs(rig, scope):
    def enter():
        """As runc and crun do when the container's own cgroup can take no process."""
        assert ctypes.CDLL(None).unshare(CLONE_NEWPID) == 0
        if child := os.fork():
            os.closerange(3, 1024)
            os._exit(os.waitpid(child, 0)[1])
        procs.write_text("0")

    first = scope.spawn("sleep", 600)
    wait_for(lambda: is_frozen(first.pid))
    procs = cgroup_of(first.pid) / "cgroup.procs"
    assert run("echo", "inside", preexec_fn=enter).stdout == "inside\n"
    assert is_frozen(first.pid)


def test_a_cgroup_that_is_named_like_a_freezer_hides_nothing(rig, scope):
    hideout = scope.path / "memgov-paused-1"
    scope.write("cgroup.subtree_control", "+memory")
    os.chown(scope.path, NOBODY, NOBODY)
    run("mkdir", hideout, user=NOBODY)
    (hideout / "memory.max").write_text("50M")
    hidden = rig.spawn("sleep", "600", preexec_fn=lambda: (hideout / "cgroup.procs").write_text("0"))
    scope.processes.append(hidden)
    wait_for(lambda: is_frozen(hidden.pid) and rig.limit(f"{scope}/{hideout.name}"))
    rig.ctl("bypass", "on")
    wait_for(lambda: cgroup_of(hidden.pid) == hideout)


def test_a_signal_that_a_job_leaves_blocked_buys_it_one_brief_thaw(rig):
    def yields():
        return re.findall(r"yield /rig/grower: (it has .*)", rig.log())

    rig.start(PATIENT)
    assert rig.cgroup("holder").spawn(*HOLDER.split()).stdout.readline()
    grower = rig.cgroup("grower").spawn("env", "--block-signal=QUIT", *GROWER.split())
    wait_for(lambda: rig.top.current() > 85 * MIB and is_frozen(grower.pid))
    grower.send_signal(signal.SIGQUIT)
    wait_for(lambda: yields() and "pause /rig/grower" in rig.log().partition(yields()[0])[2] and is_frozen(grower.pid))
    grower.send_signal(signal.SIGTERM)
    wait_for(lambda: len(yields()) > 1)
    assert yields()[:2] == ["it has a signal to answer", "it has been told to stop"]


def test_a_thread_that_waits_in_the_kernel_without_taking_memory_keeps_its_policy(rig):
    """It could as well be in fork(), which fails if it becomes SCHED_DEADLINE meanwhile."""
    rig.start(PATIENT)
    assert rig.cgroup("holder").spawn(*HOLDER.split()).stdout.readline()
    cgroup = rig.cgroup("grower")
    run("sh", "-ec", "modprobe dm-zero; dmsetup create stuck --table '0 8 zero'; dmsetup mknodes; dmsetup suspend stuck")
    try:
        reader = cgroup.spawn("dd", "if=/dev/mapper/stuck", "of=/dev/null", "iflag=direct", "status=none")
        wait_for(lambda: "direct_IO" in Path(f"/proc/{reader.pid}/stack").read_text())
        grower = cgroup.spawn(*GROWER.split())
        # The daemon answers only once it has done all that a pause takes.
        wait_for(lambda: "/rig/grower" in rig.restraints() and cgroup_of(grower.pid) != cgroup.path)
        assert cgroup_of(reader.pid) != cgroup.path and os.sched_getscheduler(reader.pid) == os.SCHED_OTHER
    finally:
        run("sh", "-c", "dmsetup resume stuck; dmsetup remove --retry stuck")


def test_a_users_command_is_paused_without_its_child_under_sudo(rig, sudo):
    rig.start(PATIENT.replace("Enforce=pause\n", ""))
    rig.folder.chmod(0o755)
    work = rig.cgroup("work")
    assert work.spawn("memgovctl", "run", "--memory=58M", *HOLDER.split(), env=rig.env).stdout.readline()
    script = f"{sudo} --reuid=0 sh -c 'echo $$; exec sleep 600' & exec {GROWER}"
    as_user = ["setpriv", f"--reuid={NOBODY}", "memgovctl", "run", "--memory=5M", "--", "sh", "-c", script]
    child = int(work.spawn(*as_user, env=rig.env).stdout.readline())
    wait_for(work.paused)
    assert cgroup_of(child) == work.path
