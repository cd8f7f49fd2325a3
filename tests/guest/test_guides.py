"""The commands of the README and the guides, pasted as they are."""

import re
from pathlib import Path

import pytest

from support import containers
from support.daemon import ROOT
from support.history import history
from support.systemd import run, systemctl
from support.waiting import wait_for


def section(title, page="docs/guides.md"):
    return re.split(f"(?m)^#+ {title}\n", (ROOT / page).read_text())[1].split("\n## ")[0]


def blocks(*where):
    return re.findall(r"```\w*\n(.*?)```", section(*where), re.S)


@pytest.fixture
def host(guest):
    guest.start()
    yield guest
    if list(Path("/etc/systemd/system").glob("*/zz-memgov.conf")):
        guest.ctl("adopt", "--undo", "*")
    slices = ["ci.slice", "batch.slice"]
    systemctl("stop", *slices)
    systemctl("revert", *slices, *guest.units)


@pytest.mark.debian(13)
def test_a_ci_host_with_two_teams(host):
    for team in ("web", "release"):
        host.service(f"runner-{team}", "sleep", 600, start=False)
    recipe, printed = blocks("A CI host")
    output = run("sh", "-ec", recipe).stdout
    assert set(printed.splitlines()) <= set(output.splitlines()) and "Warning" not in output
    weights = {group["cgroup"]: group["weight"] for group in host.call("GetStatus", cgroup="ci.slice")["groups"]}
    assert weights == {"/": 1, "/ci.slice/ci-web.slice": 1, "/ci.slice/ci-release.slice": 4}


@pytest.mark.debian(13)
def test_a_batch_host(host):
    job = host.service("import", "sleep", 600, start=False)
    run("sh", "-ec", blocks("A batch host")[0])
    job.start()
    (permit,) = host.status()["permits"]
    assert permit["cgroup"] == "/batch.slice/import.service" and permit["granted"]
    assert Path("/sys/fs/cgroup/batch.slice/memory.max").read_text() == f"{4 << 30}\n"


@pytest.mark.debian(13)
def test_the_readme(host, tmp_path):
    host.service("backup", "true", start=False)
    for name in ("convert", "nightly-import"):
        (tmp_path / name).write_text("#!/bin/sh\nexec hog --hold 300ms 20\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "Makefile").write_text("all:\n\t@./convert\n")
    (tmp_path / "a.log").write_text("text")
    (commands,) = blocks("Wrap a command", "README.md")
    output = run("sh", "-ec", commands + blocks("A list of jobs")[0], cwd=tmp_path).stdout
    assert output.count("done 20") == 3 and "Adopted backup.service" in output and "nightly-import" in output
    assert (tmp_path / "a.log.xz").exists()


@pytest.mark.debian(13)
def test_the_morning_after_has_the_output_that_is_shown(host):
    batch = host.slice("batch", MemoryMax="512M", MemorySwapMax=0)
    host.service("import", "memgovctl", "run", "hog", "--hold=300ms", 40, slice=batch, MemoryMax="132M").wait()
    host.service("index", "hog", "--leak", slice=batch, MemoryMax="60M").wait()
    wait_for(lambda: len(history(host, "batch.slice")) == 3, interval=0.3)
    for block in blocks("The morning after", "docs/morning-after.md"):
        command, heading, *_ = block.splitlines()
        output = run("sh", "-ec", command.removeprefix("$ ")).stdout
        shown, printed = (re.sub(r"[\d.]+\w?|\s+", "", text).rstrip("s") for text in (heading, output.splitlines()[0]))
        assert printed[:12] == shown[:12], output


@pytest.mark.debian(13)
def test_rolling_out(guest, tmp_path):
    guest.start("[Governor]\nObserve=yes\n")
    (tmp_path / "new.conf").write_text("[Governor]\nThrottleAt=80%\nResumeAt=70%\n")
    commands = re.findall(r"`((?:memgovctl|journalctl) [^`]*)`", section("Rolling out"))
    for command in commands:
        run("sh", "-ec", command.replace("1h", "1s"), cwd=tmp_path)
    assert len(commands) == 4 and (tmp_path / "out.svg").exists() and guest.status()["bypass"]


@pytest.mark.debian(13)
def test_containers(guest):
    guest.start()
    with containers.podman():
        recipe = blocks("podman and Docker", "docs/containers.md")[0]
        run("sh", "-ec", recipe.replace("IMAGE", f"--network=none {containers.IMAGE} sleep 600").replace("2G", "200M"))
        (permit,) = wait_for(lambda: guest.call("GetStatus", cgroup="import")["permits"])
        assert permit["granted"] and permit["owned_bytes"] == 0 and permit["claim_bytes"] <= 200 << 20
