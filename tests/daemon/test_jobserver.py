"""memgovctl jobserver, with real build tools."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.waiting import wait_for

THREE = "[Pool build]\nMax=3\n"
# Each job notes how many run beside it. The first ones wait until three have been seen together.
JOB = """#!/bin/sh
touch "running/$1"
for i in $(seq 300); do
    n=$(ls running | wc -l); echo "$n" >>counts
    [ "$n" -lt 3 ] || touch full
    [ ! -e full ] || break
    [ -z "$2" ] || [ "$i" -lt "$2" ] || break
    sleep .05
done
rm "running/$1"
"""
# Writes tokens that it never took, while one is on offer, and runs make once they have been read.
FORGER = """
import fcntl, os, select, termios
offers, returns = map(int, os.environ["MAKEFLAGS"].split("--jobserver-auth=")[1].split(","))
select.select([offers], [], [])
os.write(returns, b"++++++++")
while any(fcntl.ioctl(returns, termios.FIONREAD, bytes(4))):
    os.sched_yield()
os.execvp("make", ["make"])
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "running").mkdir()
    (tmp_path / "job").write_text(JOB)
    (tmp_path / "job").chmod(0o755)
    return tmp_path


def most_at_once(project):
    return max(map(int, (project / "counts").read_text().split()))


def makefile(project, recipe="./job $@", count=12):
    (project / "Makefile").write_text(f"all: {' '.join(f'j{i}' for i in range(count))}\nj%:\n\t@{recipe}\n")


@pytest.fixture(scope="module")
def ninja():
    """Debian 12's is too old to use a jobserver."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "memgov/ninja")
    if not (prefix / "bin/ninja").exists():
        if not shutil.which("micromamba"):
            pytest.skip("ninja 1.13 comes from conda-forge, and micromamba is not installed")
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "ninja>=1.13"], check=True)
    return prefix / "bin/ninja"


def test_make_runs_as_many_jobs_as_there_are_permits(daemon, project):
    makefile(project)
    result = daemon.start(THREE).ctl("jobserver", "make", cwd=project)
    assert most_at_once(project) == 3 and result.stderr == ""
    daemon.wait_for_pool("build", 0, 0)


def test_ninja(daemon, project, ninja):
    targets = "".join(f"build j{i}: job\n" for i in range(30))
    (project / "build.ninja").write_text(f"rule job\n  command = ./job $out 5\n{targets}")
    daemon.start(THREE).ctl("jobserver", ninja, cwd=project)
    assert most_at_once(project) == 3


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
def test_cargo(daemon, project):
    names = [f"c{i}" for i in range(5)]
    (project / "Cargo.toml").write_text(f"[workspace]\nresolver = '2'\nmembers = {names}\n")
    for name in names:
        (project / name / "src").mkdir(parents=True)
        (project / name / "src/lib.rs").touch()
        (project / name / "Cargo.toml").write_text(f"[package]\nname = '{name}'\nversion = '0.1.0'\n")
        run = f'std::process::Command::new("./job").arg("{name}").current_dir("..").status()'
        (project / name / "build.rs").write_text(f"fn main() {{ {run}.unwrap(); }}")
    daemon.start(THREE).ctl("jobserver", "cargo", "build", "--offline", cwd=project, timeout=200)
    assert most_at_once(project) == 3


def test_tokens_come_back_when_a_build_is_killed(daemon, project):
    makefile(project, "sleep 600")
    build = daemon.start(THREE).spawn_ctl("jobserver", "make", cwd=project)
    daemon.wait_for_pool("build", 3, 1)
    os.killpg(build.pid, signal.SIGKILL)
    daemon.wait_for_pool("build", 0, 0)


@pytest.mark.parametrize("style", ["pipe", "fifo"])
def test_idle_tokens_go_to_another_build(daemon, project, style):
    makefile(project)
    daemon.start("[Pool build]\nMax=4\n").spawn_ctl("jobserver", "--style", style, "sleep", "600")
    wait_for(lambda: daemon.pool("build")[0] >= 2)
    daemon.ctl("jobserver", "make", cwd=project)
    assert most_at_once(project) == 3


def test_extra_tokens_are_ignored(daemon, project):
    makefile(project)
    daemon.start(THREE).ctl("jobserver", "--style=pipe", sys.executable, "-c", FORGER, cwd=project)
    assert most_at_once(project) == 3


def test_it_warns_of_what_would_bypass_it(daemon, project):
    makefile(project, "true")
    assert "with -sj8, make ignores" in daemon.start().ctl("jobserver", "make", "-sj8", cwd=project).stderr
    (project / "ninja").write_text("#!/bin/sh\necho 1.11.1\n")
    (project / "ninja").chmod(0o755)
    assert "this ninja ignores" in daemon.ctl("jobserver", project / "ninja").stderr


def test_other_makeflags_are_kept(daemon):
    env = dict(daemon.env, MAKEFLAGS="k -j9 --jobserver-auth=3,4 -- A=b")
    flags = daemon.start().ctl("jobserver", "printenv", "MAKEFLAGS", env=env).stdout.split()
    assert flags[:2] == ["k", "-j"] and flags[3:] == ["--", "A=b"] and "3,4" not in flags[2]
