"""The calls whose inputs or outputs the hook or the shim saved, and their order.

A call's file holds a line of JSON for each array, and then its bytes. The line is `[group, name, part, dtype, shape,
step]`. The group is `kept` or `excerpt`, and of an excerpt only every `step`th value is there. The part is as
`runner/common/values.py` names it.
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ort_harness.outputs.comparing import Array

KeptArrays = dict[tuple[str, str], Array]
"""By name and part."""


class _SavedArray(NamedTuple):
    name: str
    part: str
    shape: list[int]
    values: Array
    """Flat."""


@dataclass(frozen=True)
class KeptCall:
    file: str
    at: int
    digest: int
    """The CRC-32 of its inputs."""
    caller: int
    """The process, if its main thread made the call. Zero for other threads and for a pool's workers."""
    io_binding: bool = False

    def arrays(self) -> KeptArrays:
        return {(each.name, each.part): each.values.reshape(each.shape) for each in self._read("kept")}

    def rank(self) -> tuple[float, ...]:
        """Numbers to sort calls by, which rounding in an earlier model's outputs hardly moves."""
        excerpts = sorted(self._read("excerpt"), key=lambda each: (each.name, each.part))
        sizes = [size for each in excerpts for size in each.shape]
        sums = [_weighted_sum(each.values) for each in excerpts if each.values.dtype.kind in "biuf"]
        return (*sizes, *sums, self.digest)

    def _read(self, wanted: str) -> Iterator[_SavedArray]:
        with Path(self.file).open("rb") as file:
            while header := file.readline():
                group, name, part, dtype, shape, step = json.loads(header.decode(errors="surrogateescape"))
                content = file.read(math.ceil(math.prod(shape) / step) * np.dtype(dtype).itemsize)
                if group == wanted:
                    yield _SavedArray(name, part, shape, np.frombuffer(content, dtype))


def by_time(calls: Iterable[KeptCall]) -> list[KeptCall]:
    return sorted(calls, key=lambda call: call.at)


def in_repeatable_order(calls: Iterable[KeptCall]) -> list[KeptCall]:
    """Threads and workers call in any order, so theirs are sorted by their inputs, and each input is taken once."""
    calls = by_time(calls)
    callers = {call.caller for call in calls}
    if len(callers) == 1 and all(callers):
        return calls
    first_of_each = {call.rank(): call for call in reversed(calls)}
    return [first_of_each[rank] for rank in sorted(first_of_each)]


def arrays_within(calls: Iterable[KeptCall], most_bytes: int) -> Iterator[KeptArrays]:
    """Those of the leading calls, until they reach that size. Each process has had a quota of its own."""
    size = 0
    for call in calls:
        yield (arrays := call.arrays())
        size += sum(array.nbytes for array in arrays.values())
        if size >= most_bytes:
            return


def _weighted_sum(values: Array) -> float:
    finite = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    return float((finite * np.linspace(1, 2, finite.size)).sum())
