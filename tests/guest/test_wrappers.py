"""run, each and jobserver, with jobs that the daemon pauses and ends."""

import pytest

from support import burst
from support.systemd import systemctl
from support.waiting import wait_for

LIMIT = {"MemoryMax": "100M", "MemorySwapMax": 0}


@pytest.fixture
def guest(shared_guest):
    return shared_guest


def test_held_output_takes_none_of_the_limit(guest):
    script = "seq 2 | memgovctl each --memory 4M -- sh -c 'head -c 40M /dev/zero' | wc -c"
    outcome = burst.run(guest, script, MemoryMax="30M")
    assert (outcome.output.split()[-1:], outcome.oom_kills) == ([str(80 << 20)], 0), outcome.output


def test_a_detached_child_is_paused_through_a_restart_and_ends_with_its_list(guest, tmp_path):
    parent = guest.slice("work", **LIMIT)
    holder = guest.service("holder", "memgovctl", "run", "--memory=60M", "sleep", "1000", slice=parent)
    wait_for(lambda: guest.pool("job") == (1, 0))
    (tmp_path / "list").write_text("(setsid play creep 70 5ms &); exec sleep 1000\n")
    script = f"exec memgovctl each --memory 5M -- sh -c <{tmp_path}/list"
    unit = guest.service("list", "sh", "-c", script, slice=parent, KillMode="process")
    unit.wait_for_output("is paused")
    guest.kill()
    wait_for(lambda: unit.paused() and guest.pool("job") == (2, 0))
    systemctl("kill", "--kill-who=main", unit.name)
    wait_for(lambda: not unit.pids() and guest.pool("job") == (1, 0))
    assert holder.running() and parent.oom_kills() == 0 and "done" not in unit.output()
