"""The gate as workloads see it: slots, watches and memgovctl wait."""

import os
import signal
import stat
import struct

from support.waiting import wait_for


def slot_of(daemon):
    return daemon.runtime / "public" / daemon.public().call("GetSlot")["slot"]


def gate_and_trims(slot):
    magic, version, gate, trims = struct.unpack("=4I", slot.read_bytes()[:16])
    assert (magic, version) == (0x4D474F56, 1)
    return gate, trims


def test_the_slot_follows_the_gate_and_outlives_the_daemon(daemon):
    slot = slot_of(daemon.start())
    assert gate_and_trims(slot) == (0, 0)
    daemon.close_gate()
    wait_for(lambda: gate_and_trims(slot) == (1, 1))
    beat = slot.read_bytes()[16:24]
    wait_for(lambda: slot.read_bytes()[16:24] != beat, "a heartbeat")
    assert slot_of(daemon.restart()) == slot
    assert gate_and_trims(slot) == (0, 1)
    assert stat.S_IMODE(slot.parent.stat().st_mode) == 0o711


def test_a_truncated_slot_does_not_hurt_the_daemon(daemon):
    os.truncate(slot_of(daemon.start()), 0)
    daemon.close_gate()
    assert daemon.public().call("GetState")["gate"] == "closed"


def test_a_watch_hears_of_the_gate_and_of_trims(daemon):
    watch = daemon.start().public()
    watch.send("Watch", more=True)
    assert watch.receive() == {"gate": "open", "trim": False}
    heap = daemon.close_gate()
    assert "the heap reported in" in watch.receive()["reason"]
    assert watch.receive()["trim"]
    heap.close()
    assert watch.receive()["gate"] == "open"


def test_overrides_of_the_mode_and_of_one_threshold(daemon):
    daemon.start().close_gate()

    def held():
        return daemon.ctl("wait", "--max-wait=0", check=False).returncode == 124

    assert held()
    daemon.ctl("set", "Governor.Mode=off")
    assert not held()
    daemon.ctl("unset", "governor.mode")
    assert held()
    refused = daemon.ctl("set", "Governor.ThrottleAt=85%", check=False)
    assert refused.returncode == 1 and "ThrottleAt=85%" in refused.stderr and "ResumeAt=90%" in refused.stderr
    assert held()
    daemon.ctl("bypass", "on")
    assert not held()
    assert daemon.restart().status()["bypass"]
    daemon.ctl("bypass", "on", "--for", "100ms")
    wait_for(lambda: not daemon.status()["bypass"])


def test_wait_says_why_and_returns_when_the_gate_opens(daemon):
    heap = daemon.start().close_gate()
    waiter = daemon.spawn_ctl("wait")
    assert "waiting: the gate of the heap" in waiter.stderr.readline()
    heap.close()
    assert waiter.wait() == 0


def test_a_closed_gate_opens_when_the_daemon_hangs(daemon):
    daemon.start().close_gate()
    waiter = daemon.spawn_ctl("wait")
    waiter.stderr.readline()
    daemon.process.send_signal(signal.SIGSTOP)
    assert waiter.wait(60) == 0


def test_a_heap_that_is_no_longer_reported_holds_nobody(daemon):
    reporter = daemon.start().public()
    assert reporter.call("ReportHeap", used_bytes=99, limit_bytes=100) == {"gate": "closed"}
    assert daemon.ctl("wait", "--quiet").returncode == 0
    assert reporter.call("ReportHeap", used_bytes=99, limit_bytes=100) == {"gate": "closed"}


def test_a_slot_that_a_new_daemon_does_not_know_is_retired(daemon):
    slot = slot_of(daemon.start())
    daemon.stop()
    for record in (daemon.runtime / "records/slots").iterdir():
        record.write_text("damaged")
    with slot.open("rb") as mapped:
        daemon.start()
        assert struct.unpack("=4I", mapped.read(16))[2] == 2 and not slot.exists()
