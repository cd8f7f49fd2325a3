"""Living under systemd: the unit itself, notifications, trim requests and fallbacks."""

import os
import shutil
import time
from pathlib import Path

import pytest

from support.daemon import ROOT
from support.systemd import UNIT_FILES, run, systemctl
from support.waiting import wait_for

EAGER = "[Governor]\nThrottleAt=30%\nResumeAt=20%\nTrimInterval=500ms\n"


def crowded_slice(guest):
    parent = guest.slice("crowded", MemoryMax="200M", MemorySwapMax=0)
    return parent, guest.service("filler", "hog", "--hold=forever", 70, slice=parent, start=False)


@pytest.mark.debian(13)
def test_a_notify_service_held_past_its_start_timeout_still_starts(guest):
    guest.start("[Pool job]\nMax=1\n")
    blocker = guest.public()
    blocker.call("Acquire", pool="job")
    app = "import os, socket, time; s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); "
    app += "s.sendto(b'READY=1', os.environ['NOTIFY_SOCKET']); time.sleep(600)"
    command = ["memgovctl", "run", "python3", "-Sc", app]
    unit = guest.service("held", *command, Type="notify", TimeoutStartSec=2, start=False)
    unit.start("--no-block")
    wait_for(lambda: any(p["age_usec"] > 4e6 and not p["granted"] for p in guest.status()["permits"]), interval=0.5)
    assert unit.show("ActiveState") == "activating"
    assert "the pool job has granted 1 of its 1" in unit.show("StatusText")
    blocker.close()
    wait_for(lambda: unit.show("ActiveState") == "active")
    wait_for(lambda: guest.status()["permits"][0]["used_bytes"] > 0)
    unit.stop()
    assert unit.show("Result") == "success" and guest.pool("job") == (0, 0)


@pytest.mark.debian(12, 13)
def test_reload_status_and_exposure(guest):
    guest.start().write_policy("[Pool parser]\nMax=77\n")
    systemctl("reload", "memgovd")
    assert guest.status()["pools"][0]["max"] == 77
    assert "gates closed" in guest.daemon.show("StatusText")
    guest.write_policy("[Pool parser]\nMax=\x01\n")
    assert run("systemctl", "reload", "memgovd", check=False).returncode != 0
    assert guest.status()["pools"][0]["max"] == 77
    run("systemd-analyze", "security", "--threshold=32", "memgovd")


def test_trim_signal_and_trim_unit(guest):
    helper = guest.service("collector", "echo", "collected", start=False, Type="oneshot")
    guest.start(EAGER + f"[Group g]\nMatch=crowded.slice\nTrimSignal=SIGUSR1\nTrimUnit={helper}\n")
    parent, filler = crowded_slice(guest)
    script = "trap 'echo trimmed' USR1; echo ready; sleep 600 & while ! wait; do :; done"
    listener = guest.service("listener", "sh", "-c", script, slice=parent)
    listener.wait_for_output("ready")
    filler.start()
    listener.wait_for_output("trimmed")
    helper.wait_for_output("collected")
    assert filler.running() and len(listener.pids()) == 2


@pytest.mark.debian(13)
def test_an_sd_event_client_is_reached_after_a_restart_and_never_spins(guest):
    guest.start(EAGER)
    run("gcc", ROOT / "tests/guest/pressure-client.c", "-lsystemd", "-o", "/usr/local/bin/pressure-client")
    parent, filler = crowded_slice(guest)
    client = guest.service("client", "pressure-client", slice=parent, start=False, User="nobody")
    (UNIT_FILES / f"{client}.d").mkdir(exist_ok=True)
    shutil.copy("/usr/share/memgov/memory-pressure.conf", UNIT_FILES / f"{client}.d")
    client.start().wait_for_output("pressure")

    def events():
        return client.output().count("pressure")

    guest.stop()
    guest.start()
    guest.kill()
    assert events() == 1
    started = time.monotonic()
    filler.start()
    wait_for(lambda: events() >= 3)
    assert events() <= 2 + (time.monotonic() - started) / 0.5
    client.stop()
    assert not os.listdir("/run/memgov/pressure")


@pytest.mark.debian(12)
def test_a_jvm_whose_heap_fills_its_cgroup_is_judged_by_its_reports(guest):
    guest.start(Path("/usr/share/memgov/policies/ingestion.conf").read_text())
    build = os.environ["MEMGOV_BUILD"]
    java = ["java", "-Xms32m", "-Xmx32m", "-Xint", "-XX:+UseSerialGC", "-XX:+AlwaysPreTouch"]
    command = [*java, "-cp", f"{build}/memgov.jar:{build}/examples", "Consumer", 600]
    unit = guest.service("a-jvm", *command, slice=guest.slice("ingest"), MemoryMax="80M")
    wait_for(lambda: guest.limit(unit, "heap"), interval=0.3)
    assert guest.limit(unit) is None
    assert unit.wait() == "success" and int(unit.output().split()[2]) > 0


def test_without_bpf_it_polls_and_says_so(guest):
    guest.start(EAGER, CapabilityBoundingSet="~CAP_BPF")
    status = guest.status()
    assert status["sensing"] == "poll" and "could not be loaded" in status["notes"][0]
    parent, filler = crowded_slice(guest)
    filler.start()
    wait_for(lambda: guest.journal(f"MEMGOV_CGROUP={parent.cgroup}", "MEMGOV_GATE=closed"))


def test_without_root_it_runs_in_the_foreground(guest):
    settings = {"User": "nobody", "RuntimeDirectory": "own", "Environment": "MEMGOV_RUNTIME_DIR=/run/own"}
    guest.service("own", "memgovd", "--state-dir=/run/own/state", Type="notify", MemoryMax="99M", **settings)
    env = dict(os.environ, MEMGOV_RUNTIME_DIR="/run/own")
    shown = guest.ctl("run", "memgovctl", "status", env=env).stdout
    assert "sensing: poll" in shown and "without root" in shown and "/system.slice/own.service" in shown
