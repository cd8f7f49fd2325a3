"""Permits on the real daemon: waiting, death and restarts."""

import os
import shutil
import subprocess

import pytest

from support.daemon import PROGRAMS, ROOT
from support.varlink import VarlinkError, refusal
from support.waiting import wait_for

ONE = "[Pool parser]\nMax=1\n"


def queue(daemon, **parameters):
    connection = daemon.public()
    connection.send("Acquire", more=True, **parameters)
    assert connection.receive()["waiting"]
    return connection


def granted(connection):
    while "waiting" in (reply := connection.receive()):
        pass
    return reply


def test_a_release_goes_to_one_waiter_and_a_closed_one_is_passed_over(daemon):
    holder = daemon.start(ONE).hold()
    gone, second, third = queue(daemon), queue(daemon), queue(daemon)
    gone.close()
    daemon.wait_for_pool("parser", 1, 2)
    holder.connection.call("Release", permit=holder.grant["permit"])
    assert granted(second)["permit"] != holder.grant["permit"]
    assert daemon.pool("parser") == (1, 1)
    second.close()
    assert granted(third)


def test_a_permit_lasts_until_the_connection_and_every_writer_are_gone(daemon):
    holder = daemon.start(ONE).hold()
    holder.fifo.write(b"noise" * 1000)
    holder.connection.close()
    waiter = queue(daemon)
    assert daemon.pool("parser") == (1, 1)
    holder.fifo.close()
    assert granted(waiter)
    waiter.close()
    wait_for(lambda: not os.listdir(daemon.runtime / "public/permits"))
    assert not os.listdir(daemon.runtime / "records/permits")


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_restart_loses_no_permit_and_keeps_none_that_ended(daemon, ending):
    daemon.start("[Pool parser]\nMax=3\n")
    kept, died, released = daemon.hold(lane="x", bytes=1234), daemon.hold(), daemon.hold()
    released.connection.call("Release", permit=released.grant["permit"])
    getattr(daemon, ending)()
    died.fifo.close()
    (permit,) = daemon.start().status()["permits"]
    assert (permit["lane"], permit["reserved_bytes"], permit["pid"]) == ("x", 1234, os.getpid())
    assert refusal(daemon.public(), "Acquire", lane="x", wait=False) == "WouldWait"
    daemon.public().call("Release", permit=kept.grant["permit"])
    assert daemon.pool("parser") == (0, 0)


def test_damaged_records_do_not_stop_a_start(daemon):
    daemon.start().hold()
    daemon.public().call("GetSlot")
    daemon.kill()
    for record in (daemon.runtime / "records").glob("*/*"):
        record.write_text('{"version":1,')
    assert daemon.start().pool("parser") == (0, 0)
    assert not os.listdir(daemon.runtime / "public/permits")


def test_a_grant_that_cannot_be_recorded_is_not_made(daemon):
    daemon.start()
    shutil.rmtree(daemon.runtime / "records/permits")
    assert refusal(daemon.public(), "Acquire") == "Failed"
    assert daemon.pool("parser") == (0, 0)


def test_refusals(daemon):
    holder = daemon.start(ONE + "[Pool extra]\nMax=1\n").hold(pool="extra")
    assert refusal(holder.connection, "Acquire") == "AlreadyHolding"
    assert refusal(daemon.public(), "Acquire", pool="none") == "UnknownPool"
    assert refusal(daemon.public(), "Acquire", bytes=1 << 60) == "TooLarge"
    waiter = queue(daemon, pool="extra")
    daemon.write_policy(ONE)
    daemon.ctl("reload")
    with pytest.raises(VarlinkError, match="UnknownPool"):
        granted(waiter)
    assert daemon.pool("extra") == (1, 0)


def test_a_closed_gate_holds_requests_but_not_catch_up_work(daemon):
    heap = daemon.start("[Pool parser]\nMax=2\n").close_gate()
    waiter = queue(daemon)
    assert daemon.hold(catch_up=True)
    heap.close()
    assert granted(waiter)


@pytest.mark.parametrize("flavour", ["asan", "tsan"])
def test_threads_keep_to_the_limit_through_gates_and_restarts(daemon, flavour):
    daemon.start("[Pool parser]\nMax=2\n")
    program = PROGRAMS / "threads" if flavour == "asan" else ROOT / "build/tsan/tests/programs/threads"
    # ThreadSanitizer cannot cope with the widest address randomization of new kernels.
    client = daemon.spawn("setarch", "-R", program, "2", "1500", stdout=subprocess.PIPE)
    for _ in range(3):
        wait_for(lambda: daemon.pool("parser") != (0, 0) or client.poll() is not None)
        daemon.close_gate().close()
        daemon.restart()
    assert client.communicate(timeout=120)[0] == "finished\n" and client.returncode == 0
    daemon.wait_for_pool("parser", 0, 0)


def test_a_restart_changes_no_reservation_no_place_and_no_age(daemon):
    holder = daemon.start(ONE).public()
    grant = holder.call("Acquire", learn=True, name="job")
    fifo = os.open(daemon.runtime / "public" / grant["fifo"], os.O_WRONLY)

    def reserved():
        daemon.public().call("ReportUse", permit=grant["permit"], bytes=20 << 20)
        return daemon.status()["permits"][0]["reserved_bytes"]

    wait_for(lambda: reserved() < grant["reserved_bytes"], "the guess to shrink", interval=0.2)
    shrunk = reserved()
    places = {}
    for name in "abc":
        waiter = daemon.public()
        waiter.send("Acquire", more=True, name=name)
        places[name] = waiter.receive()["place"]
    ages = {entry["name"]: entry["age_usec"] for entry in daemon.status()["permits"]}
    daemon.stop()
    daemon.start()
    assert 20 << 20 < reserved() <= shrunk
    os.close(fifo)
    waiters = {name: queue(daemon, name=name, place=places[name]) for name in "cb"}
    assert all(entry["age_usec"] > ages[entry["name"]] for entry in daemon.status()["permits"])
    waiters["a"] = daemon.public()
    waiters["a"].send("Acquire", more=True, name="a", place=places["a"])
    for name in "abc":
        assert granted(waiters[name])
        waiters[name].close()


def test_a_place_counts_only_if_it_was_kept_and_only_once(daemon):
    def place_given(**claim):
        connection = daemon.public()
        connection.send("Acquire", more=True, **claim)
        return connection, connection.receive()["place"]

    daemon.start(ONE).hold()
    first, place = place_given()
    assert place_given(place=1)[1] > place and place_given(place=place)[1] > place
    first.close()
    daemon.wait_for_pool("parser", 1, 2)
    assert place_given(place=place)[1] == place and place_given(place=place)[1] > place
    daemon.stop()
    daemon.start()
    assert place_given(place=1)[1] > place
    assert place_given(place=place)[1] == place and place_given(place=place)[1] > place


def test_bypass_says_what_it_releases(daemon):
    daemon.start(ONE).hold()
    waiters = [queue(daemon, bytes=10 << 20) for _ in range(2)]
    assert daemon.ctl("bypass", "on").stdout == "Releasing 2 waiting or paused jobs at once, with a need of 20M\n"
    assert all(map(granted, waiters))


def test_a_heap_does_not_size_the_work_of_other_processes(daemon):
    heap = daemon.start().public()
    heap.call("ReportHeap", used_bytes=1 << 20, limit_bytes=16 << 20)
    daemon.ctl("run", "--max-wait=60s", "--memory=100M", "--", "true")


def test_a_group_that_starves_is_in_health(daemon):
    def health():
        heap.call("ReportHeap", used_bytes=80 << 20, limit_bytes=100 << 20)
        return daemon.ctl("health", check=False).stdout

    heap = daemon.start("[Governor]\nStuckAfter=1s\n").public()
    assert "OK" in health()
    queue(daemon, bytes=50 << 20)
    wait_for(lambda: "has waited for" in health(), interval=0.2)
