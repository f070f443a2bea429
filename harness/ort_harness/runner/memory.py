"""This process's resident memory, in bytes."""

from __future__ import annotations

import ctypes
import gc
from contextlib import suppress
from pathlib import Path


def peak() -> int:
    return _status("VmHWM:")


def forget_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def in_use() -> int:
    """Without what is only waiting to be collected or handed back."""
    gc.collect()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    return _status("VmRSS:")


def _status(key: str) -> int:
    lines = Path("/proc/self/status").read_text(errors="replace").splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(key)), 0)
