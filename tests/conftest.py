import os
import signal

import pytest

# Only a hang reaches this, even under emulation on a busy machine.
TEST_SECONDS = int(os.environ.get("MEMGOV_TEST_SECONDS", 280))

# A shell ignores SIGINT in background jobs, and nohup ignores SIGHUP. The programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"timed out after {TEST_SECONDS} s"))
    signal.alarm(TEST_SECONDS)
    yield
    signal.alarm(0)
