"""Opens the file that a report or bundle goes into. It is written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from boltons.fileutils import atomic_save

from ort_bisect.errors import BadRequest


@contextmanager
def open_output(path: Path, db: Path) -> Iterator[IO[bytes]]:
    if not path.parent.is_dir():
        raise BadRequest(f"There is no folder {path.parent}. Make it, or choose another place for {path.name}.")
    if path.exists() and path.samefile(db):
        raise BadRequest(f"{path} is the store. Choose another name for the output.")
    with atomic_save(str(path), part_file=f".ort-bisect-{os.getpid()}.part", overwrite_part=True) as file:
        assert file
        yield file
