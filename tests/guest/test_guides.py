"""The recipes of docs/guides.md, pasted as they are."""

import re
from pathlib import Path

import pytest

from support.daemon import ROOT
from support.systemd import run, systemctl


def blocks(title):
    section = (ROOT / "docs/guides.md").read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w*\n(.*?)```", section, re.S)


@pytest.fixture
def host(guest):
    guest.start()
    yield guest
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
