"""Services that wait for room with no change to their commands."""

import signal
from pathlib import Path

import pytest

from support.containers import USER, logged_in_user
from support.systemd import MIB, UNIT_FILES, run, systemctl
from support.waiting import wait_for

DROP_INS = Path("/etc/systemd/system")


@pytest.fixture
def adopting(guest):
    yield guest
    if list(DROP_INS.glob("*/zz-memgov.conf")):
        guest.ctl("adopt", "--undo", "*")


def permits(guest):
    return {Path(permit["cgroup"]).name: permit for permit in guest.status()["permits"]}


def waits(guest, name):
    return wait_for(lambda: permits(guest).get(name, {}).get("reason"), f"{name} to wait", interval=0.1)


@pytest.mark.debian(13)
def test_eight_oneshots_fire_at_once_and_none_times_out(adopting):
    guest = adopting.start("[Group jobs]\nMatch=batch.slice/*.service\nSize=155M\n")
    batch = guest.slice("batch", MemoryMax="450M", MemorySwapMax=0)
    settings = {"slice": batch, "start": False, "Type": "oneshot", "TimeoutStartSec": 14}
    units = [guest.service(f"job{n}", "hog", "--hold=6s", 150, **settings) for n in range(8)]
    assert guest.ctl("adopt", "job*").stdout.count("Adopted") == 8
    # The first touch of a guest's memory can take its host longer than these jobs have.
    run("hog", 450)
    guest.start_units(units)
    assert all("done 150" in unit.output() for unit in units) and batch.oom_kills() == 0
    wait_for(lambda: not permits(guest))


@pytest.mark.debian(13)
def test_a_wait_is_explained_outlasts_timeouts_and_restarts_and_can_be_stopped(adopting):
    guest = adopting.start()
    batch = guest.slice("batch", MemoryMax="200M")
    settings = {"slice": batch, "start": False, "MemoryMax": "150M", "TimeoutStartSec": 3}
    first = guest.service("first", "sleep", 600, **settings)
    second = guest.service("second", "echo", "ran", DynamicUser="yes", **settings)
    third = guest.service("third", "echo", "ran", **settings)
    guest.ctl("adopt", first, "second", third)
    first.start()
    assert permits(guest)["first.service"]["reserved_bytes"] == 150 * MIB
    systemctl("start", "--no-block", second, third)
    wait_for(lambda: "Waiting for memgov" in second.show("StatusText") and "batch.slice" in second.show("StatusText"))
    waits(guest, "third.service")
    why = guest.ctl("why", second).stdout
    assert f"    {second.cgroup}, 150M, for " in why and "process" not in why, why
    third.stop()
    assert third.wait() == "success" and not third.output()

    guest.kill()
    waits(guest, "second.service")
    wait_for(lambda: permits(guest)["second.service"]["age_usec"] > 5e6, interval=0.5)
    systemctl("daemon-reload")
    assert permits(guest).keys() == {"first.service", "second.service"} and not second.output()
    first.stop()
    assert second.wait() == "success" and second.output() == "ran\n"


@pytest.mark.debian(12, 13)
def test_a_unit_keeps_its_environment_and_waits_in_a_sandbox(adopting):
    def names(unit):
        return {line.split("=")[0] for line in unit.output().splitlines()}

    guest = adopting.start("[Pool job]\nMax=1\n")
    settings = {"start": False, "EnvironmentFile": "", "Type": "oneshot", "TimeoutStartSec": 60, "ExecStartPre": "env"}
    boxes = [{}, {"NoExecPaths": "/", "ExecPaths": "/usr/bin/env /usr/lib", "User": "nobody"},
             {"RestrictAddressFamilies": "AF_INET", "SystemCallFilter": "~@network-io"}]
    units = [guest.service(f"job{n}", "env", **settings, **box) for n, box in enumerate(boxes)]
    guest.start_units(units)
    before = [names(unit) for unit in units]
    # As an earlier release wrote it.
    (DROP_INS / "job0.service.d").mkdir()
    (DROP_INS / "job0.service.d/zz-memgov.conf").write_text("[Service]\nExecCondition=-memgovctl admit\nNotifyAccess=exec\n")
    guest.ctl("adopt", *units)
    assert "=-/" in (DROP_INS / "job0.service.d/zz-memgov.conf").read_text()
    holder = guest.service("holder", "memgovctl", "run", "sleep", 600)
    wait_for(lambda: guest.pool("job") == (1, 0))
    guest.start_units(units, wait=False)
    wait_for(lambda: all("Waiting for memgov" in unit.show("StatusText") for unit in units))
    holder.stop()
    assert [unit.wait() for unit in units] == ["success"] * 3 and [names(unit) for unit in units] == before


@pytest.mark.debian(13)
def test_a_unit_that_could_not_wait_unchanged_is_refused(adopting):
    for number, (cause, settings) in enumerate({
        "TemporaryFileSystem=": {"TemporaryFileSystem": "/run:ro"},
        "as root": {"NoExecPaths": "/", "User": "nobody"},
        "$NOTIFY_SOCKET": {"Type": "notify", "ExecStartPre": "true"},
    }.items()):
        result = adopting.ctl("adopt", adopting.service(f"job{number}", "true", start=False, **settings), check=False)
        assert result.returncode == 1 and cause in result.stderr


@pytest.mark.debian(12)
def test_a_unit_starts_when_memgov_is_hung_stopped_or_removed(adopting):
    guest = adopting.start()
    unit = guest.service("job", "echo", "ran", start=False, Type="oneshot", TimeoutStartSec=3)
    guest.ctl("adopt", unit)
    systemctl("kill", f"--signal={signal.SIGSTOP}", "memgovd")
    unit.start()
    systemctl("kill", f"--signal={signal.SIGCONT}", "memgovd")
    guest.stop()
    unit.start()
    drop_in = DROP_INS / "job.service.d/zz-memgov.conf"
    drop_in.write_text(drop_in.read_text().replace("/memgovctl", "/removed"))
    systemctl("daemon-reload")
    unit.start()
    assert unit.output() == "ran\n" * 3


@pytest.mark.debian(12)
def test_templates_timers_and_bad_names(adopting):
    guest = adopting
    guest.service("each@", "true", start=False, NotifyAccess="all")
    nightly = guest.service("nightly", "true", start=False)
    timer = UNIT_FILES / "at-night.timer"
    timer.write_text("[Timer]\nOnCalendar=daily\nUnit=nightly.service\n")
    try:
        for name, cause in {"none": "no such unit", "none*": "no service matches", "../x": "not the name",
                            "system.slice": "not a service", "dbus": "other units need it"}.items():
            result = guest.ctl("adopt", nightly, name, check=False)
            assert result.returncode != 0 and cause in result.stderr
        assert not list(DROP_INS.glob("*/zz-memgov.conf"))
        guest.ctl("adopt", "each@", timer.name)
        assert "admit" in nightly.show("ExecCondition")
        shown = systemctl("show", "--property=ExecCondition,NotifyAccess", "each@1.service")
        assert "admit" in shown and "NotifyAccess=all" in shown
        guest.ctl("adopt", "--undo", "each*", timer.name)
        assert not nightly.show("ExecCondition") and not list(DROP_INS.glob("*/zz-memgov.conf"))
    finally:
        timer.unlink()


@pytest.mark.debian(12)
def test_a_users_units_wait_too(guest):
    guest.start("[Pool job]\nMax=1\n")
    with logged_in_user() as as_user:
        folder = Path(f"/home/{USER}/.config/systemd/user")
        run(*as_user, "mkdir", "-p", folder)
        (folder / "job@.service").write_text("[Service]\nExecStart=sleep 600\n")
        run(*as_user, "memgovctl", "adopt", "job@.service")
        run(*as_user, "systemctl", "--user", "start", "job@1")
        run(*as_user, "systemctl", "--user", "start", "--no-block", "job@2")
        waits(guest, "job@2.service")
        wait_for(lambda: "Waiting for memgov" in run(*as_user, "systemctl", "--user", "show", "job@2").stdout)
        run(*as_user, "systemctl", "--user", "stop", "job@1")
        wait_for(lambda: run(*as_user, "systemctl", "--user", "is-active", "job@2", check=False).returncode == 0)
