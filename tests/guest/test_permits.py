"""Permits between real cgroups."""

import os

import pytest

from support import burst
from support.waiting import wait_for

PYTHON = "import memgov, sys, threading, time\nclient = memgov.Client()\n"


@pytest.fixture
def guest(shared_guest):
    return shared_guest


def test_the_burst_finishes_without_sizes(guest):
    outcome = burst.run(guest, burst.without_sizes(hold=1, options="--name unknown"))
    assert (outcome.finished, outcome.oom_kills) == (24, 0)


@pytest.mark.debian(13)
def test_the_burst_finishes_with_retries_even_with_small_jobs_first(guest):
    jobs = burst.hogs(sorted(burst.SIZES), hold=1)
    outcome = burst.run(guest, burst.in_order(jobs, "memgovctl run --quiet --retry-oom 2 --name sorted -- "))
    assert outcome.finished == 24, outcome.output


def test_an_oom_killed_job_runs_again_with_more_reserved(guest, tmp_path):
    job = f"test -e {tmp_path}/tried && exec echo second; touch {tmp_path}/tried; hog 200"
    command = ["memgovctl", "run", "--retry-oom=1", "--memory=10M", "sh", "-c", job]
    unit = guest.service("retried", *command, MemoryMax="60M", MemorySwapMax=0)
    unit.wait()
    assert "was OOM-killed; it will run again" in unit.output() and "second" in unit.output()


def test_a_quiet_service_gets_its_turn_beside_one_that_queues_100(guest, tmp_path):
    guest.reload("[Pool parser]\nMax=1\n")
    blocker = guest.public()
    blocker.call("Acquire")
    work = f"def work():\n with client.permit(): print(sys.argv[1], file=open('{tmp_path}/order', 'a'))\n"
    work += "for _ in range(int(sys.argv[2])): threading.Thread(target=work).start()"
    units = []
    for name, count, waiting in (("noisy", 100, 100), ("quiet", 1, 101)):
        units.append(guest.service(name, "python3", "-c", PYTHON + work, name, count))
        wait_for(lambda: guest.pool("parser") == (1, waiting), interval=0.3)
    blocker.close()
    assert [unit.wait() for unit in units] == ["success"] * 2
    order = (tmp_path / "order").read_text().split()
    assert len(order) == 101 and order.index("quiet") == 1


def test_a_restarted_unit_inherits_nothing(guest, tmp_path):
    work = "with client.participant(), client.permit(), client.heap() as heap:\n"
    work += " heap.report(99, 100); print(client.gate_closed, flush=True); time.sleep(600)"
    once = ["sh", "-c", 'test -e $0 && exec sleep 600; touch $0; exec "$@"', tmp_path / "again"]
    unit = guest.service("phoenix", *once, "python3", "-c", PYTHON + work)
    unit.wait_for_output("True")
    guest.call("Drain", cgroup=unit.name)
    before = guest.group(unit)
    assert (before["granted"], before["cordoned"], before["id"]) == (1, True, unit.id())
    slots = set(os.listdir("/run/memgov/public/slots"))
    unit.stop()
    after = guest.group(unit.start())
    assert after["id"] == unit.id() != before["id"]
    assert (after["granted"], after["participants"], after["gate"], after["drained"]) == (0, 0, "open", False)
    assert len(slots - set(os.listdir("/run/memgov/public/slots"))) == 1
    assert guest.pool("parser") == (0, 0) and not os.listdir("/run/memgov/records/drains")


@pytest.mark.debian(13)
def test_a_killed_daemon_is_restarted_with_its_permits(guest):
    guest.reload("[Pool job]\nMax=1\n")
    holder = guest.service("holder", "memgovctl", "run", "sleep", 600)
    wait_for(lambda: guest.pool("job") == (1, 0))
    waiter = guest.service("waiter", "memgovctl", "run", "echo", "ran")
    guest.kill()
    wait_for(lambda: guest.pool("job") == (1, 1))
    assert guest.group(holder)["granted"] == 1
    holder.stop()
    waiter.wait_for_output("ran")
