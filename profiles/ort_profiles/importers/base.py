"""What every importer provides."""

import gzip
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import ClassVar

from ort_profiles.errors import BadData
from ort_profiles.records import ProfileFile
from ort_profiles.slices import Label, Timings


class Labels(dict[Label, int]):
    """Numbers each label the first time that it is looked up."""

    def __missing__(self, label: Label) -> int:
        self[label] = len(self)
        return self[label]


class Importer(ABC):
    """Reads one file, and never changes it."""

    is_one_stage: ClassVar[bool] = False
    """Whether a file is one stage, and so needs to be told its name."""

    def __init__(self, file: ProfileFile) -> None:
        self.file = file
        self.origin_ns = file.origin_ns
        """When the file's clock read zero, since the Unix epoch."""
        self.settings: dict[str, str] = {}
        """What the file says of how the process ran. Only what is safe to share."""

    @staticmethod
    @abstractmethod
    def recognises(head: bytes) -> bool: ...

    @abstractmethod
    def timings(self, labels: Labels) -> Iterator[Timings]:
        """The file's slices in batches, in any order, on its own clock."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever the constructor opened."""


@contextmanager
def open_content(path: Path) -> Iterator[BufferedReader | gzip.GzipFile]:
    """The file's bytes, unzipped if it is gzipped."""
    if path.exists() and not path.is_file():
        raise BadData(f"{path} is a folder or a pipe. Give the profile as a file; it may be gzipped.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadData(f"Cannot read {path}: {error.strerror}.") from error
    with file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise BadData(f"{path} is cut off or damaged ({error}). Copy it again.") from error
