"""libmemgov through ctypes."""

import ctypes
import os
from ctypes import c_char_p, c_int, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any

_WAIT = [c_uint64, c_void_p]
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "new": (c_int, [c_char_p, c_void_p]),
    "free": (None, [c_void_p]),
    "set_connect_timeout": (None, [c_void_p, c_uint64]),
    "gate_is_closed": (c_int, [c_void_p]),
    "gate_wait": (c_int, [c_void_p, *_WAIT]),
    "gate_get_trims": (c_uint32, [c_void_p]),
    "permit_new": (c_int, [c_void_p, c_char_p, c_void_p]),
    "permit_free": (None, [c_void_p]),
    "permit_set_lane": (c_int, [c_void_p, c_char_p]),
    "permit_set_outer": (c_int, [c_void_p, c_char_p]),
    "permit_set_bytes": (c_int, [c_void_p, c_uint64]),
    "permit_set_flags": (c_int, [c_void_p, c_uint]),
    "permit_acquire": (c_int, [c_void_p, *_WAIT]),
    "permit_poll": (c_int, [c_void_p, *_WAIT]),
    "permit_get_reason": (c_char_p, [c_void_p]),
    "permit_get_reserved_bytes": (c_uint64, [c_void_p]),
    "permit_report_use": (c_int, [c_void_p, c_uint64]),
    "heap_new": (c_int, [c_void_p, c_void_p]),
    "heap_free": (None, [c_void_p]),
    "heap_report": (c_int, [c_void_p, c_uint64, c_uint64, *_WAIT]),
    "participant_join": (c_int, [c_void_p, c_char_p, *_WAIT, c_void_p]),
    "participant_free": (None, [c_void_p]),
    "participant_get_fd": (c_int, [c_void_p]),
    "participant_poll": (c_int, [c_void_p, *_WAIT]),
    "participant_acknowledge": (c_int, [c_void_p, c_char_p, *_WAIT]),
    "participant_begin_work": (c_int, [c_void_p, *_WAIT]),
    "participant_leave": (c_int, [c_void_p, *_WAIT]),
}

library = ctypes.CDLL("libmemgov.so.1")
for _name, (_result, _arguments) in _SIGNATURES.items():
    _function = getattr(library, f"memgov_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


def check(result: int, reason: bytes = b"") -> int:
    """Raises the OSError that a negative errno stands for, such as TimeoutError."""
    if result < 0:
        raise OSError(-result, reason.decode() or os.strerror(-result))
    return result


def text(value: str | None) -> bytes | None:
    if value is not None and "\0" in value:
        raise ValueError("embedded null character")
    return None if value is None else os.fsencode(value)


def size(value: int) -> int:
    """ctypes would wrap a negative number round without a word."""
    if not 0 <= value < 1 << 63:
        raise ValueError(f"not a size: {value}")
    return value
