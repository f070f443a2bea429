"""The folder of environments, wheels, clones and compiler output that commands share."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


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


def fingerprint(*parts: object) -> str:
    """A short name for everything that shapes a cache entry."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
