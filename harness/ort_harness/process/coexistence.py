"""Whether two processes of the user's code can be alive at once without getting in each other's way."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from ort_common.devices import BY_PROVIDER
from ort_harness.program.stages import ProgramStage


class Holdings:
    """Looks at a process between its turns, for anything that a second one would want too."""

    def __init__(self, own_folder: Path) -> None:
        self.are_shared = False
        self._own_folder, self._waits = own_folder.resolve(), 0

    def look(self, process: psutil.Process) -> None:
        """Ever more seldom, since a look takes milliseconds."""
        self._waits += 1
        if self._waits.bit_count() == 1 and not self.are_shared:
            with suppress(psutil.NoSuchProcess):
                self.are_shared = self._holds_something(process)

    def _holds_something(self, process: psutil.Process) -> bool:
        """A file that it writes, other than a log, a port, or children, which would run on in another's turn."""
        try:
            written = (Path(file.path) for file in process.open_files() if file.mode in ("w", "r+"))
            is_writing = any(not path.is_relative_to(self._own_folder) for path in written)
            is_listening = any(not connection.raddr for connection in process.net_connections("inet"))
            return is_writing or is_listening or bool(process.children())
        except psutil.AccessDenied:
            return True


def calls_can_take_turns(stages: Collection[ProgramStage], started_ns: int) -> bool:
    """Whether a program calls the CPU from one process, and writes no model that another candidate might then read."""
    sessions = [session for stage in stages for session in stage.sessions]
    if len({pid for session in sessions for pid in np.unique(session.call_pids).tolist()}) != 1:
        return False
    if any(session.saves_to for session in sessions):
        return False
    files = [stage.model for stage in stages if stage.model]
    if any(file.exists() and file.stat().st_ctime_ns >= started_ns for file in files):
        return False
    # A GPU takes longer than a turn to get back to its steady state.
    return not any(BY_PROVIDER[name].is_gpu for each in sessions for name in each.got if name in BY_PROVIDER)
