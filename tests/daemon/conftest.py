import pytest

from support.daemon import Daemon


@pytest.fixture
def daemon():
    """A daemon that is not started yet: call daemon.start(policy)."""
    instance = Daemon()
    yield instance
    instance.close()
