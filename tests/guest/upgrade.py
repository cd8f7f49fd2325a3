"""`make test-upgrade`: from the package of an earlier commit to this one, while jobs are held and paused."""

import subprocess
from pathlib import Path

from guest import test_packages
from support import restarts
from support.daemon import ROOT
from support.systemd import run
from support.waiting import wait_for

debs = test_packages.debs


def test_an_upgrade_in_mid_burst_loses_no_job(debs, guest):
    guest.write_policy(restarts.POLICY)
    run("dpkg", "--install", *(ROOT / "extra/earlier").glob("memgov_*.deb"))
    old = guest.pid()
    loads = restarts.Loads(guest).start()
    wait_for(lambda: sum(unit.paused() for unit in loads.held) == 4)
    # dpkg goes on for seconds after the daemon has changed, and the burst may be over by then.
    with subprocess.Popen(["dpkg", "--install", debs[0]]) as dpkg:
        wait_for(lambda: not Path(f"/proc/{old}").exists())
        assert any(unit.paused() for unit in loads.held)
    assert dpkg.returncode == 0
    loads.check_that_all_finish()
