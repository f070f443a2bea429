"""Linux. Memory is this process's, in bytes, and times are in nanoseconds."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import ctypes
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import posix
from .unmocked import read_file, real

LIBRARIES = ("*.so",)
PR_SET_THP_DISABLE = 41
_LIBC = ctypes.CDLL(None)

after_fork = posix.after_fork
_get_affinity, _set_affinity = os.sched_getaffinity, os.sched_setaffinity
"""Taken now, since a program may replace them."""


class _Mallinfo2(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    ]


def resident() -> int:
    return _read("status", "VmRSS:")


def peak() -> int:
    return _read("status", "VmHWM:")


def forget_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_bytes(b"5")


def in_use() -> int:
    """Anonymous memory, exact to the page, after free pages are handed back."""
    with suppress(AttributeError):
        _LIBC.malloc_trim(0)
    # Linux before 4.14, and sandboxes, have only the rough count.
    return _read("smaps_rollup", "Anonymous:", "Swap:") if real.access("/proc/self/smaps_rollup", 0) else resident()


def allocated() -> int:
    """What `malloc` has handed out, used yet or not. Zero where that is unknown, as before glibc 2.33."""
    if not hasattr(_LIBC, "mallinfo2"):
        return 0
    _LIBC.mallinfo2.restype = _Mallinfo2
    counts = _LIBC.mallinfo2()
    return int(counts.uordblks + counts.hblkhd)


def grow_by_small_pages() -> None:
    """Turns huge pages off, since they would make a steady growth come in rare steps."""
    _LIBC.prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _read(file: str, *keys: str) -> int:
    lines = read_file(f"/proc/self/{file}").decode(errors="replace").splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(keys))


def ask_for_turn(seat: str, message: bytes) -> None:
    """Every turn starts on the same core. Each process would otherwise keep its own, and cores differ in pace."""
    posix.ask_for_turn(seat, message)
    allowed = _get_affinity(0)
    with suppress(PermissionError):  # A sandbox may forbid it.
        try:
            _set_affinity(0, [min(allowed)])
        finally:
            _set_affinity(0, allowed)


def core_count() -> int:
    """Of those that this process may run on."""
    return len(os.sched_getaffinity(0))


def ran_and_waited(thread: int | None = None) -> tuple[int, int]:
    """How long a thread has run, and how long it has been ready to while the cores ran something else.

    It is one of this process's, by default the caller. Zeros where the system does not say.
    """
    folder = f"/proc/self/task/{thread}" if thread else "/proc/thread-self"
    try:
        ran, waited, *_ = read_file(f"{folder}/schedstat").split()
    except OSError:
        return 0, 0
    return int(ran), int(waited)


def cpu_clock_of_other_threads() -> Callable[[], int]:
    """Any thread may read it. It leaves out the thread that calls this, where the system can."""
    own = time.pthread_getcpuclockid(threading.get_ident())
    return lambda: time.process_time_ns() - time.clock_gettime_ns(own)


def extend_file(descriptor: int, start: int, size: int) -> None:
    """With real room on the disk, since a write to a mapped hole in a full one kills the process."""
    real.posix_fallocate(descriptor, start, size)


def nvidia_library(name: str) -> ctypes.CDLL | None:
    """One that this process has loaded, such as `cudart`."""
    found = re.search(rf" (/.*/lib{name}\.so[.\d]*)$", os.fsdecode(read_file("/proc/self/maps")), re.M)
    return ctypes.CDLL(found[1]) if found else None


def arguments() -> list[str]:
    """Those of the interpreter itself."""
    return os.fsdecode(read_file("/proc/self/cmdline")).split("\0")


def files_by_descriptor() -> dict[int, str]:
    """Those that this process has open."""
    files = {}
    for number in real.listdir("/proc/self/fd"):
        # One of them was the listing's own.
        with suppress(FileNotFoundError):
            files[int(number)] = real.readlink(f"/proc/self/fd/{number}")
    return files
