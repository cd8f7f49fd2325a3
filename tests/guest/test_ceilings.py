"""--limit, with systemd and with libcgroup, and jobs in cgroups that libcgroup's tools made."""

import os
import subprocess
from pathlib import Path

import pytest

from support.cgroups import Cgroup
from support.systemd import run
from support.waiting import wait_for

SHOW = ["sh", "-c", 'c=$(cut -d: -f3 /proc/self/cgroup); echo "$c $(cat /sys/fs/cgroup$c/memory.max)"']
LIMITED = ["memgovctl", "run", "--limit=50M", *SHOW]
CEILING = str(50 << 20)


@pytest.fixture
def guest(shared_guest):
    return shared_guest


@pytest.fixture
def tree(guest, tmp_path):
    """/made has a limit of 200M, /made/free has none, and /made/tight one of 100M."""
    groups = {"made": "memory.max = 200M; memory.swap.max = 0;", "made/free": "", "made/tight": "memory.max = 100M;"}
    (tmp_path / "cgconfig.conf").write_text("".join(f"group {n} {{ memory {{ {s} }} }}\n" for n, s in groups.items()))
    run("cgconfigparser", "-l", tmp_path / "cgconfig.conf")
    top = Path("/sys/fs/cgroup/made")
    yield top
    (top / "cgroup.kill").write_text("1")
    wait_for(lambda: "populated 0" in (top / "cgroup.events").read_text())
    for folder, _, _ in os.walk(top, topdown=False):
        os.rmdir(folder)


def cgexec(cgroup, *command):
    # The guest's agent, and so all that it starts, is otherwise exempt from the OOM killer.
    return ["choom", "-n0", "--", "cgexec", "-g", f"memory:{cgroup}", *command]


def in_company(*command):
    """With a shell that stays in the cgroup."""
    return ["sh", "-c", '"$@"; exit $?', "-", *command]


def children(path):
    return sorted(child.name for child in path.iterdir() if child.is_dir())


@pytest.mark.debian(12, 13)
def test_in_a_service_it_is_a_scope_in_the_same_slice_that_stops_with_the_service(guest):
    parent = guest.slice("ceiling", MemoryMax="200M")
    command = ["memgovctl", "run", "--limit=50M", "sh", "-c", f"{SHOW[2]}; sleep 600"]
    unit = guest.service("scoped", *in_company(*command), slice=parent)
    unit.wait_for_output(f".scope {CEILING}")
    assert unit.output().startswith("/ceiling.slice/memgov-limit-")
    unit.stop()
    wait_for(lambda: children(parent.path) == [] and guest.pool("job") == (0, 0))


def test_it_never_takes_a_job_out_from_under_a_limit(guest):
    refused = guest.service("refused", *LIMITED, MemoryMax="100M")
    refused.wait_for_output("out from under the memory.max of /system.slice/refused.service")
    lower = guest.service("lower", *LIMITED, MemoryMax="40M")
    lower.wait_for_output(f"/system.slice/lower.service {40 << 20}")


def test_in_a_users_delegated_service_it_is_a_child_that_is_removed(guest):
    script = '"$@"; cat /proc/self/cgroup; sleep 600'
    unit = guest.service("own", "sh", "-c", script, "-", *LIMITED, MemoryMax="100M", Delegate="yes", User="nobody")
    unit.wait_for_output("0::/system.slice/own.service\n")
    cgroup, ceiling = unit.output().split()[:2]
    assert cgroup.startswith("/system.slice/own.service/memgov-limit-") and ceiling == CEILING
    assert children(unit.path) == [] and unit.read("cgroup.subtree_control").strip() == ""


@pytest.mark.debian(13)
def test_a_user_gets_a_scope_from_their_own_manager(guest):
    run("useradd", "builder")
    uid = run("id", "-u", "builder").stdout.strip()
    try:
        run("systemctl", "start", f"user@{uid}")
        as_user = ["setpriv", f"--reuid={uid}", "env", f"XDG_RUNTIME_DIR=/run/user/{uid}"]
        command = [word.replace("$", "$$") for word in in_company(*LIMITED)]
        shown = run(*as_user, "systemd-run", "--user", "--pipe", "--quiet", *command).stdout
        assert f"/user@{uid}.service/app.slice/memgov-limit-" in shown and shown.split()[1] == CEILING
    finally:
        run("systemctl", "stop", f"user@{uid}")
        run("userdel", "builder")


def test_without_systemd_it_is_a_child_or_a_sibling(tree):
    alone, with_others = cgexec("made/tight", *LIMITED), cgexec("made/free", *in_company(*LIMITED))
    for command, parent in ((alone, "/made/tight"), (with_others, "/made")):
        cgroup, ceiling = run(*command).stdout.split()
        assert cgroup.startswith(f"{parent}/memgov-limit-") and ceiling == CEILING
        assert (children(tree), children(tree / "tight")) == (["free", "tight"], [])
    refused = run(*cgexec("made/tight", *in_company(*LIMITED)), check=False)
    assert refused.returncode == 125 and "memory.max of /made/tight" in refused.stderr


def test_in_a_container_with_its_own_cgroupfs(tree):
    enter = 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; mount -t tmpfs none /run/systemd; "$@"; true'
    cgroup, ceiling = run(*cgexec("made/tight", "unshare", "-Cm", "sh", "-c", enter, "-", *LIMITED)).stdout.split()
    assert cgroup.startswith("/memgov-limit-") and ceiling == CEILING and children(tree / "tight") == []


# Linux 6.1 can kill the wrapper too, before the job's memory has come free.
@pytest.mark.debian(13)
def test_a_job_that_outgrows_its_ceiling_is_told_what_happened(tree):
    result = run(*cgexec("made/free", "memgovctl", "run", "--limit=30M", "hog", "--rate=50", "100"), check=False)
    assert result.returncode == -9 and "hog was" in result.stderr
    assert "under the limit of 30M on /made/" in result.stderr


def test_a_builds_steps_take_turns_within_its_ceiling(tree, tmp_path):
    (tmp_path / "Makefile").write_text("all: j1 j2 j3 j4 j5 j6\nj%:\n\thog --hold=500ms 40\n")
    run("memgovctl", "set", "--for=1min", "Pool.build.Max=6")
    run(*cgexec("made/free", "memgovctl", "jobserver", "--limit=110M", "--memory=42M", "make", "-C", tmp_path))
    run("memgovctl", "unset", "Pool.build.Max")


def test_jobs_that_cgexec_starts_take_turns(guest, tree):
    command = cgexec("made/tight", "memgovctl", "run", "--memory=60M", "hog", "--hold=500ms", "55")
    assert [job.wait() for job in [subprocess.Popen(command) for _ in range(4)]] == [0] * 4


def test_a_long_list_runs_under_a_small_limit(guest):
    cgroup = Cgroup("/listed", memory_max="64M", memory_swap_max=0)
    try:
        job = cgroup.spawn("memgovctl", "each", "hog", "--hold=100ms", stdin=subprocess.PIPE)
        assert job.communicate("20\n" * 20)[0].count("done") == 20 and cgroup.oom_kills() == 0
    finally:
        cgroup.remove()
