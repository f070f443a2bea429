"""Windows' own calls: job objects, which hold a tree of processes, and locks.

The runner loads this file in place of `supervisor.py`, on Python 3.8 with nothing installed.
"""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import ctypes
import errno
import msvcrt
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from typing import Any, NamedTuple

CREATE_SUSPENDED, KILL_ON_JOB_CLOSE, DIE_ON_UNHANDLED_EXCEPTION = 0x4, 0x2000, 0x400
BASIC_ACCOUNTING, PROCESS_ID_LIST, EXTENDED_LIMITS = 1, 3, 9
PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_VM_READ = 0x1000, 0x10
LOCK_AT_ONCE, LOCK_EXCLUSIVE, ERROR_LOCK_VIOLATION = 1, 2, 33
GENERIC_READ, SHARE_READ_AND_DELETE, OPEN_EXISTING, ERROR_SHARING_VIOLATION = c_uint32(0x80000000), 5, 3, 32
NO_ERROR_BOXES = 0x8003
MOST_PROCESSES = 1024
POLL_SECONDS, SECONDS_BETWEEN_READINGS = 0.02, 0.1
KILLING_SECONDS = 10

_kernel, _ntdll = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")
_kernel.CreateFileW.restype = _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = c_void_p


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (("times", c_uint64 * 2), ("flags", c_uint32), ("others", c_uint64 * 15))


class _Accounting(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION. Times are in units of 100 ns."""

    _fields_ = (("user", c_uint64), ("kernel", c_uint64), ("periods", c_uint64 * 2), ("counts", c_uint32 * 4))


class _ProcessIds(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST"""

    _fields_ = (("assigned", c_uint32), ("listed", c_uint32), ("ids", c_size_t * MOST_PROCESSES))


class _Memory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS"""

    _fields_ = (("size", c_uint32), ("faults", c_uint32), ("peak", c_size_t), ("others", c_size_t * 7))


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def lock(descriptor: int, *, shared: bool, wait: bool) -> None:
    """A lock keeps others from reading its bytes, so it is taken far beyond the file's end."""
    overlapped = (c_uint64 * 4)(0, 0, 2**40, 0)
    flags = (0 if shared else LOCK_EXCLUSIVE) | (0 if wait else LOCK_AT_ONCE)
    is_locked = _kernel.LockFileEx(c_void_p(msvcrt.get_osfhandle(descriptor)), flags, 0, 1, 0, overlapped)
    if not is_locked and ctypes.get_last_error() == ERROR_LOCK_VIOLATION:
        raise BlockingIOError(errno.EAGAIN, "the file is locked")
    _checked(is_locked)


def is_being_written(path: str) -> bool:
    """Whether any process has the file open for writing, and so refuses one that would share it with readers alone."""
    handle = _kernel.CreateFileW(path, GENERIC_READ, SHARE_READ_AND_DELETE, None, OPEN_EXISTING, 0, None)
    if handle == c_void_p(-1).value:
        return ctypes.get_last_error() == ERROR_SHARING_VIOLATION
    _kernel.CloseHandle(c_void_p(handle))
    return False


class Job:
    """A command and all that it starts. Windows kills them when the process that made the job ends."""

    ended_cpu_seconds = 0.0
    """Of all of this process's jobs."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        *,
        foreground: bool = False,
        start: Callable[..., Any] = subprocess.Popen,
        **options: Any,
    ) -> None:
        """Raises `OSError` if it cannot start. Only in the `foreground` does it get the console's Ctrl-C."""
        _kernel.SetErrorMode(NO_ERROR_BOXES)  # Children inherit this. A box would make a crash look like a hang.
        # It is held until it is in the job, so that none of its children can escape.
        flags = CREATE_SUSPENDED | (0 if foreground else subprocess.CREATE_NEW_PROCESS_GROUP)
        words = _as_typed(command, env, options.get("cwd"))
        self.process: subprocess.Popen[Any] = start(words, env=env, creationflags=flags, **options)
        try:
            self._handle = c_void_p(_checked(_kernel.CreateJobObjectW(None, None)))
            limits = _Limits(flags=KILL_ON_JOB_CLOSE | DIE_ON_UNHANDLED_EXCEPTION)
            _checked(_kernel.SetInformationJobObject(self._handle, EXTENDED_LIMITS, byref(limits), sizeof(limits)))
            process = c_void_p(int(self.process._handle))
            _checked(_kernel.AssignProcessToJobObject(self._handle, process))
        except BaseException:
            self.process.kill()
            raise
        self.started_ns = time.perf_counter_ns()
        _ntdll.NtResumeProcess(process)

    def pids(self) -> list[int]:
        found = _ProcessIds()
        _kernel.QueryInformationJobObject(self._handle, PROCESS_ID_LIST, byref(found), sizeof(found), None)
        return list(found.ids[: found.listed])

    def end(self, grace: float = 0) -> float:
        """Kills what is left after `grace` seconds. Returns the CPU seconds of all its processes."""
        try:
            self._await_empty(grace)
        finally:
            _kernel.TerminateJobObject(self._handle, 1)
        # Their files cannot be removed until they have gone.
        self._await_empty(KILLING_SECONDS)
        self.process.poll()
        used = _Accounting()
        _kernel.QueryInformationJobObject(self._handle, BASIC_ACCOUNTING, byref(used), sizeof(used), None)
        _kernel.CloseHandle(self._handle)
        seconds = float(used.user + used.kernel) / 1e7
        Job.ended_cpu_seconds += seconds
        return seconds

    def _await_empty(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self.pids():
            time.sleep(POLL_SECONDS)


def _as_typed(command: Sequence[str], env: Mapping[str, str], cwd: Any) -> list[str] | str:
    """Windows would seek the program beside this Python and on this process's PATH, and quote a shell's script."""
    name, *arguments = command
    folder, file = os.path.split(name)
    path = os.path.join(cwd or os.curdir, folder) if folder else env.get("PATH", "")  # noqa: PTH118
    program = os.path.abspath(shutil.which(file, path=path) or name)  # noqa: PTH100
    if arguments[:3] == ["/d", "/s", "/c"]:
        return f'"{program}" /d /s /c "{" ".join(arguments[3:])}"'
    return [program, *arguments]


class Ending(NamedTuple):
    status: int
    elapsed_ns: int
    cpu_ns: float
    peak_bytes: int


class Supervised:
    """As `supervisor.Supervised`."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._job = Job(command, env, foreground=True)
        self._handles: dict[int, c_void_p] = {}
        """A process's counters outlast it for as long as a handle to it is open."""
        self._peak_bytes = 0

    def finish(self, grace: float = 0) -> Ending:
        process = self._job.process
        while process.returncode is None:
            self._read_peaks()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_BETWEEN_READINGS)
        elapsed_ns = time.perf_counter_ns() - self._job.started_ns
        self._read_peaks()
        return Ending(process.returncode, elapsed_ns, self._job.end(grace) * 1e9, self._peak_bytes)

    def _read_peaks(self) -> None:
        """The largest working set of any one process. The job itself counts only committed memory."""
        rights = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ
        for pid in set(self._job.pids()) - set(self._handles):
            self._handles[pid] = c_void_p(_kernel.OpenProcess(rights, False, pid))
        for handle in self._handles.values():
            memory = _Memory(size=sizeof(_Memory))
            _kernel.K32GetProcessMemoryInfo(handle, byref(memory), sizeof(memory))
            self._peak_bytes = max(self._peak_bytes, memory.peak)
