"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from boltons.fileutils import atomic_save


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    with atomic_save(str(path), part_file=f".{path.name[:200]}.{os.getpid()}.part", overwrite_part=True) as file:
        assert file
        yield file
