"""Recognises a command that serves requests, and so will never end by itself."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from ort_common.system import IS_WINDOWS
from ort_common.system.layout import SCRIPTS
from ort_common.system.processes import waiting_in
from ort_harness.errors import BadWorkload

IDLE_SECONDS = 3
SLEEPING_SECONDS = 8
"""Its main thread may only be giving a server thread time to start."""
LOOK_EVERY_SECONDS = 0.5
BUSY_SHARE = 0.05
LAUNCHERS = ("sh", "dash", "bash", "uv", "make", "timeout", "zsh", "cmd.exe", "powershell.exe", "pwsh.exe", "uv.exe")
ADVICE = "give the URL that it serves with --request (docs/services.md shows it)"


class ServerWatch:
    """A server listens on a port, and neither it nor anything beside it has anything else to do."""

    def __init__(self, ancestor: int, generations: int = 0) -> None:
        """The command is so many generations below that process."""
        self._ancestor, self._generations, self._cpu_seconds = ancestor, generations, 0.0
        self._looked = self._idle_since = time.monotonic()

    def refuse_server(self) -> None:
        """Call this often."""
        if port := self.idle_port():
            raise BadWorkload(
                f"the command is a server: it waits for requests on port {port}, and never ends. To have it sent a "
                f"load and stopped, add --request http://localhost:{port}/PATH (docs/services.md shows it)."
            )

    def idle_port(self) -> int | None:
        now, looked = time.monotonic(), self._looked
        if now - looked < LOOK_EVERY_SECONDS:
            return None
        self._looked, idle_since, self._idle_since = now, self._idle_since, now
        with suppress(psutil.Error, OSError):
            foreground = _foreground(psutil.Process(self._ancestor), self._generations)
            family = [foreground, *foreground.children(recursive=True)]
            before, self._cpu_seconds = self._cpu_seconds, sum(sum(each.cpu_times()[:4]) for each in family)
            if abs(self._cpu_seconds - before) > BUSY_SHARE * (now - looked):
                return None
            ports = [each.laddr.port for each in foreground.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
            if not ports or any(c.status == psutil.CONN_ESTABLISHED for p in family for c in p.net_connections("tcp")):
                return None
            self._idle_since = idle_since
            if now - idle_since > (SLEEPING_SECONDS if "nanosleep" in waiting_in(foreground) else IDLE_SECONDS):
                return min(ports)
        return None


def _foreground(process: psutil.Process, generations: int) -> psutil.Process:
    """Past shells and launchers that only wait for their one child."""
    while len(children := process.children()) == 1 and (generations > 0 or _only_waits(process)):
        process, generations = children[0], generations - 1
    return process


def _only_waits(process: psutil.Process) -> bool:
    return (
        waiting_in(process) in ("do_wait", "kernel_wait4", "sigsuspend")
        or process.name() in LAUNCHERS
        or _is_windows_launcher(process)
    )


def _is_windows_launcher(process: psutil.Process) -> bool:
    """Each program in an environment's `Scripts` only starts the real Python."""
    return IS_WINDOWS and Path(process.exe()).parent.name == SCRIPTS
