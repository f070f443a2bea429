"""Mends what has decayed around old commits since they were made."""

import hashlib
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_builds.cache import Cache, fingerprint
from ort_builds.history.commands import run

HASH_MISMATCH = "does not match expected value"

# GitLab makes archives on demand, and their bytes have changed. The commits that they were made from have not.
_GITLAB_ARCHIVE = re.compile(r"(?m)^(\w+);((\S+)/-/archive/([^/]+)/\S+\.zip);\w+")
# ORT 1.16 names a branch of Eigen, which moved on. Upstream later pinned this commit in its place.
_BRANCHES = {"3.4": "e7248b26a1ed53fa030c5c459f7ea095dfd276ac"}


def remake_archives(source: Path, cache: Cache) -> bool:
    """Make the commit's GitLab archives from git, which checks them by commit id. Says whether any is new."""
    made = False
    for _, url, project, revision in _GITLAB_ARCHIVE.findall(_dependencies(source)):
        archive = _archive(url, cache)
        with cache.lock(archive), TemporaryDirectory(dir=archive.parent) as name:
            if not archive.exists():
                folder = Path(name)
                run(folder, "init", "--quiet")
                run(folder, "fetch", "--quiet", "--depth=1", "--", f"{project}.git", _BRANCHES.get(revision, revision))
                run(folder, "archive", "--prefix=source/", "--output=archive.zip", "FETCH_HEAD")
                (folder / "archive.zip").rename(archive)
                made = True
    return made


def use_remade_archives(source: Path, cache: Cache) -> None:
    def local(line: re.Match[str]) -> str:
        archive = _archive(line[2], cache)
        return f"{line[1]};{archive};{hashlib.sha1(archive.read_bytes()).hexdigest()}" if archive.exists() else line[0]

    listed = _dependencies(source)
    if (mended := _GITLAB_ARCHIVE.sub(local, listed)) != listed:
        (source / "cmake" / "deps.txt").write_text(mended)
        reader = source / "cmake" / "external" / "onnxruntime_external_deps.cmake"
        replace_in(reader, r"(file\(STRINGS deps\.txt \w+)\)", r"\1 ENCODING UTF-8)")


def replace_in(path: Path, pattern: str, replacement: str) -> None:
    if path.exists():
        path.write_bytes(re.sub(pattern.encode(), replacement.encode(), path.read_bytes()))


def _dependencies(source: Path) -> str:
    listed = source / "cmake" / "deps.txt"
    return listed.read_text(errors="replace") if listed.exists() else ""


def _archive(url: str, cache: Cache) -> Path:
    return cache.entry("archives", f"{fingerprint(url)}.zip")
