"""Gives each process of a program the same input, although a pipe can be read only once."""

import ctypes
import fcntl
import os
import select
import socket
import stat
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

CHUNK_BYTES = 2**16
POLL_SECONDS = 0.01


@dataclass
class Feed:
    """One process's input."""

    descriptor: int = DEVNULL
    is_dry: bool = False
    """Whether the process has been given all that has come so far, and more may come."""
    may_have_waited: bool = False
    """Whether it got input that no process had before, so that its times may include a wait for that."""
    fed_at: float = 0
    """When input last came, on the clock of `time.monotonic`."""
    error: OSError | None = None
    """Why the input was cut short."""

    def is_awaited_by(self, threads: list[Path]) -> bool:
        """Whether one of these threads is blocked on input that has yet to come."""
        pipe = os.fstat(self.descriptor)
        return any(_is_reading(task, pipe) for task in threads)


class PipedInput:
    """A file, pipe or socket. Nothing is taken from it until a process reads, and what is taken is kept on disk."""

    def __init__(self, source: int) -> None:
        self._source, self._closing = source, ExitStack()
        self._kept: int | None = None
        self._kept_bytes, self._has_ended = 0, False

    @classmethod
    def of_this_process(cls) -> "PipedInput | None":
        """None for a terminal, and for an input that is closed or cannot be read, as under `nohup`."""
        if not sys.__stdin__ or os.isatty(0) or fcntl.fcntl(0, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY:
            return None
        return None if os.path.samestat(os.fstat(0), Path(os.devnull).stat()) else cls(0)

    @property
    def is_partly_read(self) -> bool:
        """Only one process at a time can then be fed."""
        return self._kept_bytes > 0 and not self._has_ended

    def close(self) -> None:
        self._closing.close()

    @contextmanager
    def feeding(self) -> Iterator[Feed]:
        """The input from its start, for one process."""
        if file := self._reopened_file():
            try:
                yield Feed(file)
            finally:
                os.close(file)
            return
        reader, writer = os.pipe()
        feed, done = Feed(reader), threading.Event()
        feeder = threading.Thread(target=self._feed, args=(feed, writer, done), daemon=True)
        feeder.start()
        try:
            yield feed
        finally:
            done.set()
            feeder.join()
            os.close(reader)
        if feed.error:
            raise feed.error

    def _reopened_file(self) -> int | None:
        """A descriptor with a position of its own, if the source is a file that this user may open."""
        if not stat.S_ISREG(os.fstat(self._source).st_mode):
            return None
        try:
            file = os.open(f"/proc/self/fd/{self._source}", os.O_RDONLY)
        except PermissionError:
            return None
        os.lseek(file, os.lseek(self._source, 0, os.SEEK_CUR), os.SEEK_SET)
        return file

    def _feed(self, feed: Feed, writer: int, done: threading.Event) -> None:
        os.set_blocking(writer, False)
        sent = 0
        try:
            while not done.is_set():
                if self._kept is not None and sent < self._kept_bytes:
                    if _is_ready(writer, select.POLLOUT):
                        sent += os.write(writer, os.pread(self._kept, CHUNK_BYTES, sent))
                    continue
                if self._has_ended or not self._wait_for_source(feed, done):
                    return
                if not sent and (preview := _peek(self._source)):
                    sent = os.write(writer, preview)
                    if not _is_read_from(feed.descriptor, sent, done):
                        return
                self._take()
                feed.may_have_waited |= self._kept_bytes > 0
        except OSError as error:
            feed.error = error
        finally:
            os.close(writer)

    def _wait_for_source(self, feed: Feed, done: threading.Event) -> bool:
        """Whether more came, or the end, before the process was done."""
        while not done.is_set() and not _is_ready(self._source, select.POLLIN):
            feed.is_dry = True
        feed.is_dry, feed.fed_at = False, time.monotonic()
        return not done.is_set()

    def _take(self) -> None:
        chunk = os.read(self._source, CHUNK_BYTES)
        self._has_ended = not chunk
        if self._kept is None:
            self._kept = self._closing.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
        while chunk:
            written = os.write(self._kept, chunk)
            self._kept_bytes, chunk = self._kept_bytes + written, chunk[written:]


def _is_ready(descriptor: int, event: int) -> bool:
    watch = select.poll()
    watch.register(descriptor, event)
    return bool(watch.poll(1000 * POLL_SECONDS))


def _peek(source: int) -> bytes:
    """The start of what waits in a pipe or socket, which stays there: it may be the rest of the caller's script."""
    if stat.S_ISSOCK(os.fstat(source).st_mode):
        with socket.socket(fileno=os.dup(source)) as connection:
            return connection.recv(select.PIPE_BUF, socket.MSG_PEEK)
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as copy:
        ctypes.pythonapi.tee(source, writer, ctypes.c_size_t(select.PIPE_BUF), os.SPLICE_F_NONBLOCK)
        os.close(writer)
        return copy.read()


def _is_read_from(pipe: int, written: int, done: threading.Event) -> bool:
    """Waits until the process reads or ends."""
    while _unread_bytes(pipe) == written and not done.wait(POLL_SECONDS):
        pass
    return _unread_bytes(pipe) < written


def _unread_bytes(pipe: int) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def _is_reading(task: Path, pipe: os.stat_result) -> bool:
    with suppress(OSError, ValueError):
        if "pipe_" in (task / "wchan").read_text():
            _call, descriptor, *_ = (task / "syscall").read_text().split()
            return os.path.samestat((task / "fd" / str(int(descriptor, 16))).stat(), pipe)
    return False
