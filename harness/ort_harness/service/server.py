"""The processes of a service's command, as seen from outside."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ort_common.system import IS_LINUX, IS_WINDOWS
from ort_common.system.processes import pause, resume
from ort_harness.program.watching import REPORTS
from ort_harness.runner.command import RUNNER_PID_FILE
from ort_harness.runner.common import last_words


class Listener(NamedTuple):
    process: psutil.Process
    address: str
    port: int


class Server:
    def __init__(self, folder: Path) -> None:
        """`folder` is that of the runner which starts the command."""
        self._pid_file = folder / RUNNER_PID_FILE
        self._runner: psutil.Process | None = None
        self._reports, self._cpu_seconds = folder / REPORTS, 0.0

    def processes(self, *, recursive: bool = True) -> list[psutil.Process]:
        """Parents come before their children. Empty before the command has started and after it has ended."""
        with suppress(OSError, ValueError, psutil.Error):
            self._runner = self._runner or psutil.Process(int(self._pid_file.read_bytes()))
            return self._runner.children(recursive=recursive)
        return []

    def listeners(self) -> list[Listener]:
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                sockets = (each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
                found += [Listener(process, each.laddr.ip, each.laddr.port) for each in sockets]
        return found

    def cpu_seconds(self) -> float:
        """With those of the processes that have ended."""
        seconds = 0.0
        for process in self.processes():
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
        return seconds

    def is_computing(self) -> bool:
        """Whether a process has a core or waits for one, or for the disk.

        Other systems than Linux call every process running, so there it is whether one has run since the last look.
        """
        if not IS_LINUX:
            before, self._cpu_seconds = self._cpu_seconds, self.cpu_seconds()
            return self._cpu_seconds > before
        for process in self.processes():
            with suppress(psutil.Error):
                if process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
                    return True
        return False

    def largest_memory(self) -> int:
        sizes = [0]
        for process in self.processes():
            with suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
        return max(sizes)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """ONNX Runtime's threads would go on spinning in another's turn."""
        processes = self.processes()
        try:
            for process in processes:
                with suppress(psutil.Error, OSError):
                    pause(process)
            yield
        finally:
            for process in reversed(processes):
                with suppress(psutil.Error, OSError):
                    resume(process)

    def ask_to_end(self) -> None:
        """Only the command is asked, so that it can end its workers in order. The runner sees to those it leaves."""
        for process in self.processes() if IS_WINDOWS else ():
            last_words.ask(str(self._reports), process.pid)
        for process in self.processes(recursive=False):
            with suppress(psutil.Error):
                process.terminate()

    def kill(self) -> None:
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
