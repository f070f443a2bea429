"""Keeps the archives of a commit's dependencies, so that each is downloaded once, and remakes those that changed."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.cache.files import replacing
from ort_builds.history.commands import run
from ort_builds.source.tree.edits import replace_in
from ort_common.scratch import scratch_folder

HASH_MISMATCH = "does not match expected value"

# A line of deps.txt, or the arguments of a CMake call in older commits.
_LISTED = re.compile(r"(\w+://[^\s;$\"]+?\.(?:zip|tar\.gz|tgz))(?=[\s;)])(?:(;|\s+URL_HASH\s+SHA1=)([0-9a-fA-F]{40}))?")
# GitLab makes archives on demand, and their bytes have changed. The commits that they were made from have not.
_GITLAB = re.compile(r"(.+)/-/archive/([^/]+)/[^/]+\.zip")
# Around 1.16, ORT names a branch of Eigen, which moved on. Upstream later pinned this commit in its place.
PINNED_BRANCHES = {"3.4": "e7248b26a1ed53fa030c5c459f7ea095dfd276ac"}


@dataclass(frozen=True)
class Archives:
    source: Path
    cache: Cache
    overridden: frozenset[str] = frozenset()
    """Dependencies for which the user gave a folder, in lower case."""

    def use_kept(self) -> None:
        """Point the checkout at every archive that the cache holds."""
        for url, _ in self._listed():
            gitlab = _GITLAB.fullmatch(url)
            if gitlab and gitlab[2] in PINNED_BRANCHES:
                self._remake(url)

        def local(listed: re.Match[str]) -> str:
            url, separator, expected = listed.groups()
            for archive in (self._downloaded(url, expected), self._remade(url)):
                if not archive.exists():
                    continue
                checksum = _sha1(archive)
                if archive == self._remade(url) or checksum == (expected or "").lower():
                    path = str(archive) if separator == ";" else f'"{archive}"'
                    return f"{path}{separator}{checksum}" if separator else path
                archive.unlink()  # It is damaged.
            return listed[0]

        for file in self._lists():
            text = file.read_text(errors="surrogateescape")
            if (mended := _LISTED.sub(local, text)) != text:
                file.write_text(mended, errors="surrogateescape")
        reader = self.source / "cmake" / "external" / "onnxruntime_external_deps.cmake"
        replace_in(reader, r"(file\(STRINGS deps\.txt \w+)\)", r"\1 ENCODING UTF-8)")

    def keep_downloads(self, build_dir: Path) -> None:
        """Take into the cache what CMake has downloaded."""
        downloads = [
            path for folder in ("*/_deps/*-subbuild/*/src", "*/_deps/*-tmp") for path in build_dir.glob(f"{folder}/*.*")
        ]
        for url, checksum in self._listed():
            kept = self._downloaded(url, checksum)
            for path in downloads:
                if path.name == url.rpartition("/")[2] and not kept.exists() and _sha1(path) == checksum:
                    with (
                        self.cache.lock(kept),
                        replacing(kept) as copy,
                        path.open("rb") as file,
                    ):
                        shutil.copyfileobj(file, copy)

    def remake_changed(self) -> bool:
        """Make the commit's GitLab archives from git, which checks them by commit id. Says whether any is new."""
        made = [self._remake(url) for url, _ in self._listed() if _GITLAB.fullmatch(url)]
        return any(made)

    def _remake(self, url: str) -> bool:
        gitlab, archive = _GITLAB.fullmatch(url), self._remade(url)
        assert gitlab
        if Path(gitlab[1]).name.lower() in self.overridden:
            return False
        with self.cache.lock(archive), scratch_folder(self.cache.entry("transfers", "")) as folder:
            if archive.exists():
                return False
            revision = PINNED_BRANCHES.get(gitlab[2], gitlab[2])
            run(folder, "init", "--quiet")
            run(folder, "fetch", "--quiet", "--depth=1", "--", f"{gitlab[1]}.git", revision)
            run(folder, "archive", "--prefix=source/", "--output=archive.zip", "FETCH_HEAD")
            (folder / "archive.zip").rename(archive)
        return True

    def _lists(self) -> list[Path]:
        cmake = self.source / "cmake"
        return [*cmake.glob("deps.txt"), *cmake.glob("external/*.cmake")]

    def _listed(self) -> Iterator[tuple[str, str]]:
        for file in self._lists():
            for url, _, checksum in _LISTED.findall(re.sub(r"(?m)^\s*#.*", "", file.read_text(errors="replace"))):
                yield url, checksum.lower()

    def _downloaded(self, url: str, checksum: str | None) -> Path:
        return self.cache.entry("archives", f"{(checksum or '').lower()}-{url.rpartition('/')[2]}")

    def _remade(self, url: str) -> Path:
        return self.cache.entry("archives", f"{fingerprint(url)}.zip")


def _sha1(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
