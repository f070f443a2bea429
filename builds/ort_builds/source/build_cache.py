"""The builds of one recipe and toolchain, remembered in the cache."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ort_builds.cache.entries import Cache, file_sha256
from ort_builds.cache.files import replacing
from ort_builds.errors import Unavailable
from ort_builds.index.build_record import read_record
from ort_builds.source.builder import BuildOutcome

ALIKE_FAILURES = 3
"""So many builds that fail alike, where none has ever succeeded, point at the machine and not at the commits."""
_RECORD = "outcome.json"


class BuildCache:
    """Wheels and failures by commit. Failures are saved only once some build succeeds: the recipe may be at fault."""

    def __init__(self, cache: Cache, kind: str) -> None:
        self._cache = cache
        self.kind = kind
        self._seen: dict[str, BuildOutcome] = {}

    def folder(self, commit_id: str) -> Path:
        return self._cache.entry("builds", f"{self.kind}-{commit_id}")

    def empty_folder(self, commit_id: str) -> Path:
        """The commit's folder, emptied. The caller holds its lock."""
        folder = self.folder(commit_id)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def find(self, commit_id: str, kernels: Collection[str] | None) -> BuildOutcome | None:
        """The outcome of an earlier build. A lean one counts only if it holds `kernels`."""
        if commit_id not in self._seen and (self._cache.root / "builds" / f"{self.kind}-{commit_id}").exists():
            with suppress(OSError, ValueError, KeyError):
                self._seen[commit_id] = _read(commit_id, self.folder(commit_id))
        outcome = self._seen.get(commit_id)
        return None if outcome and outcome.record and not outcome.record.holds(kernels or ()) else outcome

    def add(self, outcome: BuildOutcome) -> None:
        self._seen[outcome.commit] = outcome
        if outcome.wheel or self._ever_built():
            for seen in self._seen.values():
                if not seen.transient and not (self.folder(seen.commit) / _RECORD).exists():
                    _write(seen, self.folder(seen.commit))

    def check_recipe(self) -> None:
        """Raise `Unavailable` if builds keep failing alike and none ever succeeded."""
        failures = [outcome for outcome in self._seen.values() if outcome.error and not outcome.needs_full_build]
        alike = Counter(re.sub(r"\b[0-9a-f]{7,}\b|\d+", "", outcome.error or "") for outcome in failures)
        if max(alike.values(), default=0) >= ALIKE_FAILURES and not self._ever_built():
            last = failures[-1]
            raise Unavailable(
                f"all {len(failures)} builds failed, so the build itself is likely at fault: {last.error}. "
                f"See {last.log}, mend the build, and run the same command again."
            )

    def longest_seconds(self) -> float | None:
        seconds = []
        for record in self._records():
            with suppress(OSError, ValueError, KeyError):
                fields = json.loads(record.read_text("utf-8"))
                if fields["wheel"]:
                    seconds.append(fields["seconds"])
        return max(seconds, default=None)

    def _ever_built(self) -> bool:
        return bool(self._records())

    def _records(self) -> list[Path]:
        return list((self._cache.root / "builds").glob(f"{self.kind}-*/{_RECORD}"))


def _write(outcome: BuildOutcome, folder: Path) -> None:
    fields = {
        "wheel": outcome.wheel and outcome.wheel.name,
        "sha256": outcome.wheel and file_sha256(outcome.wheel),
        "error": outcome.error,
        "seconds": outcome.seconds,
        "needs_full_build": outcome.needs_full_build,
    }
    with replacing(folder / _RECORD) as file:
        file.write(json.dumps(fields).encode())


def _read(commit_id: str, folder: Path) -> BuildOutcome:
    fields = json.loads((folder / _RECORD).read_text("utf-8"))
    name, checksum = fields.pop("wheel"), fields.pop("sha256")
    wheel = folder / name if name else None
    if wheel and file_sha256(wheel) != checksum:
        raise ValueError(f"{folder} is damaged")
    return BuildOutcome(commit_id, wheel, wheel and read_record(wheel), log=folder / "build.log", **fields)
