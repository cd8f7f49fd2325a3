"""`make test-upgrade`: from the package of an earlier commit to this one, while jobs are held and paused."""

import subprocess
from pathlib import Path

import pytest

from guest import test_packages
from support import restarts
from support.daemon import ROOT
from support.systemd import run
from support.waiting import wait_for

debs = test_packages.debs


# So that the jobs are paused, are growing, or have yet to grow when the daemon changes.
@pytest.mark.parametrize("grow_after", ["0s", "2s", "3s", "4s"])
def test_an_upgrade_in_mid_burst_loses_no_job_that_was_not_lost_anyway(debs, guest, grow_after):
    guest.write_policy(restarts.POLICY)
    run("dpkg", "--install", *(ROOT / "extra/earlier").glob("memgov_*.deb"))
    anyway = restarts.Loads(guest, grow_after).start().lost()
    guest.remove_units()
    old = guest.pid()
    loads = restarts.Loads(guest, grow_after).start()
    wait_for(lambda: sum(unit.paused() for unit in loads.held) == 4)
    # dpkg goes on for seconds after the daemon has changed, and the burst may be over by then.
    with subprocess.Popen(["dpkg", "--install", debs[0]]) as dpkg:
        wait_for(lambda: not Path(f"/proc/{old}").exists())
        assert any(unit.paused() for unit in loads.held)
    assert dpkg.returncode == 0
    lost = loads.lost()
    print(f"lost undisturbed: {anyway}; with the upgrade: {lost}")
    assert all(lost[name] <= anyway[name] for name in lost)
    wait_for(lambda: [parent.read("memory.high") for parent in (loads.slices[0], loads.slices[2])] == ["max"] * 2)
