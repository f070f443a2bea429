"""Lists and prunes the cache."""

import shutil
import stat
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ort_builds.cache import Cache
from ort_builds.errors import BadCandidate

SECTIONS = {
    "builds": "wheels built from commits, and their logs",
    "ccache": "compiled objects",
    "checkouts": "work trees and build folders",
    "clones": "git repositories",
    "toolchains": "Pythons, compilers and build tools",
    "archives": "dependencies remade from git",
    "downloads": "wheels from the index",
    "prebuilt": "wheels from --wheels",
    "environments": "installed candidates",
    "unpacked": "files that environments share",
    "pins": "resolved workload packages",
    "cuda": "CUDA libraries",
    "libraries": "C libraries for workloads",
    "workloads": "generated models",
    "transfers": "files on their way to or from workers",
    "scripts": "scripts that builds run under",
}
EASILY_REMADE = ("checkouts", "environments", "transfers")
"""These come back with neither a build nor a download of a wheel."""
_NEEDED_BY = {"toolchains": ("environments",), "clones": ("checkouts",)}
_TRASH = ".pruned"


@dataclass(frozen=True)
class Usage:
    section: str
    holds: str
    entries: int
    bytes: int


def usage(cache: Cache) -> list[Usage]:
    found = {section: list((cache.root / section).glob("*")) for section in SECTIONS}
    return [_usage(section, entries) for section, entries in found.items() if entries]


def prune(cache: Cache, sections: Collection[str], older_than_days: float = 0, dry_run: bool = False) -> list[Usage]:
    """Remove entries, and those that rely on them. Returns what went."""
    if unknown := [section for section in sections if section not in SECTIONS]:
        raise BadCandidate(f"the cache has no section '{unknown[0]}'. Name any of: {', '.join(SECTIONS)}.")
    if not (cache.root / "locks").is_dir():  # Never a cache, whatever its folders are called.
        return []
    with cache.exclusive():
        cutoff = time.time() - older_than_days * 86400
        doomed = {name: [e for e in (cache.root / name).glob("*") if _changed_at(e) <= cutoff] for name in sections}
        for needed, dependents in _NEEDED_BY.items():
            if doomed.get(needed):
                doomed |= {name: list((cache.root / name).glob("*")) for name in (needed, *dependents)}
        removed = [_usage(section, entries) for section, entries in doomed.items() if entries]
        if not dry_run:
            # Moved first, so that an interruption leaves no half-removed entry that looks complete.
            for section in sorted(doomed, key=lambda name: name in _NEEDED_BY):
                for entry in doomed[section]:
                    entry.rename(cache.entry(_TRASH, uuid.uuid4().hex))
            with suppress(FileNotFoundError):
                shutil.rmtree(cache.root / _TRASH)
    return removed


def _changed_at(entry: Path) -> float:
    return max(path.lstat().st_mtime for path in (entry, *entry.glob("*")))


def _usage(section: str, entries: list[Path]) -> Usage:
    sizes = {}
    for path in (path for entry in entries for path in (entry, *entry.rglob("*"))):
        with suppress(FileNotFoundError):
            if stat.S_ISREG((found := path.lstat()).st_mode):
                sizes[found.st_ino] = found.st_size
    return Usage(section, SECTIONS[section], len(entries), sum(sizes.values()))
