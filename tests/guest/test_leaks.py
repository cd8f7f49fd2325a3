"""Services that leak: the warning of it, and RestartAt=."""

import json
from types import SimpleNamespace

import pytest

from support.systemd import UNIT_FILES, systemctl
from support.waiting import wait_for

POLICY = """
[Governor]
StuckAfter=4s
[Group leaky]
Match=**/leaker.service **/reader.service **/batch.service **/observed.service
RestartAt=25%
TrimSignal=HUP
[Group observed]
Match=**/observed.service
Observe=yes
"""


@pytest.fixture(scope="module")
def units(module_guest):
    """All start together, since each takes its time."""

    def service(name, steps, **settings):
        words = f"play trap say started {steps} rest 1h".split()
        return module_guest.service(name, *words, **{"MemoryMax": "80M", "start": False, **settings})

    module_guest.reload(POLICY)
    read = "echo started; head -c 40M /dev/zero >/var/tmp/cached; sync; exec sleep 1h"
    units = SimpleNamespace(
        leaker=service("leaker", "creep 30 50ms"),
        client=service("client", ""),
        observed=service("observed", "take 30"),
        batch=service("batch", "take 30", Type="oneshot"),
        reader=module_guest.service("reader", "sh", "-c", read, MemoryMax="80M", ExecStopPost="rm /var/tmp/cached", start=False),
        large=service("large", "take 60"),
        steady=service("steady", "creep 150 300ms", MemoryMax="160M"),
    )
    with open(UNIT_FILES / units.client.name, "a") as file:
        file.write("[Unit]\nRequires=leaker.service\nAfter=leaker.service\n")
    module_guest.start_units(vars(units).values(), wait=False)
    return units


def health(guest):
    return guest.ctl("health", check=False).stdout


def test_only_a_leaker_is_asked_to_trim_and_then_restarted(module_guest, units):
    units.leaker.wait_for_output("started\nsignal 1\nsignal 15\nstarted\n")
    wait_for(lambda: "leaker.service is above RestartAt= again" in health(module_guest), interval=0.5)
    told = {entry["MESSAGE"].split(":")[0] for entry in module_guest.journal("MEMGOV_EVENT=restart")}
    assert told == {f"restart {units.leaker.cgroup}", f"would restart {units.observed.cgroup}"}
    assert [unit.output() for unit in (units.observed, units.client, units.reader)] == ["started\n"] * 3
    assert units.batch.output().count("started") == 1 and systemctl("is-active", units.client) == "active"


def test_health_and_report_tell_of_a_steady_leak(module_guest, units):
    def growing():
        return json.loads(module_guest.ctl("report", "--json").stdout)["growing"]

    said = f"{units.steady.cgroup} is growing steadily"
    wait_for(lambda: said in health(module_guest), timeout=90, interval=0.5)
    wait_for(lambda: said in module_guest.ctl("report", "steady").stdout)
    assert said not in module_guest.ctl("report", "large").stdout
    (found,) = wait_for(growing)
    assert found["limit_cgroup"] == units.steady.cgroup and found["full_in_usec"] < found["grown_usec"] * 1.5
