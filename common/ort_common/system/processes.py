"""Other processes: pausing them, whether they are at work, and how they ended."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from ort_common.system import IS_LINUX, IS_WINDOWS

if sys.platform == "win32":
    from ort_common.system import windows

LONGEST_WAIT_SECONDS = 0.25 if IS_WINDOWS else 1e6
"""On Windows, Ctrl-C and alarms do not end a wait, so a long one is made of short ones."""

LISTING_SECONDS = 10
_UTF_16_LINE = re.compile(rb"(?:[\t-~]\0){4}(?:[^\n].|\n[^\0])*(?:\n\0)*", re.DOTALL)
_WINDOWS_CRASHES = {
    0x80000003: ("STATUS_BREAKPOINT", "Breakpoint"),
    0xC0000005: ("STATUS_ACCESS_VIOLATION", "Access violation"),
    0xC0000006: ("STATUS_IN_PAGE_ERROR", "In-page error"),
    0xC0000017: ("STATUS_NO_MEMORY", "Out of memory"),
    0xC000001D: ("STATUS_ILLEGAL_INSTRUCTION", "Illegal instruction"),
    0xC0000094: ("STATUS_INTEGER_DIVIDE_BY_ZERO", "Integer division by zero"),
    0xC0000095: ("STATUS_INTEGER_OVERFLOW", "Integer overflow"),
    0xC00000FD: ("STATUS_STACK_OVERFLOW", "Stack overflow"),
    0xC0000135: ("STATUS_DLL_NOT_FOUND", "A DLL was not found"),
    0xC0000139: ("STATUS_ENTRYPOINT_NOT_FOUND", "A DLL lacks a function"),
    0xC000013A: ("STATUS_CONTROL_C_EXIT", "Interrupt"),
    0xC0000374: ("STATUS_HEAP_CORRUPTION", "Heap corruption"),
    0xC0000409: ("STATUS_STACK_BUFFER_OVERRUN", "Aborted"),
    0xE06D7363: ("STATUS_CPP_EH_EXCEPTION", "Uncaught C++ exception"),
}
ABORTS = ("SIGABRT", "STATUS_STACK_BUFFER_OVERRUN", "STATUS_CPP_EH_EXCEPTION")
"""The crashes before which a process prints its reason."""


def crash_of(status: int) -> tuple[str, str] | None:
    """The name and meaning of the signal or Windows exception that an exit status stands for."""
    if status in _WINDOWS_CRASHES:
        return _WINDOWS_CRASHES[status]
    if status >> 28 == 0xC:
        return f"status 0x{status:X}", "Unhandled exception"
    if status >= 0:
        return None
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return name, str(signal.strsignal(-status))


def without_shell(status: int) -> int:
    """The status of a shell's child. A POSIX shell adds 128 to the signal that killed it."""
    return 128 - status if not IS_WINDOWS and status - 128 in set(signal.Signals) else status


def printed_text(printed: bytes) -> str:
    """What a process printed. On Windows, ONNX Runtime's log is in UTF-16, among the UTF-8 of all else."""
    if IS_WINDOWS:
        printed = _UTF_16_LINE.sub(lambda line: line[0].decode("utf-16-le", "replace").encode(), printed)
        printed = printed.replace(b"\r\n", b"\n")
    return printed.decode(errors="replace")


def pause(process: psutil.Process) -> None:
    if sys.platform == "win32":
        process.suspend()
    else:
        os.kill(process.pid, signal.SIGSTOP)  # psutil would first read the process's status.


def resume(process: psutil.Process) -> None:
    if sys.platform == "win32":
        process.resume()
    else:
        os.kill(process.pid, signal.SIGCONT)


def threads_of(processes: Iterable[psutil.Process]) -> list[Path]:
    """As folders of /proc. Empty on other systems than Linux."""
    threads: list[Path] = []
    for each in processes if IS_LINUX else ():
        with suppress(OSError):
            threads += Path(f"/proc/{each.pid}/task").iterdir()
    return threads


def is_runnable(thread: Path) -> bool:
    """Whether it runs, or waits for a core."""
    with suppress(OSError):
        return (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return False


def waiting_in(process: psutil.Process) -> str:
    """The function of Linux's in which it waits, or `0` where the system does not say."""
    return Path(f"/proc/{process.pid}/wchan").read_text("ascii") if IS_LINUX else "0"


def _open_files_by_a_child(pid: int) -> list[str]:
    """On Windows, psutil kills a thread of its own that is slow to name a file, which can deadlock its process."""
    script = f"import json, psutil; print(json.dumps([file.path for file in psutil.Process({pid}).open_files()]))"
    try:
        return list(
            json.loads(
                subprocess.check_output(
                    [sys.executable, "-P", "-c", script],
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=LISTING_SECONDS,
                )
            )
        )
    except subprocess.SubprocessError:
        raise psutil.AccessDenied(pid) from None


def written_files(process: psutil.Process) -> list[Path]:
    """Those that it has open for writing. macOS does not say how a file was opened, so there these are all of them."""
    if sys.platform == "win32":
        return [Path(path) for path in _open_files_by_a_child(process.pid) if windows.is_being_written(path)]
    return [Path(file.path) for file in process.open_files() if getattr(file, "mode", "w") != "r"]
