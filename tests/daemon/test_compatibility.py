"""What a release offered and stored keeps working. Nothing in tests/compat is ever changed."""

import json
import os
import shutil

from support import interfaces
from support.compat import V1, plant


def test_no_released_interface_has_changed():
    assert not interfaces.released() - interfaces.current()


def test_new_interfaces_are_recorded():
    assert not interfaces.current() - interfaces.released(), "run `make interfaces`"


def test_records_of_version_1_are_restored(daemon):
    root = daemon.start().status()["groups"][0]["id"]
    daemon.stop()
    token = "0" * 32
    names = {"permit": f"permits/{token}", "slot": f"slots/{root}", "drain": f"drains/{root}"}
    for kind, name in {**names, "policy": "config/policy", "plan": "plans/plan"}.items():
        plant(daemon, kind, name)
    slot = daemon.runtime / "public/slots" / token
    slot.touch()
    os.mkfifo(daemon.runtime / "public/permits" / token)
    with open(daemon.runtime / "public/permits" / token, "r+b", 0):
        status = daemon.start("invalid, so that the stored files are used").status()
    assert [pool["max"] for pool in status["pools"][:2]] == [7, 5]
    assert [status["permits"][0][key] for key in ("id", "pid", "lane", "reserved_bytes")] == [7, 42, "x", 1234]
    assert status["groups"][0]["cordoned"] and slot.read_bytes()[8] == 1
    assert daemon.call("GetPlan")["plan"]["steps"][0]["state"] == "pending"


def test_sizes_of_version_1_are_used(daemon):
    daemon.state.mkdir()
    shutil.copy(V1 / "sizes.jsonl", daemon.state)
    grant = daemon.start("[Group all]\nMatch=/\n").hold(name="job", learn=True).grant
    assert 100 << 20 <= grant["reserved_bytes"] < 120 << 20


def test_the_steps_of_a_build_keep_the_size_that_version_1_learned(daemon):
    daemon.state.mkdir()
    (daemon.state / "sizes.jsonl").write_text((V1 / "sizes.jsonl").read_text().replace('"job"', '"jobserver:make"'))
    grant = daemon.start("[Group all]\nMatch=/\n").hold(name="make (step)", learn=True).grant
    assert 100 << 20 <= grant["reserved_bytes"] < 120 << 20


def test_a_recording_of_version_1_replays(daemon):
    summary = json.loads(daemon.ctl("replay", "--json", V1 / "recording.jsonl").stdout)
    assert summary["gates"][0]["replayed"]["times"] == 1 and summary["requests"][0]["replayed"]["granted"] == 2
