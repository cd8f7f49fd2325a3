"""memgovctl jobserver, with real build tools."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.daemon import CTL, PROGRAMS
from support.fetching import from_conda_forge
from support.processes import state, stopped
from support.waiting import wait_for

HOG = PROGRAMS / "hog"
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
COUNTER = """
import os
auth = os.environ["MAKEFLAGS"].split("--jobserver-auth=")[1]
path = auth[5:] if auth.startswith("fifo:") else "/proc/self/fd/" + auth.split(",")[0]
print(1 + len(os.read(os.open(path, os.O_RDONLY | os.O_NONBLOCK), 100)))
"""

needs_cargo = pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")


@pytest.fixture(autouse=True)
def own_tmpdir(daemon):
    """A jobserver that is killed leaves its FIFO there."""
    daemon.env["TMPDIR"] = str(daemon.folder)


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


def make_4_4():
    return from_conda_forge("make", "make>=4.4") / "bin/make"


@pytest.fixture(scope="module")
def ninja():
    """Debian 12's is too old to use a jobserver."""
    return from_conda_forge("ninja", "ninja>=1.13") / "bin/ninja"


@pytest.fixture(scope="module", params=["system", "4.4"])
def make(request):
    """Debian 12's cannot use a FIFO."""
    return "make" if request.param == "system" else make_4_4()


def make_running(project, recipe, make="make"):
    (project / "outer.mk").write_text(f"all:\n\t@{recipe}\n")
    return [make, "-f", "outer.mk"]


def ninja_file(project):
    targets = "".join(f"build j{i}: job\n" for i in range(30))
    (project / "build.ninja").write_text(f"rule job\n  command = ./job $out 5\n{targets}")


def workspace(project, count, work):
    """Each crate's build script runs work(its name)."""
    names = [f"c{i}" for i in range(count)]
    (project / "Cargo.toml").write_text(f"[workspace]\nresolver = '2'\nmembers = {names}\n")
    for name in names:
        (project / name / "src").mkdir(parents=True)
        (project / name / "src/lib.rs").touch()
        (project / name / "Cargo.toml").write_text(f"[package]\nname = '{name}'\nversion = '0.1.0'\n")
        run = f'std::process::Command::new("sh").args(["-c", "{work(name)}"]).current_dir("..").status()'
        (project / name / "build.rs").write_text(f"fn main() {{ assert!({run}.unwrap().success()); }}")


def steps(daemon):
    """The names of the permits that steps hold, and what each reserves."""
    held = [permit for permit in daemon.status()["permits"] if permit["granted"]]
    return sorted((p["name"], p["reserved_bytes"] >> 20) for p in held if not p["name"].endswith("(step)"))


def stopped_below(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(state(c) == "T" or stopped_below(c) for c in children)


def test_make_runs_as_many_jobs_as_there_are_permits(daemon, project, make):
    makefile(project)
    result = daemon.start(THREE).ctl("jobserver", make, cwd=project)
    assert most_at_once(project) == 3 and result.stderr == ""
    daemon.wait_for_pool("build", 0, 0)


def test_make_through_a_script_that_closes_descriptors(daemon, project, make):
    makefile(project)
    script = f"import subprocess; subprocess.run(['{make}'], check=True)"
    result = daemon.start(THREE).ctl("jobserver", sys.executable, "-c", script, cwd=project)
    assert most_at_once(project) == 3 and "jobserver unavailable" not in result.stderr


def test_a_make_that_its_parent_does_not_know_of(daemon, project):
    make = make_4_4()
    makefile(project)
    result = daemon.start(THREE).ctl("jobserver", *make_running(project, make, make), cwd=project)
    assert most_at_once(project) == 3 and result.stderr == ""


@pytest.mark.parametrize("starter", ["itself", "a script", "make", "cmake"])
def test_ninja(daemon, project, ninja, starter):
    ninja_file(project)
    if starter == "cmake":
        targets = "".join(f"add_custom_target(j{i} ALL ./job j{i} 5)\n" for i in range(30))
        (project / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.10)\nproject(p NONE)\n{targets}")
        subprocess.run(["cmake", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", "."], cwd=project, check=True)
    command = {
        "itself": [ninja],
        "a script": ["sh", "-c", f"{ninja}; true"],
        "make": make_running(project, f"{ninja}"),
        "cmake": ["cmake", "--build", "."],
    }
    result = daemon.start(THREE).ctl("jobserver", *command[starter], cwd=project)
    assert most_at_once(project) == 3 and "Jobserver mode detected" in result.stdout and result.stderr == ""


@needs_cargo
@pytest.mark.parametrize("starter", ["itself", "make"])
def test_cargo(daemon, project, starter):
    # A build script that runs make gives it what cargo was given.
    workspace(project, 5, lambda name: f"MAKEFLAGS=$CARGO_MAKEFLAGS make -f/dev/null --eval=x: && ./job {name}")
    command = make_running(project, "cargo build --offline") if starter == "make" else ["cargo", "build", "--offline"]
    result = daemon.start(THREE).ctl("jobserver", *command, cwd=project, timeout=200)
    assert most_at_once(project) == 3 and "jobserver" not in result.stderr


@needs_cargo
def test_a_second_build_gets_a_turn_when_one_of_cargos_steps_ends(daemon, project):
    workspace(project, 6, lambda name: f"touch running/{name}; while [ -e running/{name} ]; do sleep .05; done")
    daemon.start("[Pool build]\nMax=2\n").spawn_ctl("jobserver", "cargo", "build", "--offline", cwd=project)
    wait_for(lambda: len(list(project.glob("running/*"))) == 2, timeout=200)
    second = daemon.spawn_ctl("jobserver", "echo", "built")
    wait_for(lambda: any(permit["pid"] == second.pid for permit in daemon.status()["permits"]))
    # Two, since cargo's own request may be ahead of the second build's.
    for step in list(project.glob("running/*")):
        step.unlink()
    assert second.communicate(timeout=60)[0] == "built\n"


@pytest.mark.parametrize("style", ["pipe", "fifo"])
def test_a_tool_that_counts_the_tokens_once_finds_them_all(daemon, style):
    options = ["--memory=1M", "--style", style]
    daemon.start("[Pool build]\nMax=16\n")
    assert daemon.ctl("jobserver", *options, sys.executable, "-c", COUNTER).stdout == "16\n"


@pytest.mark.parametrize("recipe", ["sleep .2", "true"], ids=["long steps", "steps too short to see"])
def test_builds_take_turns_with_their_last_permit(daemon, project, recipe):
    makefile(project, recipe, count=100000 if recipe == "true" else 2000)
    daemon.start("[Pool build]\nMax=2\n")
    endless = [daemon.spawn_ctl("jobserver", "make", "-r", cwd=project) for _ in range(3)]
    daemon.wait_for_pool("build", 2, 3)
    daemon.ctl("jobserver", "make", "-r", "j1", "j2", "j3", cwd=project)
    assert [build.poll() for build in endless] == [None] * 3


def test_a_build_goes_on_behind_a_closed_gate(daemon, project):
    makefile(project, "while [ ! -e go ]; do sleep .05; done; sleep .1", count=6)
    build = daemon.start(THREE).spawn_ctl("jobserver", "--memory=10M", "make", cwd=project)
    wait_for(lambda: len(steps(daemon)) == 3)
    daemon.close_gate()
    (project / "go").touch()
    assert build.wait(60) == 0


def test_a_slow_daemon_does_not_cost_a_build_its_way_past_a_closed_gate(daemon, project):
    """Later steps last longer than the jobserver waits for an answer, so that it finds them."""
    makefile(project, "[ $@ = j0 ] || sleep 2; touch running/$@; until [ $@ != j0 -o -e go ]; do sleep .05; done", count=4)
    build = daemon.start("[Pool build]\nMax=1\n").spawn_ctl("jobserver", "--memory=10M", "make", cwd=project)
    wait_for(lambda: steps(daemon) and (project / "running/j0").exists())
    daemon.close_gate()
    with stopped(daemon.process.pid):
        (project / "go").touch()
        wait_for((project / "running/j1").exists)
    assert build.wait(60) == 0


def test_a_build_goes_on_without_the_daemon(daemon, project):
    makefile(project, "while [ ! -e go ]; do sleep .05; done; sleep .1", count=6)
    build = daemon.start(THREE).spawn_ctl("jobserver", "make", cwd=project)
    wait_for(lambda: len(steps(daemon)) == 3)
    daemon.kill()
    (project / "go").touch()
    assert build.wait(60) == 0


def test_nested_builds_and_commands_do_not_deadlock(daemon, project):
    recipes = {"a": "sleep .1; $(MAKE) c", "b": f"sleep .1; {CTL} jobserver make c", "c": f"{CTL} run sleep .1"}
    (project / "Makefile").write_text("all: a b\n" + "".join(f"{name}:\n\t{r}\n" for name, r in recipes.items()))
    daemon.start("[Pool build]\nMax=1\n[Pool job]\nMax=1\n").ctl("jobserver", "make", cwd=project)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_steps_that_have_no_token_are_stopped_and_never_left_so(daemon, project, ending):
    makefile(project, "sleep 600", count=5)
    daemon.start("[Pool build]\nMax=2\n")
    build = daemon.spawn_ctl("jobserver", "sh", "-c", "echo $$; exec make -j5", cwd=project)
    make = int(build.stdout.readline())
    wait_for(lambda: stopped_below(make) == 3 and daemon.pool("build") == (2, 3))
    wait_for(lambda: "steps with tokens for 1; each is stopped" in build.stderr.readline())
    getattr(build, ending)()
    build.wait(60)
    wait_for(lambda: not Path(f"/proc/{make}").exists() or stopped_below(make) == 0)


def test_each_step_has_its_own_name_and_size(daemon, project):
    (project / "light").symlink_to(HOG)
    (project / "heavy").symlink_to(HOG)
    recipes = "a:\n\t./light --hold=$(T) 5\nb:\n\tnice ./heavy --hold=$(T) 100\n"
    (project / "Makefile").write_text(f"all: a b\n{recipes}")
    daemon.start(THREE)
    for _ in range(8):
        daemon.ctl("jobserver", "make", "T=300ms", cwd=project)
    daemon.spawn_ctl("jobserver", "make", "T=forever", cwd=project)
    (heavy, heavy_mib), (light, light_mib) = wait_for(lambda: len(found := steps(daemon)) == 2 and found)
    assert (heavy, light) == ("heavy", "light") and 100 <= heavy_mib < 150 and light_mib < 50


@pytest.mark.parametrize("ending", ["exit 1", "kill -TERM 0"], ids=["fails", "is stopped"])
def test_a_build_that_does_not_finish_teaches_no_smaller_size(daemon, project, ending):
    def reserved():
        """What the build starts with, and what its step has."""
        (project / "job").write_text("#!/bin/sh\nsleep 600")
        blocker = daemon.hold(pool="build")
        build = daemon.spawn_ctl("jobserver", "make", cwd=project)
        daemon.wait_for_pool("build", 1, 1)
        first = next(permit["reserved_bytes"] for permit in daemon.status()["permits"] if not permit["granted"])
        blocker.connection.call("Release", permit=blocker.grant["permit"])
        sizes = first >> 20, wait_for(lambda: steps(daemon))[0][1]
        os.killpg(build.pid, signal.SIGKILL)
        daemon.wait_for_pool("build", 0, 0)
        return sizes

    makefile(project, count=1)
    daemon.start("[Pool build]\nMax=1\n")
    before = reserved()
    (project / "job").write_text(f"#!/bin/sh\nsleep .1; {ending}")
    for _ in range(4):
        assert daemon.spawn_ctl("jobserver", "make", cwd=project).wait(60) != 0
    assert all(now > then / 2 for now, then in zip(reserved(), before))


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


def test_idle_tokens_stay_on_offer_until_someone_minds(daemon):
    def offered():
        return {permit["id"] for permit in daemon.status()["permits"] if permit["granted"]}

    build = daemon.start("[Pool build]\nMax=4\n").spawn_ctl("jobserver", "sh", "-c", "read a; sleep 1.5; echo; read b")
    daemon.wait_for_pool("build", 4, 0)
    before = offered()
    print(file=build.stdin, flush=True)
    build.stdout.readline()
    assert offered() == before
    daemon.close_gate()
    wait_for(lambda: len(offered()) == 1)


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


@pytest.mark.parametrize(
    "given, options, variables",
    [
        ("k -j9 --jobserver-auth=3,4 -- A=b", "k", " -- A=b"),
        ("-j 8", "", ""),
        ("-s --jobs 8 -k", "-s -k", ""),
        ("-kj8\t--jobs=2", "-k", ""),
        ("sj 4 -l 3", "s -l 3", ""),
        ("--jobserver-style=fifo -Idir\\ j -- A=x\\ -j\\ 2", "-Idir\\ j", " -- A=x\\ -j\\ 2"),
    ],
)
def test_other_makeflags_are_kept(daemon, given, options, variables):
    env = dict(daemon.env, MAKEFLAGS=given)
    flags = daemon.start().ctl("jobserver", "printenv", "MAKEFLAGS", env=env).stdout
    assert re.sub(r"-j --jobserver-auth=fifo:\S+", "OURS", flags) == f"{options} OURS{variables}\n".lstrip()


def test_make_gets_its_variables_and_no_false_warning(daemon, make):
    env = dict(daemon.env, MAKEFLAGS="-j 8 -- A=a\\ b#c,d)$$e", GNUMAKEFLAGS="-j 2 -s")
    options = [] if make == "make" else ["--jobserver-style=fifo"]
    command = [make, *options, "-f/dev/null", "--eval=x:;echo '$(value A)'"]
    result = daemon.start().ctl("jobserver", *command, env=env)
    assert (result.stdout, result.stderr) == (subprocess.check_output(command, env=env, text=True), "")


def test_a_small_step_passes_a_large_one_that_waits(daemon, project):
    daemon.start("[Pool build]\nMax=2\n[Group root]\nMatch=/\nMaxReserved=110M\n")
    large = f"{HOG} --hold 300ms 60; until [ -e passed ]; do sleep .05; done"
    steps = {"early": "sleep .2", "large1": large, "large2": large, "small": "sleep .2; touch passed"}
    (project / "Makefile").write_text(f"all: {' '.join(steps)}\n" + "".join(f"{k}:\n\t@{v}\n" for k, v in steps.items()))
    (project / "passed").touch()
    # Until no size is in doubt.
    for _ in range(8):
        daemon.ctl("jobserver", "make", cwd=project)
    (project / "passed").unlink()
    assert daemon.ctl("jobserver", "make", cwd=project).stdout.count("done 60") == 2
