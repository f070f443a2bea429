"""macOS. `linux.py` says what each function does."""

from __future__ import annotations

import sys

assert sys.platform == "darwin"

import ctypes
import fcntl
import os
import resource
from contextlib import suppress

from . import portable, posix
from .unmocked import real

LIBRARIES = ("*.so", "*.dylib")
RUSAGE_INFO_V0, F_GETPATH, MAXPATHLEN, CLOCK_UPTIME_RAW = 0, 50, 1024, 8
_LIBC = ctypes.CDLL(None)


class _Usage(ctypes.Structure):
    """rusage_info_v0"""

    _fields_ = (
        ("before", ctypes.c_uint64 * 8),
        ("resident", ctypes.c_uint64),
        ("footprint", ctypes.c_uint64),
        ("after", ctypes.c_uint64 * 2),
    )


class _MallocCounts(ctypes.Structure):
    """mstats"""

    _fields_ = (("before", ctypes.c_size_t * 2), ("bytes_used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def _usage() -> _Usage:
    usage = _Usage()
    _LIBC.proc_pid_rusage(real.getpid(), RUSAGE_INFO_V0, ctypes.byref(usage))
    return usage


def resident() -> int:
    return int(_usage().resident)


def in_use() -> int:
    """The footprint, which also counts pages that were compressed."""
    return int(_usage().footprint)


def allocated() -> int:
    _LIBC.mstats.restype = _MallocCounts
    return int(_LIBC.mstats().bytes_used)


def nvidia_library(name: str) -> ctypes.CDLL | None:
    return None


def files_by_descriptor() -> dict[int, str]:
    files = {}
    for number in map(int, real.listdir("/dev/fd")):
        # Pipes and sockets have no path.
        with suppress(OSError):
            files[number] = os.fsdecode(fcntl.fcntl(number, F_GETPATH, bytes(MAXPATHLEN)).partition(b"\0")[0])
    return files


def _uptime_ns() -> int:
    """Pythons that were built for an old macOS have no `time.clock_gettime`."""
    _LIBC.clock_gettime_nsec_np.restype = ctypes.c_uint64
    return int(_LIBC.clock_gettime_nsec_np(CLOCK_UPTIME_RAW))


_peak = portable.Peak(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, resident)
peak, forget_peak, grow_by_small_pages = _peak.read, _peak.forget, portable.grow_by_small_pages
arguments, core_count, ran_and_waited = portable.arguments, portable.core_count, portable.ran_and_waited
cpu_clock_of_other_threads, extend_file = portable.cpu_clock_of_other_threads, portable.extend_file
after_fork, ask_for_turn = posix.after_fork, posix.ask_for_turn
portable.share_clock(_uptime_ns)
