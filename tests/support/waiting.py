"""Waiting for a condition, with a deadline that only a failure reaches."""

import time

from support.varlink import PATIENCE


def wait_for(condition, what=None, timeout=PATIENCE, interval=0.02):
    """Returns the condition's first true value. If a file or process goes while it looks, it looks again."""
    deadline = time.monotonic() + timeout
    while True:
        gone = None
        try:
            if value := condition():
                return value
        except (FileNotFoundError, ProcessLookupError) as error:
            gone = error
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or condition}") from gone
        time.sleep(interval)
