"""why, events, health and top."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios

import pytest

from support.waiting import wait_for


def test_why_names_the_quota_the_holder_the_position_and_the_line(daemon):
    daemon.start("[Pool job]\nMax=1\n").hold(pool="job", name="first")
    daemon.public().send("Acquire", pool="job")
    daemon.wait_for_pool("job", 1, 1)
    waiter = daemon.spawn_ctl("run", "true")
    daemon.wait_for_pool("job", 1, 2)
    text = daemon.ctl("why", str(waiter.pid)).stdout
    assert "1 request waits because the pool job has granted 1 of its 1 permits" in text
    assert "number 2 in its group's queue" in text and f"process {os.getpid()} (first)" in text
    assert re.search(r"Max=1 in \[Pool job\], .*/50-test.conf:2", text)
    assert json.loads(daemon.ctl("why", "--json").stdout)["findings"][0]["waiting"] == 2


def test_why_leads_with_what_holds_up_the_most_work(daemon):
    daemon.start("[Pool job]\nMax=1\n[Pool parser]\nMax=1\n")
    for pool, count in (("job", 1), ("parser", 3)):
        daemon.hold(pool=pool)
        for _ in range(count):
            daemon.public().send("Acquire", pool=pool)
        daemon.wait_for_pool(pool, 1, count)
    text = daemon.ctl("why").stdout
    assert "the pool parser" in text and "the pool job" not in text and "There is 1 lesser finding" in text
    assert "the pool job" in daemon.ctl("why", "--all").stdout


def test_why_explains_a_gate_or_that_nothing_is_held(daemon):
    assert "holds nothing up" in daemon.start().ctl("why", daemon.group()).stdout
    daemon.close_gate()
    text = daemon.ctl("why").stdout
    assert "99G of 100G is in use, and it opens at 90G" in text and "ThrottleAt=95%" in text
    assert "there is no process" in daemon.ctl("why", "2000000000", check=False).stderr


def test_events_follow_changes_and_a_restart(daemon):
    follower = daemon.start().spawn_ctl("events", "--json", "--permits")

    def expect(*kinds):
        assert tuple(json.loads(follower.stdout.readline())["kind"] for _ in kinds) == kinds

    expect("subscribed")
    daemon.hold()
    expect("requested", "granted")
    daemon.close_gate()
    expect("limit-added", "closed", "trim")
    daemon.restart()
    expect("subscribed")
    daemon.ctl("reload")
    expect("policy")


def test_a_follower_that_falls_behind_is_told_what_it_lost(daemon):
    follower, workload = daemon.start().admin(), daemon.public()
    follower.send("io.memgov.Monitor.Subscribe", more=True, permits=True)
    follower.receive()
    for _ in range(1000):
        workload.call("Release", permit=workload.call("Acquire")["permit"])
    wait_for(lambda: follower.receive()["kind"] == "dropped", interval=0)


def test_health(daemon):
    def health(*options):
        result = daemon.ctl("health", *options, check=False)
        return result.returncode, result.stdout.split(":")[0]

    assert health() == (2, "CRITICAL") and health("--nonsense")[0] == 3
    daemon.start("[Governor]\nStuckAfter=1h\n").close_gate()
    assert health() == (0, "OK")
    daemon.ctl("set", "Governor.StuckAfter=10ms")
    wait_for(lambda: health() == (1, "WARNING"))
    daemon.public().send("Acquire")
    wait_for(lambda: health() == (2, "CRITICAL"))
    assert len(json.loads(daemon.ctl("health", "--json", "--max-wait=0", check=False).stdout)["problems"]) == 2


def test_top_shows_the_whole_reason_in_80_columns(daemon):
    daemon.start().close_gate()
    daemon.public().send("Acquire")
    daemon.wait_for_pool("parser", 0, 1)
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 500, 80, 0, 0))
    daemon.spawn_ctl("top", stdin=theirs, stdout=theirs, env=dict(daemon.env, TERM="xterm"))
    seen = b""
    while b"90G" not in seen:
        seen += os.read(ours, 65536)
    words = re.sub(rb"\x1b[^a-zA-Z]*[a-zA-Z]", b" ", seen).decode().split()
    assert daemon.status()["permits"][0]["reason"] in " ".join(words)


@pytest.mark.parametrize("no_color", ["", "1"])
def test_top_shows_holders_and_survives_resizing_and_the_daemons_end(daemon, no_color):
    daemon.start().hold(name="holder\x1b[5m")
    ours, theirs = pty.openpty()
    seen = bytearray()

    def resize(lines, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def expect(text):
        start = len(seen)
        while text not in seen[start:]:
            seen.extend(os.read(ours, 65536))

    resize(24, 80)
    env = dict(daemon.env, TERM="xterm", LANG="C.UTF-8", NO_COLOR=no_color)
    top = daemon.spawn_ctl("top", stdin=theirs, stdout=theirs, env=env)
    expect(b"holds")
    for size in ((1, 1), (3, 12), (50, 200)):
        resize(*size)
        top.send_signal(signal.SIGWINCH)
        os.write(ours, b"j ")
    expect(b"HISTORY")
    daemon.stop()
    expect(b"not running")
    os.write(ours, b"q")
    assert top.wait(60) == 0 and b"\x1b[5m" not in seen
    assert bool(re.search(rb"\x1b\[3[1-6]m", seen)) == (not no_color)
    assert "needs a terminal" in daemon.ctl("top", check=False).stderr
