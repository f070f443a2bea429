"""The files that a build read. They tell which other commits give the same wheel, and what the rest would cost."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

SOURCES = (".c", ".cc", ".cpp", ".cu", ".S")
_TRACKED = (*SOURCES, ".h", ".hpp", ".cuh", ".inc", ".asm", ".m", ".mm", ".cmake", "CMakeLists.txt")
"""The compiler or CMake says which of these it read."""
_NEVER_READ = re.compile(
    r"""
      ^\.(?!gitmodules|gitattributes) | \.(md|rst|png|jpg|svg|ipynb|natvis|yml|yaml|bat|ps1|hlsl|metal|wgsl)$
    | ^(docs|csharp|java|js|objectivec|rust|swift|winml|samples|dockerfiles|cgmanifests|orttraining)/
    | ^tools/(?!ci_build/[^/]+\.py$|python/util/) | ^onnxruntime/(test|wasm|tool)/
    """,
    re.VERBOSE,
)
_DEPENDENCY_VERSIONS = re.compile(r"cmake/(deps\.txt$|patches/|external/[^.]+$)")


@dataclass(frozen=True)
class Unit:
    """One run of the compiler."""

    seconds: float
    reads: list[int]
    """Positions in `Inputs.files`."""


@dataclass(frozen=True)
class Inputs:
    files: list[str]
    """Relative to the repository's root."""
    units: dict[str, Unit]
    whole_folders: list[str]
    """Every source file in these was compiled, so a new one would be too."""

    def changed_by(self, paths: Iterable[str]) -> bool:
        return any(self._reads(path) for path in paths)

    def units_changed_by(self, paths: Iterable[str]) -> set[str]:
        changed: set[str] = set()
        for path in paths:
            changed.update(self.units if _DEPENDENCY_VERSIONS.match(path) else self._readers.get(path, ()))
        return changed

    def _reads(self, path: str) -> bool:
        if not path.endswith(_TRACKED):
            return path in self._readers or not _NEVER_READ.search(path)
        is_compiled = path.endswith(SOURCES) and str(PurePosixPath(path).parent) in self.whole_folders
        return is_compiled or path in self._readers

    @cached_property
    def _readers(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = {path: [] for path in self.files}
        for name, unit in self.units.items():
            for position in unit.reads:
                readers[self.files[position]].append(name)
        return readers


Steps = Sequence[Sequence[str]]
"""For a line of commits, the paths that differ between each two neighbours."""


def same_wheel(steps: Steps, built: Mapping[int, Inputs]) -> dict[int, int]:
    """For each position that differs from a built one in nothing that the build read, that built one."""
    same = {}
    for start, inputs in built.items():
        for walk in _walks(steps, start):
            for position, paths in walk:
                if position in built or inputs.changed_by(paths):
                    break
                same[position] = start
    return same


def compiled_shares(steps: Steps, built: Mapping[int, Inputs]) -> list[float]:
    """For each position, the part of a cold build that no earlier build has left in the compiler cache."""
    seconds: dict[str, float] = defaultdict(float)
    for inputs in built.values():
        for name, unit in inputs.units.items():
            seconds[name] = max(seconds[name], unit.seconds)  # The others came from the cache.
    stale = [set(seconds) for _ in range(len(steps) + 1)]
    for start, inputs in built.items():
        stale[start].clear()
        for walk in _walks(steps, start):
            changed = seconds.keys() - inputs.units.keys()
            for position, paths in walk:
                changed |= inputs.units_changed_by(paths)
                stale[position] &= changed
    total = sum(seconds.values())
    return [sum(seconds[name] for name in names) / total if total else 1.0 for names in stale]


def _walks(steps: Steps, start: int) -> list[list[tuple[int, Sequence[str]]]]:
    """The positions back from `start`, and those on from it, each with what changed on the last step to it."""
    back = [(position, steps[position]) for position in reversed(range(start))]
    forward = [(position + 1, steps[position]) for position in range(start, len(steps))]
    return [back, forward]
