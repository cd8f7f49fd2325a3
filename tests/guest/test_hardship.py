"""The daemon when the whole guest is out of memory, and when its own calls fail."""

from contextlib import suppress
from pathlib import Path

import pytest

from support.cgroups import Cgroup, bpf_entries
from support.processes import stopped
from support.systemd import MIB, swap
from support.varlink import VarlinkError
from support.waiting import wait_for


def oom_kills():
    return int(Path("/proc/vmstat").read_text().split("oom_kill ")[1].split()[0])


@pytest.mark.parametrize(
    "swap_mib", [pytest.param(0, marks=pytest.mark.debian(13)), pytest.param(64, marks=pytest.mark.debian(12))]
)
def test_it_answers_and_feeds_its_watchdog_while_the_guest_is_out_of_memory(guest, swap_mib):
    guest.start("[Governor]\nGuard=no\n", WatchdogSec=10)
    pid, kills = guest.pid(), oom_kills()
    with swap(swap_mib):
        guest.service("ballast", "hog", "--huge", "--hold=forever", 1500, OOMScoreAdjust=-900).wait_for_output("holding")
        leaker = guest.service("leaker", "hog", "--leak", Restart="always", OOMScoreAdjust=1000)
        while oom_kills() < kills + 3:
            with guest.public() as workload:
                assert workload.call("Acquire", catch_up=True)["permit"] and guest.status()["sensing"] == "bpf"
        leaker.stop()
        guest.remove_units()
    assert guest.pid() == pid and guest.daemon.show("NRestarts") == "0"
    assert guest.journal(f"_PID={pid}", "MEMGOV_LIMIT_KIND=host", "MEMGOV_GATE=closed")


@pytest.mark.debian(13)
def test_an_adoption_that_fails_at_any_point_is_undone_and_tried_again(rig):
    rig.bpf = True
    rig.cgroup("anchor")
    admin = rig.start("[Group g]\nMatch=rig/*\n", faulty=True).admin()
    admin.call("GetPlan")
    before, entries = rig.footprint(), bpf_entries()

    def limits():
        with suppress(VarlinkError):
            return [limit["limit_bytes"] for limit in admin.call("GetStatus", cgroup="/rig/new")["limits"]]

    for number in rig.each_failure():
        with stopped(rig.process.pid):
            cgroup = Cgroup("/rig/new", memory_max="50M")
        wait_for(lambda: not rig.fault.exists() or f"{cgroup.path}/memory.current" in rig.footprint())
        rig.disarm()
        wait_for(lambda: 50 * MIB in (limits() or []), f"adoption after failure {number}")
        cgroup.remove()
        rig.wait_for_footprint(before)
    assert number > 15
    assert bpf_entries() == entries
