"""Runs a command, and leaves none of its descendants alive, even those that made themselves daemons.

    supervisor.py SOCKET                       reads the job from that descriptor, and stops when it is closed
    supervisor.py LIFELINE FOLDER COMMAND...   stops when the lock on that file is released

`ort_common.children` starts it. The second form is for containers and `sudo`, which pass on neither descriptors nor
signals. It ends as the command did. A process group alone would not do: daemons and Ninja's compilers leave theirs.

It starts before every child on Linux and macOS, also on Python 3.8 with nothing installed, so it imports only what
loads quickly. macOS lets no process adopt orphans: there, a daemon whose parent has ended escapes.
"""

# ruff: noqa: PTH123, PTH208, SIM105 - pathlib and contextlib would double the time that it takes to start.
from __future__ import annotations

import sys

assert sys.platform != "win32"

import _thread
import ctypes
import marshal
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Mapping, Sequence
    from resource import struct_rusage
else:
    import _signal as signal  # The same functions, without the import of enum.

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 1, 4, 36
IS_LINUX = sys.platform == "linux"
CANNOT_START = 127
POLL_SECONDS = 0.02


class Ending:
    """How a command ended, and what it used."""

    def __init__(self, wait_status: int, usage: struct_rusage, elapsed_ns: int) -> None:
        self.status = -os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else os.WEXITSTATUS(wait_status)
        """Negative for a signal."""
        self.elapsed_ns = elapsed_ns
        self.cpu_ns = (usage.ru_utime + usage.ru_stime) * 1e9
        self.peak_bytes = usage.ru_maxrss * (1024 if IS_LINUX else 1)
        """A child's peak starts from its parent's size, so only a small process can measure it."""


class Supervised:
    """A running command. The process that makes one has no other child, and ends soon after it."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], *, foreground: bool = False) -> None:
        """Raises `OSError` if it cannot start. In the `foreground`, it stays in the terminal's process group."""
        _prctl(PR_SET_CHILD_SUBREAPER, 1)  # Orphans now become this process's children, and not init's.
        # macOS drops a signal that would be ignored, even while it is blocked.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL if IS_LINUX else lambda *_: None)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP})
        self._ending: Ending | None = None
        reader, writer = os.pipe()  # For the time of the start, and then the number of any error.
        self._pid = os.fork()
        if self._pid == 0:
            try:
                _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
                if not foreground:
                    os.setpgid(0, 0)
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                    signal.signal(number, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                os.write(writer, b"%d" % time.monotonic_ns())
                os.execvpe(command[0], list(command), env)
            except OSError as error:
                os.write(writer, b" %d" % (error.errno or 0))
            finally:
                os._exit(CANNOT_START)
        os.close(writer)
        with open(reader, "rb") as file:
            started, _, errno = file.read().partition(b" ")
        if errno:
            raise OSError(int(errno), os.strerror(int(errno)), command[0])
        self._started_ns = int(started or time.monotonic_ns())  # A signal may have come first.
        if foreground:
            os.setpgid(0, 0)  # Whoever kills the terminal's group must leave this process to end the daemons.

    def finish(self, grace: float = 0) -> Ending:
        """Wait until the command ends or this process gets SIGTERM, and then end all descendants.

        With `grace`, they get SIGTERM and that many seconds before they are killed.
        """
        while not self._ending:
            received = _await_signal()
            self._reap_ended()
            if received == signal.SIGTERM:
                break
        if not IS_LINUX:
            self._end_groups(time.monotonic() + grace if grace else 0)
        elif grace:
            self._ask_to_end(time.monotonic() + grace)
        _send(-self._pid, signal.SIGKILL)
        # The children of each process that is killed become ours. Another user's cannot be killed.
        while self._reap_ended() and (killed := [pid for pid in _children() if _send(pid, signal.SIGKILL)]):
            for pid in killed:
                self._reap(pid)
        while not self._ending:
            self._reap(self._pid)
        return self._ending

    def _end_groups(self, deadline: float) -> None:
        """Where orphans cannot be adopted, they are known by their process groups, and must be listed beforehand."""
        family = _descendants() if self._reap_ended() else set()
        targets = {-self._pid, *family, *(-pid for pid in family)}
        if deadline:
            for target in family or targets:
                _send(target, signal.SIGTERM)
        while time.monotonic() < deadline and any(_send(target, 0) for target in targets):
            time.sleep(POLL_SECONDS)
            self._reap_ended()
        for target in targets:
            _send(target, signal.SIGKILL)

    def _ask_to_end(self, deadline: float) -> None:
        """Each gets one SIGTERM. What they start in order to clean up gets none, unless they leave it behind."""
        asked: set[int] = set()
        while self._reap_ended() and time.monotonic() < deadline:
            is_first_round = not asked
            found = _descendants() if is_first_round else _children()
            for pid in found - asked:
                _send(pid, signal.SIGTERM)
            asked |= found
            time.sleep(POLL_SECONDS)

    def _reap_ended(self) -> bool:
        """Returns whether any child is left."""
        try:
            while self._reap(-1, os.WNOHANG):
                pass
        except ChildProcessError:
            return False
        return True

    def _reap(self, pid: int, options: int = 0) -> bool:
        ended, status, usage = os.wait4(pid, options)
        if ended == self._pid:
            self._ending = Ending(status, usage, time.monotonic_ns() - self._started_ns)
        return ended != 0


def _await_signal() -> int | None:
    awaited = {signal.SIGCHLD, signal.SIGTERM}
    if sys.platform == "darwin":
        return signal.sigwait(awaited)
    # With a time limit, because a thread that a profiler has put into this process may take the SIGCHLD.
    received = signal.sigtimedwait(awaited, 1)
    return received.si_signo if received else None


def _prctl(option: int, value: int) -> None:
    if IS_LINUX:
        ctypes.pythonapi.prctl(option, ctypes.c_ulong(value))  # That handle reaches the C library too.


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _parents() -> dict[int, int]:
    """By process. Empty in a chroot that has no /proc, whose leftovers go to the supervisor outside."""
    if not IS_LINUX:
        with os.popen("echo $$; exec /bin/ps -A -o pid= -o ppid=") as listing:
            own = int(listing.readline())
            return {int(pid): int(parent) for pid, parent in map(str.split, listing) if int(pid) != own}
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc") if os.access("/proc", os.R_OK) else []):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                _state, parent, *_ = file.read().rpartition(b")")[2].split()
            parents[int(pid)] = int(parent)
        except (OSError, ValueError):
            pass  # It has just ended.
    return parents


def _children() -> set[int]:
    return {pid for pid, parent in _parents().items() if parent == os.getpid()}


def _descendants() -> set[int]:
    parents, family = _parents(), {os.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= more
    return family - {os.getpid()}


def _stop_after(wait: Callable[[], object]) -> None:
    def wait_and_stop() -> None:
        try:
            wait()
        except OSError:
            pass  # The parent has gone, and taken the lifeline with it.
        os.kill(os.getpid(), signal.SIGTERM)

    _thread.start_new_thread(wait_and_stop, ())


def _serve_socket(socket: int) -> int:
    """Answers the job with one byte: 0, or the number of the error that kept the command from starting."""
    os.set_inheritable(socket, False)
    try:
        with open(socket, "rb", closefd=False) as file:
            command, env, foreground, grace = marshal.load(file)
    except EOFError:
        return CANNOT_START  # The parent has gone.
    try:
        supervised = Supervised(command, env, foreground=foreground)
    except OSError as error:
        os.write(socket, bytes([error.errno or 0]))
        return CANNOT_START

    def answer_and_wait() -> None:
        os.write(socket, bytes([0]))
        os.read(socket, 1)

    _stop_after(answer_and_wait)
    return supervised.finish(grace).status


def _serve_lifeline(lifeline: str, folder: str, *command: str) -> int:
    import fcntl

    try:
        os.chdir(folder)
        supervised = Supervised(command, os.environ)
    except OSError as error:
        print(f"cannot start {command[0]}: {error}", file=sys.stderr, flush=True)
        return CANNOT_START
    _stop_after(lambda: fcntl.flock(os.open(lifeline, os.O_RDONLY), fcntl.LOCK_SH))
    return supervised.finish().status


def _exit_like(status: int) -> None:
    if status < 0:
        number = -status
        _prctl(PR_SET_DUMPABLE, 0)  # A core dump would replace the command's own.
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        os.kill(os.getpid(), number)
        status = 128 + number  # A container's first process cannot kill itself.
    os._exit(status)


if __name__ == "__main__":
    _exit_like(_serve_socket(int(sys.argv[1])) if len(sys.argv) == 2 else _serve_lifeline(*sys.argv[1:]))
