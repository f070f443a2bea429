"""Whether two processes of the user's code can be alive at once without getting in each other's way."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from ort_common.devices import BY_PROVIDER
from ort_common.system.files import changed_ns
from ort_common.system.processes import written_files
from ort_harness.program.stages import ProgramStage


class Holdings:
    """Looks at a workload between its turns, for anything that a second one would want too."""

    def __init__(self, own_folder: Path) -> None:
        self.are_shared = False
        self._own_folder = own_folder.resolve()
        self._next_look = time.perf_counter()

    def look(self, waiting: psutil.Process) -> None:
        """Takes at most half of the time. On Windows, one look lasts as long as dozens of turns."""
        started = time.perf_counter()
        if self.are_shared or started < self._next_look:
            return
        with suppress(psutil.NoSuchProcess):
            self.are_shared = self._is_anything_shared(waiting)
        ended = time.perf_counter()
        self._next_look = ended + (ended - started)

    def _is_anything_shared(self, waiting: psutil.Process) -> bool:
        """Wrappers that wait for it are harmless. Any other process would run on in another's turn."""
        ancestors = waiting.parents()
        if psutil.Process() not in ancestors:
            return True  # A wrapper has ended, and only Linux adopts its orphans.
        line = [waiting, *ancestors[: ancestors.index(psutil.Process())]]
        has_other_processes = not set(line[-1].children(recursive=True)) <= set(line)
        return has_other_processes or any(map(self._holds_a_file_or_port, line[:-1]))

    def _holds_a_file_or_port(self, process: psutil.Process) -> bool:
        try:
            is_writing = any(not path.is_relative_to(self._own_folder) for path in written_files(process))
            return is_writing or any(not connection.raddr for connection in process.net_connections("inet"))
        except psutil.AccessDenied:
            return True


def calls_can_take_turns(stages: Collection[ProgramStage], started_ns: int) -> bool:
    """Whether a program makes its calls from one process, and its sessions can bear another's beside them."""
    sessions = [session for stage in stages for session in stage.sessions]
    if len({pid for session in sessions for pid in np.unique(session.call_pids).tolist()}) != 1:
        return False
    return sessions_can_coexist(stages, started_ns)


def sessions_can_coexist(stages: Collection[ProgramStage], started_ns: int) -> bool:
    """Whether they run on the CPU, and no model is written that another candidate might then read."""
    sessions = [session for stage in stages for session in stage.sessions]
    if any(session.saves_to for session in sessions):
        return False
    files = [stage.model for stage in stages if stage.model]
    if any(file.exists() and changed_ns(file) >= started_ns for file in files):
        return False
    # A GPU takes longer than a turn to get back to its steady state.
    return not any(BY_PROVIDER[name].is_gpu for each in sessions for name in each.got if name in BY_PROVIDER)
