"""Real builds under the jobserver."""

import pytest

from support import compiling
from support.waiting import wait_for


@pytest.fixture
def guest(shared_guest):
    return shared_guest


@pytest.mark.debian(12)
def test_a_compile_that_is_killed_under_j12_completes(guest, tmp_path):
    guest.reload("[Pool build]\nMax=12\n")
    compiling.write_project(tmp_path)
    parent = guest.slice("compile", **compiling.LIMIT)
    greedy = guest.service("greedy", "make", "-C", tmp_path, "-j12", slice=parent)
    wait_for(parent.oom_kills, "an OOM kill", timeout=200, interval=0.2)
    greedy.stop()
    kills = parent.oom_kills()
    governed = guest.service("governed", "memgovctl", "jobserver", "make", "-BC", tmp_path, slice=parent)
    assert governed.wait(250) == "success"
    assert parent.oom_kills() == kills and compiling.count_built(tmp_path) == compiling.FILES


@pytest.mark.parametrize("style", ["pipe", pytest.param("fifo", marks=pytest.mark.debian(13))])
def test_two_builds_share_by_weight_and_a_killed_ones_tokens_go_to_the_other(guest, tmp_path, style):
    guest.reload("[Pool build]\nMax=8\n[Group heavy]\nMatch=**/heavy.service\nWeight=3\n")
    targets = " ".join(f"j{number}" for number in range(2000))
    (tmp_path / "Makefile").write_text(f"all: {targets}\nj%:\n\t@sleep 1\n")
    command = ["memgovctl", "jobserver", "--memory=1M", f"--style={style}", "make", "-rsC", tmp_path]

    def holding(*counts):
        return lambda: [guest.group(unit)["granted"] for unit in units[: len(counts)]] == [*counts]

    units = [guest.service("light", *command)]
    wait_for(holding(8), interval=0.2)
    units.append(guest.service("heavy", *command))
    wait_for(holding(2, 6), "a split of 2 to 6", interval=0.2)
    (units[1].path / "cgroup.kill").write_text("1")
    wait_for(holding(8), interval=0.2)


@pytest.mark.debian(13)
def test_a_late_team_with_one_build_gets_its_share_beside_six(guest, tmp_path):
    guest.reload("[Pool build]\nMax=16\n[Group teams]\nMatch=teams.slice/*\n")
    parent = guest.slice("teams", MemoryMax="1G", MemorySwapMax=0)
    targets = " ".join(f"j{number}" for number in range(500))
    (tmp_path / "Makefile").write_text(f"all: {targets}\nj%:\n\t@sleep 1; echo >>$(TEAM)\n")
    build = f"memgovctl jobserver --quiet --memory 150M make -rsC {tmp_path}"

    def steps(team):
        return (tmp_path / team).stat().st_size if (tmp_path / team).exists() else 0

    guest.service("early", "sh", "-c", f"{build} TEAM=early & " * 6 + "wait", slice=parent)
    wait_for(lambda: steps("early") >= 6, interval=0.2)
    guest.service("late", "sh", "-c", f"{build} TEAM=late", slice=parent)
    wait_for(lambda: steps("late") >= 3, interval=0.2)
    early, late = steps("early"), steps("late")
    wait_for(lambda: steps("early") + steps("late") >= early + late + 48, interval=0.2)
    early, late = steps("early") - early, steps("late") - late
    print(f"early {early}, late {late}")
    assert 0.3 <= late / (early + late) <= 0.7


@pytest.mark.debian(13)
def test_a_failed_step_teaches_no_size_where_its_status_is_out_of_reach(guest, tmp_path):
    (tmp_path / "Makefile").write_text("all:\n\t@sleep 1; exit 1\n")
    assert guest.ctl("jobserver", "--name=broken", "make", "-C", tmp_path, check=False).returncode == 2
    assert "broken" not in guest.ctl("sizes").stdout
