"""Varlink on both sockets, and clients that misbehave."""

import json
import socket
import stat

import pytest

from support.daemon import ROOT
from support.varlink import VarlinkError, refusal
from support.waiting import wait_for


def test_each_socket_describes_only_its_own_interfaces(daemon):
    daemon.start()
    public, admin = daemon.public(), daemon.admin()
    assert public.call("org.varlink.service.GetInfo")["interfaces"] == ["io.memgov", "org.varlink.service"]
    for name in admin.call("org.varlink.service.GetInfo")["interfaces"]:
        text = admin.call("org.varlink.service.GetInterfaceDescription", interface=name)
        assert text["description"] == (ROOT / f"governor/wire/{name}.varlink").read_text()
    assert refusal(public, "io.memgov.Admin.Bypass", enable=True) == "InterfaceNotFound"
    assert refusal(public, "Nothing") == "MethodNotFound"
    assert stat.S_IMODE((daemon.runtime / "io.memgov.Admin").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "parameters", [{"bytes": -1}, {"bytes": "1"}, {"lane": "x" * 256}, {"cgroup": "/"}, {"wait": 1}]
)
def test_a_bad_parameter_is_named(daemon, parameters):
    with pytest.raises(VarlinkError) as error:
        daemon.start().public().call("Acquire", **parameters)
    assert error.value.parameters == {"parameter": next(iter(parameters))}
    assert daemon.pool("parser") == (0, 0)


MISBEHAVIOUR = {
    "huge": (b'{"method":"' + b"x" * 9000, "LimitExceeded"),
    "deep": (b'{"parameters":' + b"[" * 100 + b"\0", "LimitExceeded"),
    "half": (b'{"method":"io.memgov.Get', "LimitExceeded"),
    "garbage": (b"\xff\xfe\0", "InvalidParameter"),
    "not an object": (b"[]\0", "InvalidParameter"),
}


@pytest.mark.parametrize("kind", MISBEHAVIOUR)
def test_a_bad_message_is_refused_while_others_are_served(daemon, kind):
    data, name = MISBEHAVIOUR[kind]
    offender = daemon.start().public()
    offender.socket.sendall(data)
    assert daemon.public().call("Acquire")["permit"]
    with pytest.raises(VarlinkError) as error:
        offender.receive()
    assert error.value.name == name
    with pytest.raises((EOFError, ConnectionResetError)):
        offender.receive()


@pytest.mark.parametrize("oneway", [False, True])
def test_a_client_that_floods_and_never_reads_is_dropped(daemon, oneway):
    offender = daemon.start().public()
    call = json.dumps({"method": "io.memgov.GetState", "oneway": oneway}).encode() + b"\0"
    offender.socket.sendall(call * 200)
    assert daemon.public().call("Acquire")["permit"]
    assert daemon.pool("parser") == (1, 0)
    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        for _ in range(10000):
            offender.socket.sendall(call * 1000)


def test_a_group_at_its_cap_of_connections_leaves_the_operator_served(daemon):
    daemon.start(descriptors=256)
    for _ in range(16):
        daemon.public().call("GetState")
    with pytest.raises(VarlinkError, match="may have 16 connections"):
        daemon.public().receive()
    assert daemon.status()["sensing"]
    assert "hoarding" in daemon.log()


def test_names_stay_text(daemon):
    name = 'a"b\\c\n\x1b[31m%s'
    daemon.start().hold(lane=name, name=name)
    assert daemon.status()["permits"][0]["lane"] == 'a"b\\c\\x0a\\x1b[31m%s'
    assert refusal(daemon.public(), "Release", permit="0" * 32, lane=name) == "UnknownPermit"
    shown = daemon.ctl("status").stdout + daemon.log()
    assert "\x1b" not in shown and shown.count("\\x0a\\x1b[31m%s") == 3
    assert f"{daemon.group()} released a permit" in daemon.log()
    assert daemon.pool("parser") == (1, 0)


def test_it_tells_its_service_manager(daemon):
    daemon.start(env={"WATCHDOG_USEC": "200000"})
    daemon.wait_for_notification("WATCHDOG=1")
    daemon.hold()
    wait_for(lambda: b"1 granted" in daemon.notifications.recv(4096), interval=0)
    daemon.process.send_signal(1)
    assert daemon.wait_for_notification("RELOADING=1")[1].startswith("MONOTONIC_USEC=")
    daemon.wait_for_notification("READY=1")
    daemon.process.terminate()
    daemon.wait_for_notification("STOPPING=1")


def test_a_second_daemon_leaves_the_first_alone(daemon):
    daemon.start()
    second = daemon.spawn(*daemon.command(), stderr=-1)
    assert "Another memgovd" in second.communicate()[1] and second.returncode == 1
    assert daemon.status()


def test_status_has_the_documented_fields_and_says_what_it_does_without(daemon):
    status = json.loads(daemon.start().ctl("status", "--json").stdout)
    assert status["sensing"] in ("poll", "host") and status["notes"]
    assert {"cgroup", "limit_bytes", "usage_bytes", "gate"} <= status["limits"][0].keys()
    assert {"cgroup", "id", "gate", "granted", "waiting", "drained"} <= status["groups"][0].keys()
    assert [pool["name"] for pool in status["pools"]] == ["parser", "job", "build"]
    assert "no cgroup" in daemon.ctl("status", "nothing.slice", check=False).stderr


def test_calls_sent_just_before_hanging_up_are_served(daemon):
    holder = daemon.start().hold()
    holder.connection.send("Release", oneway=True, permit=holder.grant["permit"])
    holder.connection.socket.shutdown(socket.SHUT_RDWR)
    daemon.wait_for_pool("parser", 0, 0)
