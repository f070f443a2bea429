"""Gives each process of a program the same input, although a pipe can be read only once."""

import os
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import IO

from ort_common.system import IS_LINUX, IS_WINDOWS, pipes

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
    """A file, pipe or socket. What is taken from it is kept on disk.

    On Linux, nothing is taken until a process reads: what waits there may be the rest of the caller's script.
    """

    def __init__(self, source: int) -> None:
        self._source, self._closing = source, ExitStack()
        self._kept: IO[bytes] | None = None
        self._seeking = threading.Lock()
        self._kept_bytes, self._has_ended = 0, False

    @classmethod
    def of_this_process(cls) -> "PipedInput | None":
        """None for a terminal, and for an input that is closed or cannot be read, as under `nohup`."""
        if not sys.__stdin__ or os.isatty(0) or not pipes.is_readable(0):
            return None
        # Windows takes NUL for a terminal.
        return None if not IS_WINDOWS and os.path.samestat(os.fstat(0), Path(os.devnull).stat()) else cls(0)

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
        reader, writer = pipes.pipe_that_never_blocks_its_writer()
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
        if not (IS_LINUX and stat.S_ISREG(os.fstat(self._source).st_mode)):
            return None
        try:
            file = os.open(f"/proc/self/fd/{self._source}", os.O_RDONLY)
        except PermissionError:
            return None
        os.lseek(file, os.lseek(self._source, 0, os.SEEK_CUR), os.SEEK_SET)
        return file

    def _feed(self, feed: Feed, writer: int, done: threading.Event) -> None:
        sent = 0
        try:
            while not done.is_set():
                if sent < self._kept_bytes:
                    sent += pipes.write_some(writer, self._kept_from(sent), POLL_SECONDS)
                    continue
                if self._has_ended or not self._wait_for_source(feed, done):
                    return
                if not sent and (preview := pipes.peek(self._source)):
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
        while not done.is_set() and not pipes.has_input(self._source, POLL_SECONDS):
            feed.is_dry = True
        feed.is_dry, feed.fed_at = False, time.monotonic()
        return not done.is_set()

    def _take(self) -> None:
        chunk = os.read(self._source, CHUNK_BYTES)
        self._has_ended = not chunk
        self._kept = self._kept or self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self._seeking:
            self._kept.seek(self._kept_bytes)
            self._kept_bytes += self._kept.write(chunk)
            self._kept.flush()

    def _kept_from(self, place: int) -> bytes:
        assert self._kept
        with self._seeking:
            self._kept.seek(place)
            return self._kept.read(CHUNK_BYTES)


def _is_read_from(pipe: int, written: int, done: threading.Event) -> bool:
    """Waits until the process reads or ends."""
    while pipes.unread_bytes(pipe) == written and not done.wait(POLL_SECONDS):
        pass
    return pipes.unread_bytes(pipe) < written


def _is_reading(task: Path, pipe: os.stat_result) -> bool:
    with suppress(OSError, ValueError):
        if "pipe_" in (task / "wchan").read_text():
            _call, descriptor, *_ = (task / "syscall").read_text().split()
            return os.path.samestat((task / "fd" / str(int(descriptor, 16))).stat(), pipe)
    return False
