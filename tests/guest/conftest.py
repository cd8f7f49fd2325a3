import os
import time
from pathlib import Path

import pytest

from support.cgroups import Rig
from support.guest import Guest, inside_guest
from support.systemd import run


def pytest_addoption(parser):
    parser.addoption("--repeat", type=int, default=1, help="run each test this many times, to find a rare fault")


def pytest_generate_tests(metafunc):
    if (count := metafunc.config.getoption("repeat")) > 1:
        metafunc.fixturenames.append("round")
        metafunc.parametrize("round", range(count))


def pytest_collection_modifyitems(items):
    """A test marked debian(N) is for those releases alone. `make test` runs the others on Debian 12."""
    release = int(Path("/etc/debian_version").read_text().split(".")[0])
    items[:] = [item for item in items if not (mark := item.get_closest_marker("debian")) or release in mark.args]


def pytest_runtest_setup(item):
    if not inside_guest():
        pytest.exit("These tests change cgroups and units. Run them with: tests/vm/run test", 4)
    if item.get_closest_marker("counted") and os.environ["MEMGOV_CLOCK"] != "counted":
        pytest.skip("it needs the counted clock: tests/vm/run --counted")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows, beside a failure, what the daemon and the test's services said."""
    report = (yield).get_result()
    fixtures = getattr(item, "funcargs", {})
    guest = fixtures.get("guest") or fixtures.get("shared_guest")
    if report.failed and "rig" in fixtures and fixtures["rig"].folder.exists():
        report.sections.append(("log of memgovd", fixtures["rig"].log()[-3000:]))
    if report.failed and guest:
        log = run("journalctl", "-u", "memgovd", "-o", "short-monotonic", "-n", 60, check=False)
        report.sections.append(("journal of memgovd", log.stdout))
        said = [unit for unit in guest.units if hasattr(unit, "output") and unit.output()]
        report.sections += [(f"output of {unit}", unit.output()[-2000:]) for unit in said[:6]]


def pytest_runtest_logreport(report):
    """Names a failure at once, since a guest that times out prints no summary."""
    if report.failed:
        print(f"\n{report.nodeid}: {report.longreprtext.splitlines()[-1]}", flush=True)


@pytest.fixture
def guest():
    """No daemon runs yet: call guest.start(policy). Everything is removed after the test."""
    with Guest() as instance:
        yield instance


@pytest.fixture(scope="module")
def module_guest():
    """One Guest for a whole file. See shared_guest."""
    with Guest() as instance:
        yield instance.start()


@pytest.fixture
def shared_guest(module_guest):
    """Cheaper than guest: a file's tests share one running daemon, and set policy with reload().

    Units and policy go after each test; overrides and learned sizes stay. A file uses one of the
    two fixtures, not both.
    """
    module_guest.since = time.time()
    yield module_guest
    module_guest.remove_units()
    module_guest.reload("")


@pytest.fixture
def rig():
    """Cgroups made by hand under a limit of 100 MiB. Call rig.start(policy)."""
    instance = Rig(memory_max="100M")
    yield instance
    instance.close()
