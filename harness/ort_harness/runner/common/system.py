"""The functions through which the hook reaches the system, out of reach of the program's mocks.

`unittest.mock` replaces the attributes of `os` and `builtins`. pyfakefs and freezegun also replace what any module has
imported from them. None of them looks into another object.
"""

import _io
import posix
import posixpath
import time
from json import JSONEncoder
from mmap import mmap
from types import SimpleNamespace

real = SimpleNamespace(
    access=posix.access,
    dup2=posix.dup2,
    fallocate=posix.posix_fallocate,
    getcwd=posix.getcwd,
    getpid=posix.getpid,
    kill=posix.kill,
    listdir=posix.listdir,
    mmap=mmap,
    normpath=posixpath.normpath,
    now=time.monotonic_ns,
    open=_io.FileIO,
    pipe2=posix.pipe2,
    read=posix.read,
    readlink=posix.readlink,
    rename=posix.rename,
    sleep=time.sleep,
    to_json=JSONEncoder().encode,
    unlink=posix.unlink,
    urandom=posix.urandom,
)


def read_file(path: str) -> bytes:
    with real.open(path) as file:
        return bytes(file.readall())


def append_to_file(path: str, *pieces: "bytes | memoryview") -> None:
    """A small piece is written at once, so that threads may append to one file."""
    with real.open(path, "a") as file:
        for piece in pieces:
            rest = memoryview(piece)
            while len(rest):
                rest = rest[file.write(rest) :]
