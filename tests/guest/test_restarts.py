"""A daemon that is restarted, killed or stalled costs no job. MEMGOV_SEED picks the moments."""

import os
import random

import pytest

from support import restarts
from support.guest import RUNTIME


@pytest.mark.debian(12)
def test_every_job_finishes_and_nothing_is_left_in_force(guest):
    loads = restarts.Loads(guest.start(restarts.POLICY)).start()
    print(restarts.disturb(guest, random.Random(int(os.environ.get("MEMGOV_SEED", 1))), loads.running))
    loads.check_that_all_finish()
    guest.stop()
    assert not list((RUNTIME / "records/undo").iterdir())
    assert {parent.read("memory.high") for parent in loads.slices} == {"max"}
