"""Wait for memory instead of being killed for it.

    client = memgov.Client()
    with client.permit(lane="orders", size=200 << 20):
        parse(batch)

Threads may share a Client; each other object is for one thread at a time. Timeouts are in seconds,
with None for ever, and Ctrl-C ends any wait. Failures are OSError with the errno of libmemgov(3).
"""

import errno
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_void_p
from typing import Any

from memgov._native import check, library, size as _size, text

__all__ = ["Client", "Heap", "Participant", "Permit"]

_ANSWER_USEC = 30_000_000
_CATCH_UP = 1
# Python handles signals only between calls into C.
_SLICE_USEC = 200_000


def _slices(timeout: float | None) -> Iterator[int]:
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (left := (deadline - time.monotonic()) * 1e6) > _SLICE_USEC:
        yield _SLICE_USEC
    yield max(int(left), 0)


class _Handle:
    """A C object that lasts for one with-statement."""

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._pointer = c_void_p()

    @property
    def _as_parameter_(self) -> c_void_p:
        if not self._pointer:
            raise ValueError("used outside its with-statement")
        return self._pointer

    @contextmanager
    def _owned(self, result: int, free: Any) -> Iterator[None]:
        check(result)
        try:
            yield
        finally:
            free(self)
            self._pointer = c_void_p()


class Permit(_Handle):
    """Leave to run one memory-hungry task."""

    @property
    def reserved(self) -> int:
        return int(library.memgov_permit_get_reserved_bytes(self))

    def report_use(self, used: int) -> None:
        """How much of the reservation is in use, so that it is not counted twice."""
        library.memgov_permit_report_use(self, _size(used))

    def _acquire(self, timeout: float | None) -> None:
        result = 0
        if timeout == 0:
            result = library.memgov_permit_acquire(self, 0, None) or 1
        else:
            for usec in _slices(timeout):
                if result := library.memgov_permit_poll(self, usec, None):
                    break
        check(result or -errno.ETIMEDOUT, library.memgov_permit_get_reason(self))


class Heap(_Handle):
    """Memory that the kernel cannot see filling up. A report counts for 10 seconds."""

    def report(self, used: int, limit: int) -> bool:
        """Returns whether the gate is closed. Without a daemon it is open."""
        result = library.memgov_heap_report(self, _size(used), _size(limit), _SLICE_USEC * 5, None)
        return result not in (-errno.ENOTCONN, -errno.EAGAIN) and bool(check(result))


class Participant(_Handle):
    """A workload whose group is not drained until it has flushed."""

    def fileno(self) -> int:
        """For select(): readable when flush_requested() has something to do."""
        return check(library.memgov_participant_get_fd(self))

    def flush_requested(self, timeout: float | None = 0) -> bool:
        poll = library.memgov_participant_poll
        return any(check(poll(self, usec, None)) for usec in _slices(timeout))

    def acknowledge(self, failure: str | None = None) -> None:
        """Says that the flush is complete, or why it is not."""
        result = library.memgov_participant_acknowledge(self, text(failure), _ANSWER_USEC, None)
        if result != -errno.ESTALE:
            check(result)

    def begin_work(self) -> bool:
        """Call before taking input, and take it only if this is true."""
        result = library.memgov_participant_begin_work(self, _ANSWER_USEC, None)
        return result != -errno.EBUSY and check(result) == 0


class Client:
    """Connects when it is first used, and again after a restart of the daemon."""

    def __init__(self, runtime_dir: str | None = None, connect_timeout: float = 30) -> None:
        self._as_parameter_ = c_void_p()
        check(library.memgov_new(text(runtime_dir), byref(self._as_parameter_)))
        library.memgov_set_connect_timeout(self, _size(int(connect_timeout * 1e6)))
        # Not at exit, when other threads may still be using it.
        weakref.finalize(self, library.memgov_free, self._as_parameter_).atexit = False

    @property
    def gate_closed(self) -> bool:
        """Whether to hold off new work. Without a daemon the gate is open."""
        return bool(library.memgov_gate_is_closed(self))

    @property
    def trims(self) -> int:
        """Changes whenever this process is asked to free memory."""
        return int(library.memgov_gate_get_trims(self))

    def wait(self, timeout: float | None = None) -> bool:
        """Returns true once the gate is open, or false at the timeout."""
        return any(library.memgov_gate_wait(self, usec, None) == 0 for usec in _slices(timeout))

    @contextmanager
    def permit(
        self,
        pool: str = "parser",
        *,
        lane: str | None = None,
        size: int | None = None,
        catch_up: bool = False,
        timeout: float | None = None,
    ) -> Iterator[Permit]:
        """Waits its turn, or raises TimeoutError. Inside `memgovctl run` it borrows that permit."""
        permit = Permit(self)
        made = library.memgov_permit_new(self, text(pool), byref(permit._pointer))
        with permit._owned(made, library.memgov_permit_free):
            check(library.memgov_permit_set_lane(permit, text(lane)))
            check(library.memgov_permit_set_outer(permit, text(os.environ.get("MEMGOV_PERMIT"))))
            check(library.memgov_permit_set_flags(permit, _CATCH_UP if catch_up else 0))
            if size is not None:
                check(library.memgov_permit_set_bytes(permit, _size(size)))
            permit._acquire(timeout)
            yield permit

    @contextmanager
    def heap(self) -> Iterator[Heap]:
        heap = Heap(self)
        with heap._owned(library.memgov_heap_new(self, byref(heap._pointer)), library.memgov_heap_free):
            yield heap

    @contextmanager
    def participant(self, name: str | None = None) -> Iterator[Participant]:
        """Ending the block says that no work is left. After an exception it counts as lost."""
        member = Participant(self)
        joined = library.memgov_participant_join(
            self, text(name), _ANSWER_USEC, None, byref(member._pointer)
        )
        with member._owned(joined, library.memgov_participant_free):
            yield member
            check(library.memgov_participant_leave(member, _ANSWER_USEC, None))
