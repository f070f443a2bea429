"""The functions through which the hook reaches the system, out of reach of the program's mocks.

`unittest.mock` replaces the attributes of `os` and `builtins`. pyfakefs and freezegun also replace what any module has
imported from them. None of them looks into another object.
"""

import _io
import _thread
import sys
import time
from contextlib import nullcontext
from json import JSONEncoder
from mmap import mmap
from types import SimpleNamespace

_SYSTEM = "nt" if sys.platform == "win32" else "posix"
_calls, _paths = __import__(_SYSTEM), __import__(f"{_SYSTEM}path")

real = SimpleNamespace(
    **{name: function for name, function in vars(_calls).items() if name != "open" and not name.startswith("_")},
    basename=_paths.basename,
    isabs=_paths.isabs,
    join=_paths.join,
    mmap=mmap,
    normpath=_paths.normpath,
    # On Linux, both are one clock. Windows' monotonic one ticks every 16 ms.
    now=time.monotonic_ns if sys.platform == "linux" else time.perf_counter_ns,
    open=_io.FileIO,
    sleep=time.sleep,
    to_json=JSONEncoder().encode,
)


appending = _thread.RLock() if sys.platform == "win32" else nullcontext()
"""Windows appends in two steps: it seeks the end, and then writes."""


def read_file(path: str) -> bytes:
    with real.open(path) as file:
        return bytes(file.readall())


def append_to_file(path: str, *pieces: "bytes | memoryview") -> None:
    """A small piece is written at once, so that threads may append to one file."""
    with appending, real.open(path, "a") as file:
        for piece in pieces:
            rest = memoryview(piece)
            while len(rest):
                rest = rest[file.write(rest) :]
