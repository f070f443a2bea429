"""Waiting for pipes, and looking into them."""

import os
import sys

if sys.platform == "win32":
    import _winapi
    import msvcrt
    import stat
    import time

    PIPE_BYTES, PIPE_NOWAIT = 2**20, 1

    def is_readable(descriptor: int) -> bool:
        return True

    def pipe_that_never_blocks_its_writer() -> tuple[int, int]:
        reader, writer = _winapi.CreatePipe(None, PIPE_BYTES)
        _winapi.SetNamedPipeHandleState(writer, PIPE_NOWAIT, None, None)
        return msvcrt.open_osfhandle(reader, os.O_RDONLY), msvcrt.open_osfhandle(writer, os.O_WRONLY)

    def write_some(writer: int, data: bytes, seconds: float) -> int:
        # A reader that waits for a few bytes can shrink the room to as little as that.
        for size in (len(data), 512):
            if written := _winapi.WriteFile(msvcrt.get_osfhandle(writer), data[:size])[0]:
                return written
        time.sleep(seconds)
        return 0

    def has_input(descriptor: int, seconds: float) -> bool:
        """A read that blocks would also block every DLL that is loaded meanwhile, so this only looks."""
        try:
            is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
            if not is_pipe or _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0]:
                return True
        except OSError:
            return True  # It has ended.
        time.sleep(seconds)
        return False

else:
    import fcntl
    import select
    import selectors

    # macOS cannot poll every kind of file, and Linux may have more descriptors than `select` takes.
    _Selector = selectors.PollSelector if sys.platform == "linux" else selectors.SelectSelector

    def is_readable(descriptor: int) -> bool:
        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY

    def pipe_that_never_blocks_its_writer() -> tuple[int, int]:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        return reader, writer

    def write_some(writer: int, data: bytes, seconds: float) -> int:
        """Waits that long for room. Returns how much it wrote."""
        return os.write(writer, data) if _is_ready(writer, selectors.EVENT_WRITE, seconds) else 0

    def has_input(descriptor: int, seconds: float) -> bool:
        """Waits that long for more, or for its end."""
        return _is_ready(descriptor, selectors.EVENT_READ, seconds)

    def _is_ready(descriptor: int, event: int, seconds: float) -> bool:
        with _Selector() as selector:
            selector.register(descriptor, event)
            return bool(selector.select(seconds))


if sys.platform == "linux":
    import ctypes
    import socket
    import stat
    import termios

    def peek(source: int) -> bytes:
        """The start of what waits in a pipe or socket, which stays there. Only Linux says."""
        if stat.S_ISSOCK(os.fstat(source).st_mode):
            with socket.socket(fileno=os.dup(source)) as connection:
                return connection.recv(select.PIPE_BUF, socket.MSG_PEEK)
        reader, writer = os.pipe()
        with os.fdopen(reader, "rb") as copy:
            ctypes.pythonapi.tee(source, writer, ctypes.c_size_t(select.PIPE_BUF), os.SPLICE_F_NONBLOCK)
            os.close(writer)
            return copy.read()

    def unread_bytes(pipe: int) -> int:
        return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)

else:

    def peek(source: int) -> bytes:
        return b""

    def unread_bytes(pipe: int) -> int:
        return 0
