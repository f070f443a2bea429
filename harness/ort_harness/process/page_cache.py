"""Puts an environment's libraries into one known state of the kernel's page cache."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def evict(files: Iterable[Path]) -> None:
    """Drop the files from the page cache, on Linux.

    A file that was just written or read through is cached in large pieces, each of which is mapped whole.
    A process then has up to 16 MB more of ONNX Runtime resident than one that reads the same file from disk.
    """
    if sys.platform == "linux":
        for path in files:
            with suppress(OSError), path.open("rb") as file:
                os.fdatasync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
