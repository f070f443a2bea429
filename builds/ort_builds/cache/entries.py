"""The folder of environments, wheels, clones and compiler output that commands share."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from ort_builds.cache.inventory import file_sha256 as file_sha256
from ort_builds.cache.inventory import is_intact, take_inventory
from ort_builds.errors import Unavailable
from ort_common.system.files import lock, remove_tree

COMPLETE = ".complete"
LOCKS = "locks"


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def default(cls) -> "Cache":
        chosen = os.environ.get("ORT_BISECT_CACHE")
        return cls(Path(chosen).expanduser().resolve() if chosen else user_cache_path("ort-bisect", appauthor=False))

    def entry(self, section: str, name: str) -> Path:
        """Where one cached thing lives. Hold its `lock` while making or removing it."""
        path = self.root / section / name
        (self.root / section).mkdir(parents=True, exist_ok=True)
        if not name or section == LOCKS:
            return path
        if not path.exists():
            self.receipt(path).parent.mkdir(exist_ok=True)
            self.receipt(path).touch()
        elif path.is_dir():
            # An entry's age counts from its last use. Only its owner may say so in a cache that users share.
            with suppress(PermissionError):
                os.utime(path)
        return path

    def receipt(self, entry: Path) -> Path:
        """A file that exists if ort-bisect made `entry`. The cache may lie in a folder that holds other things too."""
        return self.root / LOCKS / f"{entry.parent.name}-{entry.name}"

    def lock(self, entry: Path) -> FileLock:
        return FileLock(self.entry(LOCKS, self.receipt(entry).name))

    def filled(self, section: str, name: str, fill: Callable[[Path], None], *, checked: bool = False) -> Path:
        """A folder that `fill` makes once. One that was left half made is made again.

        So is a `checked` one, when a file that `fill` made has changed or gone.
        """
        folder = self.entry(section, name)
        with self.lock(folder):
            if not (folder / COMPLETE).exists() or (checked and not is_intact(folder)):
                remove_tree(folder, ignore_errors=True)
                fill(folder)
                if checked:
                    take_inventory(folder)
                (folder / COMPLETE).touch()
        return folder

    def discard_if_damaged(self, folder: Path) -> bool:
        """Reads every file of a `checked` folder. If one is damaged, `filled` will make the folder again."""
        with self.lock(folder):
            if is_intact(folder, thoroughly=True):
                return False
            (folder / COMPLETE).unlink(missing_ok=True)
            return True

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `exclusive` out for as long as a command relies on entries."""
        with self.entry(LOCKS, "in-use").open("ab") as file:
            lock(file.fileno(), shared=True)
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self.entry(LOCKS, "in-use").open("ab") as file:
            try:
                lock(file.fileno(), wait=False)
            except BlockingIOError:
                raise Unavailable(f"another command is using {self.root}. Try again when it has ended.") from None
            yield


def fingerprint(*parts: object) -> str:
    """A short name for everything that shapes a cache entry."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
