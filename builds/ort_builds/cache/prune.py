"""Lists and prunes what ort-bisect put into the cache, and nothing else."""

import os
import re
import stat
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ort_builds.cache.entries import LOCKS, Cache, fingerprint
from ort_builds.errors import BadCandidate
from ort_common.scratch import PREFIX
from ort_common.system.files import remove_tree

SECTIONS = {
    "builds": "wheels built from commits, and their logs",
    "ccache": "compiled objects",
    "checkouts": "work trees and build folders",
    "clones": "git repositories",
    "toolchains": "Pythons, compilers and build tools",
    "archives": "archives of the builds' dependencies",
    "downloads": "wheels from the index",
    "prebuilt": "wheels from --wheels",
    "installed": "copies of your own builds of ONNX Runtime",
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
_TRASH = ".pruned-"
# Temporary files have no receipt. Nor, in the caches of 0.1.0, have these, which are known by what is in them.
_TEMPORARY = re.compile(
    rf"transfers/((tmp|{PREFIX})\w{{8}}|[0-9a-f]{{32}}\.bundle)|\w+/{re.escape(_TRASH)}[0-9a-f]{{32}}"
)
_SIGNS = {
    "ccache/objects": "[0-9a-f]/[0-9a-f]",
    "unpacked/uv": "CACHEDIR.TAG",
    "workloads/cpu": "preprocess.onnx",
    "workloads/gpu": "preprocess.onnx",
}


@dataclass(frozen=True)
class Usage:
    section: str
    holds: str
    entries: int
    bytes: int


def usage(cache: Cache) -> list[Usage]:
    found = {section: _our_entries(cache, section) for section in SECTIONS}
    return [_usage(section, entries) for section, entries in found.items() if entries]


def prune(cache: Cache, sections: Collection[str], older_than_days: float = 0, dry_run: bool = False) -> list[Usage]:
    """Remove the entries that were neither used nor changed for that long. Returns what went."""
    if unknown := [section for section in sections if section not in SECTIONS]:
        raise BadCandidate(f"the cache has no section '{unknown[0]}'. Name any of: {', '.join(SECTIONS)}.")
    if not (cache.root / LOCKS).is_dir():  # Then it is no cache, whatever its folders are called.
        return []
    with cache.exclusive():
        cutoff = time.time() - older_than_days * 86400
        doomed = {
            section: [e for e in _our_entries(cache, section) if not (older_than_days and _changed_since(e, cutoff))]
            for section in sections
        }
        # A checkout reads its clone's objects, so it goes with it, and first.
        clones = tuple(fingerprint(clone) for clone in doomed.get("clones", ()))
        orphans = [entry for entry in _our_entries(cache, "checkouts") if entry.name.startswith(clones)]
        doomed = {"checkouts": sorted({*orphans, *doomed.pop("checkouts", ())}), **doomed}
        removed = [_usage(section, entries) for section, entries in doomed.items() if entries]
        if not dry_run:
            for entry in chain.from_iterable(doomed.values()):
                _remove(entry)
                cache.receipt(entry).unlink(missing_ok=True)
    return removed


def _our_entries(cache: Cache, section: str) -> list[Path]:
    def is_ours(entry: Path) -> bool:
        place = f"{section}/{entry.name}"
        return (
            cache.receipt(entry.with_name(entry.name.removesuffix(".draft"))).exists()
            or bool(_TEMPORARY.fullmatch(place))
            or (place in _SIGNS and any(entry.glob(_SIGNS[place])))
        )

    return list(filter(is_ours, (cache.root / section).glob("*")))


def _changed_since(entry: Path, moment: float) -> bool:
    return any(os.lstat(path).st_mtime > moment for path in _with_contents(entry))


def _with_contents(entry: Path) -> Iterator[str]:
    """Its path and all paths below it. They are strings, since a `Path` for each would be slow."""
    yield str(entry)
    for folder, folders, files in os.walk(entry):
        yield from (f"{folder}/{name}" for name in (*folders, *files))


def _remove(entry: Path) -> None:
    if entry.is_symlink() or not entry.is_dir():
        entry.unlink()
    else:
        # Moved first, so that an interruption leaves no half-removed entry that looks complete.
        remove_tree(entry.rename(entry.with_name(_TRASH + uuid.uuid4().hex)))


def _usage(section: str, entries: list[Path]) -> Usage:
    sizes = {}
    for path in (path for entry in entries for path in _with_contents(entry)):
        with suppress(FileNotFoundError):
            if stat.S_ISREG((found := os.lstat(path)).st_mode):
                sizes[found.st_ino] = found.st_size
    return Usage(section, SECTIONS[section], len(entries), sum(sizes.values()))
