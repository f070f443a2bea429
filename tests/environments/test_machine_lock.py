import threading
import time
from contextlib import ExitStack

import pytest

from ort_builds.cache import machine_lock


def test_waiting_ends_at_the_deadline_and_leaves_the_lock_free():
    late = machine_lock.timing(deadline=time.monotonic() + 0.05)
    with machine_lock.building(), pytest.raises(machine_lock.StillBusy), late:
        pass
    with machine_lock.timing(deadline=time.monotonic() + 60):
        pass


def test_a_lock_that_was_waited_for_is_held():
    with ExitStack() as other:
        other.enter_context(machine_lock.timing())
        waited_for = machine_lock.timing(on_wait=threading.Timer(0.05, other.close).start)
        with waited_for, pytest.raises(machine_lock.StillBusy), machine_lock.building(deadline=0):
            pass
