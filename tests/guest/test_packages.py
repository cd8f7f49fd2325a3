"""The Debian packages: install, upgrade and purge."""

import os
from pathlib import Path

import pytest

from support.daemon import ROOT
from support.systemd import run, systemctl
from support.waiting import wait_for

STAGE = ROOT / "build/stage"
PACKAGES = ["memgov", "libmemgov1", "libmemgov-dev", "python3-memgov", "libmemgov-java"]


@pytest.fixture
def debs():
    """With what `make install` put here out of the way."""
    for file in STAGE.rglob("*"):
        if not file.is_dir():
            ("/" / file.relative_to(STAGE)).unlink()
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    yield [next((ROOT / "extra/deb").glob(f"{name}_*.deb")) for name in PACKAGES]
    run("dpkg", "--purge", *PACKAGES)
    run("cp", "-R", "--preserve=mode", "--no-dereference", f"{STAGE}/.", "/")
    systemctl("daemon-reload")


@pytest.mark.debian(12)
def test_an_upgrade_keeps_permits_and_a_purge_leaves_nothing(debs, guest, tmp_path):
    run("dpkg", "--install", *debs)
    assert systemctl("is-enabled", "memgovd") == "enabled" and guest.status()["sensing"] == "bpf"
    script = "import memgov, time\nwith memgov.Client().permit(): time.sleep(600)"
    holder = guest.service("holder", "python3", "-c", script)
    wait_for(lambda: guest.pool("parser") == (1, 0))
    guest.ctl("run", "true")
    old = guest.pid()

    run("dpkg-deb", "--raw-extract", debs[0], tmp_path / "next")
    run("sed", "-i", "s/^Version: .*/&+1/", tmp_path / "next/DEBIAN/control")
    run("dpkg-deb", "-Znone", "--build", tmp_path / "next", tmp_path / "next.deb")
    run("dpkg", "--install", tmp_path / "next.deb")
    assert guest.group(holder)["granted"] == 1 and guest.pid() != old
    assert os.listdir("/var/lib/memgov")

    run("dpkg", "--purge", "memgov")
    assert not guest.daemon.running()
    left = ["/var/lib/memgov", "/run/memgov", "/etc/memgov.conf.d", "/usr/sbin/memgovd"]
    assert not any(map(os.path.lexists, [*left, *Path("/etc/systemd/system").rglob("memgovd*")]))
