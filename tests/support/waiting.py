"""Waiting for a condition, with a deadline that only a failure reaches."""

import time

from support.varlink import PATIENCE


def wait_for(condition, what=None, timeout=PATIENCE, interval=0.02):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or condition}")
        time.sleep(interval)
