"""The drain barrier, over the sockets and through restarts."""

import json
import signal
import subprocess
import sys

from support.varlink import refusal


class Participant:
    def __init__(self, daemon, **parameters):
        self.daemon = daemon
        self.connection = daemon.public()
        self.connection.send("Join", more=True, **parameters)
        self.token = self.connection.receive()["participant"]

    def acknowledge(self, **parameters):
        flush = self.connection.receive()["flush"]
        self.daemon.public().call("Acknowledge", participant=self.token, flush=flush, **parameters)


def state(daemon):
    path = daemon.group()
    return next(group for group in daemon.status()["groups"] if group["cgroup"] == path)


def drain(daemon, **parameters):
    return daemon.call("Drain", cgroup=daemon.group(), **parameters)["drained"]


def test_drain_waits_for_permits_and_then_for_participants(daemon):
    participant, holder = Participant(daemon.start()), daemon.hold()
    command = daemon.spawn_ctl("drain", daemon.group())
    assert "permits are still held" in command.stderr.readline()
    assert refusal(daemon.public(), "BeginWork", participant=participant.token) == "Cordoned"
    holder.connection.call("Release", permit=holder.grant["permit"])
    assert "not acknowledged" in command.stderr.readline()
    participant.acknowledge()
    assert command.wait() == 0 and state(daemon)["drained"]
    assert refusal(daemon.public(), "Acquire", wait=False) == "WouldWait"
    daemon.ctl("resume", daemon.group())
    assert daemon.hold() and not state(daemon)["drained"]


def test_drain_times_out_or_fails_with_the_reason(daemon):
    participant = Participant(daemon.start())
    result = daemon.ctl("drain", daemon.group(), "--max-wait=100ms", "--json", check=False)
    assert result.returncode == 124 and not json.loads(result.stdout)["drained"]
    participant.connection.receive()
    command = daemon.spawn_ctl("drain", daemon.group())
    participant.acknowledge(failure="the disk is full")
    assert command.wait() == 1 and "failed to flush" in daemon.ctl("status").stdout


def test_after_a_restart_it_takes_a_new_barrier_and_the_cordon_stays(daemon):
    old = Participant(daemon.start())
    drain(daemon)
    old.acknowledge()
    assert state(daemon)["drained"]
    daemon.restart()
    assert not state(daemon)["drained"] and state(daemon)["gate"] == "closed"
    assert not drain(daemon) and "lost" in state(daemon)["drained_reason"]
    assert refusal(daemon.public(), "Acknowledge", participant=old.token, flush=1) == "UnknownParticipant"
    new = Participant(daemon)
    assert not drain(daemon)
    new.acknowledge()
    assert state(daemon)["drained"]


def test_only_the_same_participant_stands_in_after_a_restart(daemon):
    script = """if 1:
        import socket, sys, time
        s = socket.socket(socket.AF_UNIX)
        s.connect(sys.argv[1])
        s.send(b'{"method":"io.memgov.Join","more":true}\\0')
        print(s.recv(999).decode().strip("\\0"), flush=True)
        time.sleep(600)"""
    stopped = daemon.start().spawn(sys.executable, "-c", script, daemon.runtime / "public/io.memgov", stdout=subprocess.PIPE)
    token = json.loads(stopped.stdout.readline())["parameters"]["participant"]
    stopped.send_signal(signal.SIGSTOP)
    daemon.restart().restart()
    for parameters in ({}, {"previous": "0" * 32}, {"previous": token[:8]}):
        daemon.public().call("Leave", participant=Participant(daemon, **parameters).token)
        assert not drain(daemon) and "lost" in state(daemon)["drained_reason"]
    daemon.public().call("Leave", participant=Participant(daemon, previous=token).token)
    assert drain(daemon)


def test_a_lost_participant_is_remembered_through_a_restart(daemon):
    Participant(daemon.start()).connection.close()
    assert "lost" in daemon.ctl("drain", daemon.group(), check=False).stderr
    survivor = Participant(daemon.restart())
    daemon.public().call("Leave", participant=survivor.token)
    assert not drain(daemon)
    daemon.ctl("resume", daemon.group())
    assert drain(daemon)


def test_without_a_cordon_input_voids_the_barrier(daemon):
    participant = Participant(daemon.start())
    drain(daemon, cordon=False)
    participant.acknowledge()
    assert state(daemon)["drained"] and state(daemon)["gate"] == "open"
    daemon.public().call("BeginWork", participant=participant.token)
    assert "taken input" in state(daemon)["drained_reason"]
