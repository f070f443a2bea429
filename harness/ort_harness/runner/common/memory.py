"""This process's memory, in bytes."""

from __future__ import annotations

import ctypes
import gc
from contextlib import suppress
from pathlib import Path

from .system import read_file, real

PR_SET_THP_DISABLE = 41
_LIBC = ctypes.CDLL(None)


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
        Path("/proc/self/clear_refs").write_text("5")


def in_use() -> int:
    """Anonymous memory, exact to the page, after garbage is collected and free pages are handed back."""
    gc.collect()
    with suppress(AttributeError):
        _LIBC.malloc_trim(0)
    # Linux before 4.14, and sandboxes, have only the rough count.
    return _read("smaps_rollup", "Anonymous:", "Swap:") if real.access("/proc/self/smaps_rollup", 0) else resident()


def allocated() -> int:
    """What `malloc` has handed out, used yet or not. Zero before glibc 2.33."""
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
