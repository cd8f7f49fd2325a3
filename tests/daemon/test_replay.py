"""record and replay."""

import json
import random
import select
import signal
from xml.etree import ElementTree

import pytest

from support.daemon import Daemon
from support.waiting import wait_for

POLICY = "[Pool parser]\nMax=2\n[Pool job]\nMax=3\n"


def churn(daemon, steps, rng, clients, heap):
    """Clients that ask, report, release and give up at random, while a heap fills and empties."""
    for _ in range(steps):
        index = rng.randrange(len(clients))
        connection, permit = clients[index]
        if connection is None:
            connection = daemon.public()
            size = rng.choice([{"bytes": rng.randrange(1 << 28)}, {"learn": True, "name": "n"}, {}])
            connection.send("Acquire", pool=rng.choice(["parser", "job"]), lane=rng.choice([None, "x", "y"]), **size)
        elif permit is None and select.select([connection.socket], [], [], 0.002)[0]:
            permit = connection.receive()["permit"]
            connection.call("ReportUse", permit=permit, bytes=rng.randrange(1 << 26))
        elif permit or rng.random() < 0.1:
            if permit:
                connection.call("Release", permit=permit, peak_bytes=1 << 26)
            connection.close()
            connection = permit = None
        clients[index] = connection, permit
        if rng.random() < 0.1:
            heap.call("ReportHeap", used_bytes=rng.choice([10, 50, 80, 92, 97]) << 24, limit_bytes=100 << 24)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """It starts with holders and waiters in place, and the policy changes half way."""
    path = tmp_path_factory.mktemp("replay") / "recording"
    daemon, rng, clients = Daemon(), random.Random(1), [(None, None)] * 12
    try:
        heap = daemon.start(POLICY).public()
        churn(daemon, 200, rng, clients, heap)
        recorder = daemon.spawn_ctl("record", path)
        assert "recording to" in recorder.stderr.readline()
        churn(daemon, 600, rng, clients, heap)
        daemon.ctl("set", "Pool.parser.Max=3", "Governor.ResumeAt=85%")
        churn(daemon, 600, rng, clients, heap)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0
        assert "File exists" in daemon.ctl("record", path, check=False).stderr
    finally:
        daemon.close()
    return path


def replay(daemon, *arguments):
    return json.loads(daemon.ctl("replay", "--json", *arguments).stdout)


def test_its_own_policy_gives_the_recorded_decisions(daemon, recording):
    summary = replay(daemon, recording)
    assert summary["differences"] == 0
    assert summary["gates"][0]["replayed"]["times"] > 10
    assert sum(row["replayed"]["granted"] for row in summary["requests"]) > 50
    assert "every decision is as recorded" in daemon.ctl("replay", recording).stdout


def test_another_policy_shows_what_would_differ(daemon, recording, tmp_path):
    daemon.write_policy(POLICY + "[Governor]\nThrottleAt=99%\nResumeAt=98%\n")
    summary = replay(daemon, recording, daemon.config, "--svg", tmp_path / "out.svg")
    assert summary["gates"][0]["differs"] and summary["gates"][0]["replayed"]["times"] == 0
    assert "cannot know" in daemon.ctl("replay", recording, daemon.config).stdout
    picture = ElementTree.parse(tmp_path / "out.svg").getroot()
    assert "the heap reported in" in "".join(picture.itertext())


def test_requests_that_are_never_granted_count_among_the_waits(daemon, tmp_path):
    recorder = daemon.start("[Pool job]\nMax=2\n").spawn_ctl("record", tmp_path / "recording")
    assert "recording to" in recorder.stderr.readline()
    daemon.hold(pool="job"), daemon.hold(pool="job")
    wait_for(lambda: all(permit["age_usec"] > 300_000 for permit in daemon.status()["permits"]))
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    daemon.write_policy("[Pool job]\nMax=1\n")
    (row,) = replay(daemon, tmp_path / "recording", daemon.config)["requests"]
    assert row["recorded"]["longest_wait_usec"] < row["replayed"]["longest_wait_usec"] > 200_000
    assert "1 granted, 1 never" in daemon.ctl("replay", tmp_path / "recording", daemon.config).stdout


def test_a_recording_that_was_cut_or_resaved_still_plays_and_a_damaged_one_is_named(daemon, recording, tmp_path):
    text, copy = recording.read_bytes(), tmp_path / "copy"
    copy.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")[:-10])
    assert replay(daemon, copy)["differences"] == 0
    copy.write_bytes(text.replace(b'{"e":"start"', b'{"e":start"'))
    line = text[: text.index(b'{"e":"start"')].count(b"\n") + 1
    assert f"copy:{line}:" in daemon.ctl("replay", copy, check=False).stderr
    copy.write_bytes(text.replace(b'"version":1', b'"version":2'))
    assert "a later release" in daemon.ctl("replay", copy, check=False).stderr
