"""Today's tool against a stand-in for the daemon of release 0.1, which refuses what it does not know."""

import json
import os
import socketserver
import threading
from contextlib import suppress

import pytest

from support.waiting import wait_for

KNOWN = {
    "Acquire": {"pool", "lane", "bytes", "name", "learn", "catch_up", "outer", "wait"},
    "ReportUse": {"permit", "bytes"},
    "Release": {"permit", "lane", "peak_bytes", "oom_killed"},
}


class Connection(socketserver.BaseRequestHandler):
    def answer(self, method, parameters):
        unknown = set(parameters) - KNOWN[method]
        if unknown:
            return {"error": "org.varlink.service.InvalidParameter", "parameters": {"parameter": unknown.pop()}}
        self.server.calls.setdefault(method, []).append(parameters)
        grant = {"permit": "0" * 32, "fifo": "fifo", "reserved_bytes": 1 << 30}
        return {"parameters": grant if method == "Acquire" else {}}

    def handle(self):
        text = b""
        with suppress(OSError):
            while chunk := self.request.recv(4096):
                *messages, text = (text + chunk).split(b"\0")
                for call in map(json.loads, messages):
                    reply = self.answer(call["method"].split(".")[-1], call["parameters"])
                    if not call.get("oneway"):
                        self.request.sendall(json.dumps(reply).encode() + b"\0")


@pytest.fixture
def calls(daemon):
    """The calls that were accepted, by method."""
    public = daemon.runtime / "public"
    public.mkdir(parents=True)
    os.mkfifo(public / "fifo")
    server = socketserver.ThreadingUnixStreamServer(str(public / "io.memgov"), Connection)
    with server, open(public / "fifo", "r+b", 0):
        server.calls, server.daemon_threads = {}, True
        threading.Thread(target=server.serve_forever).start()
        yield server.calls
        server.shutdown()


@pytest.mark.parametrize("status", [0, 3])
def test_a_command_runs_under_its_former_name_and_only_success_teaches(daemon, calls, status):
    job = daemon.spawn_ctl("run", "nice", "sh", "-c", f"read line; exit {status}")
    wait_for(lambda: "ReportUse" in calls)
    assert job.communicate("\n", timeout=60) == ("", "") and job.returncode == status
    assert [call["name"] for call in calls["Acquire"]] == ["nice"]
    assert ("peak_bytes" in wait_for(lambda: calls.get("Release"))[0]) == (status == 0)
