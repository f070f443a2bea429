"""The folder of environments, wheels, clones and compiler output that commands share."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from ort_builds.errors import Unavailable

COMPLETE = ".complete"


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def default(cls) -> "Cache":
        chosen = os.environ.get("ORT_BISECT_CACHE")
        return cls(Path(chosen).expanduser().resolve() if chosen else user_cache_path("ort-bisect"))

    def entry(self, section: str, name: str) -> Path:
        """Where one cached thing lives. Hold its `lock` while making or removing it."""
        (self.root / section).mkdir(parents=True, exist_ok=True)
        return self.root / section / name

    def lock(self, entry: Path) -> FileLock:
        return FileLock(self.entry("locks", f"{entry.parent.name}-{entry.name}"))

    def filled(self, section: str, name: str, fill: Callable[[Path], None]) -> Path:
        """A folder that `fill` makes once. One that was left half made is made again."""
        folder = self.entry(section, name)
        with self.lock(folder):
            if not (folder / COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                (folder / COMPLETE).touch()
        return folder

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `exclusive` out for as long as a command relies on entries."""
        with self.entry("locks", "in-use").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self.entry("locks", "in-use").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Unavailable(f"another command is using {self.root}. Try again when it has ended.") from None
            yield


def fingerprint(*parts: object) -> str:
    """A short name for everything that shapes a cache entry."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
