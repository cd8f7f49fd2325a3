"""What an ordinary user is shown."""

import json
import os
import shutil
import subprocess

import pytest

from support.daemon import CTL
from support.history import MIB, finish
from support.varlink import refusal
from support.waiting import wait_for

USER = 61234


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_user_sees_their_own_work_and_one_total_for_the_rest(daemon):
    daemon.folder.chmod(0o755)
    ctl = shutil.copy(CTL, daemon.folder)
    options = {"user": USER, "group": USER, "extra_groups": [], "cwd": "/"}

    def ask(*arguments):
        return subprocess.run([ctl, *arguments], env=daemon.env, capture_output=True, text=True, **options)

    finish(daemon.start("[Pool job]\nMax=1\n").public(), "secret-past", MIB, learn=True)
    assert ask("run", "--name=mine-past", "true").returncode == 0
    daemon.hold(pool="job", name="secret-now", lane="secret-lane", bytes=64 * MIB)
    waiter = daemon.spawn(ctl, "run", "--quiet", "--name=mine-now", "true", **options)
    daemon.wait_for_pool("job", 1, 1)

    views = {"status": "mine-now", "why": "mine-now", "history": "mine-past", "report": "mine-past", "sizes": "mine-past"}
    for command, own in views.items():
        for form in ([], ["--json"]):
            result = ask(command, *form)
            assert result.returncode == 0 and own in result.stdout and "secret" not in result.stdout, result
    others = json.loads(ask("status", "--json").stdout)["others"]
    assert (others["granted"], others["reserved_bytes"]) == (1, 64 * MIB)
    assert "Others hold 1 permit here, with 64M reserved" in ask("why", str(waiter.pid)).stdout
    assert "of yours" in ask("why", str(os.getpid())).stderr and ask("why", "secret-past").returncode == 1
    assert ask("sizes", "forget", "secret-past").returncode == 1 and "secret-past" in daemon.ctl("sizes").stdout
    assert all("only root" in ask(*command).stderr for command in (["health"], ["events", "--since=-1h"], ["reload"]))


def test_views_through_the_public_socket_are_rationed(daemon):
    reader = daemon.start().public()
    wait_for(lambda: refusal(reader, "GetStatus") == "LimitExceeded", interval=0)
    assert daemon.status() and reader.call("Acquire")["permit"]
    wait_for(lambda: refusal(reader, "GetStatus") is None)
