"""Windows. `linux.py` and `posix.py` say what each function does."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int64, c_size_t, c_uint32, c_void_p

from . import portable
from .unmocked import real

LIBRARIES = ("*.pyd", "*.dll")
_NVIDIA_VERSIONS = ("13", "12", "110", "9", "8")
_THIS_PROCESS = c_void_p(-1)
_kernel = ctypes.WinDLL("kernel32")
_kernel.GetModuleHandleW.restype = c_void_p


class _Memory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS"""

    _fields_ = (("before", c_uint32 * 2), ("peak", c_size_t), ("working_set", c_size_t), ("after", c_size_t * 6))


def _memory() -> _Memory:
    memory = _Memory()
    _kernel.K32GetProcessMemoryInfo(_THIS_PROCESS, byref(memory), ctypes.sizeof(memory))
    return memory


def resident() -> int:
    return int(_memory().working_set)


def allocated() -> int:
    return 0


def nvidia_library(name: str) -> ctypes.CDLL | None:
    files = (f"{name}64_{version}.dll" for version in _NVIDIA_VERSIONS)
    return next((ctypes.CDLL(file) for file in files if _kernel.GetModuleHandleW(file)), None)


def files_by_descriptor() -> dict[int, str]:
    """Only a forked child asks."""
    return {}


def after_fork(in_child: Callable[[], None]) -> None:
    pass


def pipe_of(seat: str) -> str:
    """The name of the seat's one pipe, which goes both ways."""
    return "\\\\.\\pipe\\" + "-".join(seat.split("\\")[-2:])


def ask_for_turn(seat: str, message: bytes) -> None:
    with real.open(pipe_of(seat), "r+") as pipe:
        pipe.write(message)
        pipe.read(1)


def _performance_counter_ns() -> int:
    frequency, ticks = c_int64(), c_int64()
    _kernel.QueryPerformanceFrequency(byref(frequency))
    _kernel.QueryPerformanceCounter(byref(ticks))
    return ticks.value * 10**9 // frequency.value


_peak = portable.Peak(lambda: int(_memory().peak), resident)
peak, forget_peak, in_use, grow_by_small_pages = _peak.read, _peak.forget, resident, portable.grow_by_small_pages
arguments, core_count, ran_and_waited = portable.arguments, portable.core_count, portable.ran_and_waited
cpu_clock_of_other_threads, extend_file = portable.cpu_clock_of_other_threads, portable.extend_file
portable.share_clock(_performance_counter_ns)
