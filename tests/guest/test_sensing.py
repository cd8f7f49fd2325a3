"""What the daemon sees of a real kernel."""

import json
import os
from pathlib import Path

import pytest

from support import burst
from support.systemd import MIB, run, swap
from support.waiting import wait_for

SMALL = {"MemoryMax": "100M", "MemorySwapMax": 0}


@pytest.fixture
def guest(shared_guest):
    return shared_guest


@pytest.mark.debian(12, 13)
def test_the_tripwire_closes_the_gate_before_any_poll_would(guest):
    guest.reload("[Governor]\nCheckInterval=1d\nThrottleAt=60%\nResumeAt=50%\n")
    parent = guest.slice("trip", **SMALL)
    assert guest.status()["sensing"] == "bpf"
    guest.service("hog", "hog", "--hold=forever", "--rate=40", 80, slice=parent).wait_for_output("holding")
    (entry,) = wait_for(lambda: guest.journal(f"MEMGOV_CGROUP={parent.cgroup}", "MEMGOV_GATE=closed"))
    assert 60 * MIB <= int(entry["MEMGOV_USAGE_BYTES"]) < 78 * MIB
    assert int(entry["MEMGOV_LIMIT_BYTES"]) == 100 * MIB


@pytest.mark.debian(12, 13)
def test_allocation_rates_are_counted_for_each_cgroup(guest):
    busy = guest.service("busy", "hog", "--repeat=100000", 20)
    quiet = guest.service("quiet", "sleep", 600)
    wait_for(lambda: guest.group(busy)["allocation_bytes_per_second"] > 5 * MIB, interval=0.3)
    wait_for(lambda: guest.group(quiet)["allocation_bytes_per_second"] == 0, interval=0.3)


def test_an_ingester_pauses_and_resumes_and_without_the_gate_is_killed(guest):
    ingester = Path(os.environ["MEMGOV_BUILD"], "examples/ingester")
    guest.reload("[Governor]\nThrottleAt=80%\nResumeAt=60%\n")
    governed = guest.service("governed", str(ingester), 300, **SMALL)
    assert governed.wait() == "success"
    assert int(governed.output().split()[2]) >= 2
    assert guest.service("heedless", str(ingester), 300, "--no-gate", **SMALL).wait() in ("signal", "oom-kill")


def test_rereading_a_large_file_closes_no_gate_but_filling_tmpfs_does(guest):
    parent = guest.slice("files", **SMALL)
    run("fallocate", "-l", "200M", "/var/tmp/large")
    script = "for i in 1 2 3; do dd if=/var/tmp/large of=/dev/null bs=1M; done"
    assert guest.service("reader", "sh", "-c", script, slice=parent).wait() == "success"
    assert parent.fields("memory.events")["max"] > 0
    assert not guest.journal(f"MEMGOV_CGROUP={parent.cgroup}", "MEMGOV_GATE=closed")
    os.unlink("/var/tmp/large")
    guest.service("writer", "fallocate", "-l", "96M", "/dev/shm/fill", slice=parent).wait()
    guest.wait_for_gate(parent, "closed")
    os.unlink("/dev/shm/fill")
    guest.wait_for_gate(parent, "open")


def test_a_grandparents_limit_is_seen_and_so_is_a_change_to_it(guest):
    top, middle = guest.slice("top", MemoryMax="200M"), guest.slice("top-middle")
    script = "hog --hold=forever 60 & until memgovctl wait --max-wait=0 2>&1 | grep gate; do :; done"
    unit = guest.service("leaf", "sh", "-c", f"{script}; memgovctl wait; echo opened", slice=middle)
    unit.wait_for_output("holding")
    assert guest.limit(top)["gate"] == "open"
    guest.reload("[Governor]\nThrottleAt=50%\nResumeAt=45%\n")
    top.set(MemoryMax="100M")
    unit.wait_for_output("the gate of /top.slice is closed")
    top.set(MemoryMax="infinity", MemoryHigh="300M")
    unit.wait_for_output("opened")
    assert guest.limit(top)["limit_bytes"] == 300 * MIB


def test_a_stuck_gate_names_what_holds_the_memory(guest):
    guest.reload("[Governor]\nThrottleAt=50%\nResumeAt=45%\nStuckAfter=500ms\n")
    parent = guest.slice("stuck", **SMALL)
    guest.service("small", "hog", "--hold=forever", 5, slice=parent)
    large = guest.service("large", "hog", "--hold=forever", 60, slice=parent)
    (entry, *_) = wait_for(lambda: guest.journal("MEMGOV_EVENT=stuck", f"MEMGOV_CGROUP={parent.cgroup}"))
    assert f"held by {large.cgroup}" in entry["MESSAGE"] and guest.limit(parent)["stuck"]


@pytest.mark.debian(12, 13)
def test_swap_with_room_counts_as_free(guest):
    with swap(64):
        guest.reload("[Governor]\nThrottleAt=50%\nResumeAt=45%\n")
        unit = guest.service("swappable", "hog", "--hold=forever", 70, MemoryMax="100M")
        unit.wait_for_output("holding")
        guest.wait_for_gate(unit, "open")
        unit.set(MemorySwapMax=0)
        guest.wait_for_gate(unit, "closed")


def test_checking_an_open_gate_makes_no_system_call(guest):
    assert run("gate-check").returncode == 0


@pytest.mark.debian(13)
def test_varlinkctl_introspects_and_calls_both_interfaces(guest):
    public, admin = "/run/memgov/public/io.memgov", "/run/memgov/io.memgov.Admin"
    for socket in (public, admin):
        for name in json.loads(run("varlinkctl", "-j", "info", socket).stdout)["interfaces"]:
            result = run("varlinkctl", "introspect", socket, name)
            assert f"interface {name}" in result.stdout and not result.stderr
    assert json.loads(run("varlinkctl", "call", public, "io.memgov.GetState", "{}").stdout)["gate"] == "open"
    status = run("varlinkctl", "call", admin, "io.memgov.Admin.GetStatus", "{}").stdout
    assert json.loads(status)["sensing"] == "bpf"


def test_a_cgroups_name_stays_text_and_its_series_go_with_it(guest):
    folder = Path("/sys/fs/cgroup", os.fsdecode(b'a"b\\c\x1b[31m\xff'))
    folder.mkdir()
    (folder / "memory.max").write_text("64M")
    shown = guest.ctl("status").stdout + guest.ctl("metrics").stdout
    folder.rmdir()
    assert "\x1b" not in shown and '/a"b\\c\\x1b[31m\\xff ' in shown
    assert 'memgov_limit_bytes{cgroup="/a\\"b\\\\c\\\\x1b[31m\\\\xff",' in shown
    assert "[31m" not in guest.ctl("metrics").stdout


def test_a_recording_of_real_cgroups_replays_as_recorded(guest, tmp_path):
    guest.reload("[Governor]\nThrottleAt=70%\nResumeAt=60%\n")
    recorder = guest.service("recorder", "memgovctl", "record", tmp_path / "recording")
    recorder.wait_for_output("recording to")
    parent = guest.slice("recorded", **SMALL)
    jobs = burst.with_sizes([30, 10, 40, 20, 30, 10], hold=0.3)
    units = [guest.service(name, "sh", "-c", jobs, slice=parent) for name in ("one", "two")]
    assert [unit.wait() for unit in units] == ["success"] * 2
    guest.service("spike", "hog", "--hold=0.3", 80, slice=parent).wait()
    recorder.stop()
    summary = json.loads(guest.ctl("replay", "--json", tmp_path / "recording").stdout)
    assert summary["differences"] == 0 and summary["gates"][0]["recorded"]["times"] >= 1
    assert [row["replayed"]["granted"] for row in summary["requests"]] == [6, 6]
