"""Writes a file whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ort_bisect.errors import BadRequest


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` if nothing fails."""
    if not path.parent.is_dir():
        raise BadRequest(f"There is no folder {path.parent}. Make it, or choose another place for {path.name}.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".ort-bisect-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
