"""The calls whose inputs or outputs the hook or the shim saved.

A call's file holds a line of JSON for each array, and then its bytes. The line is `[group, name, part, dtype, shape]`.
The group is `kept`, or `sketch` for the sums that stand for an input. The part is as `runner/common/values.py` names
it. A process deletes the file when it has found a call that it would rather keep.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ort_harness.effort import Quota
from ort_harness.outputs.calls import Array, InputSummary
from ort_harness.runner.common.selection import Selection

KeptArrays = dict[tuple[str, str], Array]
"""By name and part."""


@dataclass(frozen=True)
class KeptCall:
    file: str
    at: int
    inputs: InputSummary
    priority: float
    """It follows from the inputs. The calls in which it is lowest are kept."""
    unread: Sequence[str] = ()
    """The outputs whose values could not be read."""
    io_binding: bool = False

    def arrays(self, group: str = "kept") -> KeptArrays:
        return {
            key: np.fromfile(self.file, kind, math.prod(shape), offset=at).reshape(shape)
            for key, kind, shape, at in self._headers(group)
        }

    def size(self, quota: Quota) -> int:
        """The bytes that count against the quota."""
        sizes = (math.prod(shape) * kind.itemsize for _, kind, shape, _ in self._headers("kept"))
        return sum(max(size, quota.least_array_bytes) for size in sizes)

    def _headers(self, wanted: str) -> Iterator[tuple[tuple[str, str], np.dtype[np.generic], list[int], int]]:
        with Path(self.file).open("rb") as file:
            while header := file.readline():
                group, name, part, dtype, shape = json.loads(header.decode(errors="surrogateescape"))
                if group == wanted:
                    yield (name, part), np.dtype(dtype), shape, file.tell()
                file.seek(math.prod(shape) * np.dtype(dtype).itemsize, 1)


def by_time(calls: Iterable[KeptCall]) -> list[KeptCall]:
    return sorted(calls, key=lambda call: call.at)


def within_quota(calls: Iterable[KeptCall], quota: Quota) -> list[KeptCall]:
    """Those that one process would have kept of them all, by time. Each process has had a quota of its own."""
    selection = Selection(quota.first_calls, quota.first_bytes, quota.most_calls, quota.stage_bytes)
    calls, dropped = by_time(calls), set[str]()
    for call in calls:
        dropped.update(selection.add((call.priority, call.inputs.digest), call.size(quota), call.file))
    return [call for call in calls if call.file not in dropped]


def arrays_within(calls: Iterable[KeptCall], most_bytes: int) -> Iterator[KeptArrays]:
    """Those of the leading calls, until they reach that size."""
    size = 0
    for call in calls:
        yield (arrays := call.arrays())
        size += sum(array.nbytes for array in arrays.values())
        if size >= most_bytes:
            return
