"""Finds, by their lines, the later steps of a path that take back what earlier ones did."""

from collections import Counter
from collections.abc import Sequence

from ort_bisect.suspects.lines import Fate, Line, changed_lines
from ort_bisect.suspects.reach import is_readable, reaches_wheel
from ort_bisect.suspects.weights import Path
from ort_builds.errors import Unavailable
from ort_builds.history.contents import Contents
from ort_common.devices import Device


def undoing_steps(path: Path, steps: Sequence[int], device: Device) -> set[int]:
    """The later steps that are mostly the reverse of a part of one of `steps`, or after which half of one is gone.

    So a revert counts, whatever its message, and so does the original of a cherry-pick that the path has undone.
    None are found if the files cannot be read.
    """
    files = {
        file for at in steps for file in path.changed_paths[at] if reaches_wheel(file, device) and is_readable(file)
    }
    if not any(files.intersection(changed) for changed in path.changed_paths[max(steps, default=0) + 1 :]):
        return set()
    first = min(steps)
    try:
        lines = changed_lines(Contents(path.repository, path.commits[first:], files.__contains__).hunks(files))
    except Unavailable:
        return set()
    lines = [[line for line in each if line.fate != Fate.MOVED] for each in lines]
    return {first + later for at in steps for later in _undoing(at - first, lines) if first + later > max(steps)}


def _undoing(step: int, lines: Sequence[Sequence[Line]]) -> set[int]:
    opposed = Counter(line.opposed_at for line in lines[step] if line.opposed_at and line.opposed_at > step)
    undoing = {later for later, count in opposed.items() if count > len(lines[later]) / 2}
    if opposed and opposed.total() >= len(lines[step]) / 2:
        undoing.add(opposed.most_common(1)[0][0])
    return undoing
