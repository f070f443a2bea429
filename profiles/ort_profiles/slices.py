"""A profile in memory. A slice is a timing plus a label; a million slices share a few hundred labels."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ort_profiles.records import ProfileContext

Key = TypeVar("Key", bound=Hashable)

TIMING = np.dtype([("ts", "<i8"), ("dur", "<i8"), ("label", "<i8"), ("item", "<i8"), ("warmup", "<i8")])
Timings = NDArray[np.void]
"""An array of `TIMING`. Times are in nanoseconds, and `label` is a position in the profile's labels."""
Integers = NDArray[np.int64]
NO_ITEM = -1
MAX_TIME_NS = 2**61
"""Keeps a time plus a duration plus a change of clock inside 64 bits."""


class Kind(StrEnum):
    """What a slice is, in the same words whichever profiler recorded it."""

    RUN = "run"
    NODE = "node"
    STAGE = "stage"
    RANGE = "range"
    API = "api"
    KERNEL = "kernel"
    UPLOAD = "upload"
    DOWNLOAD = "download"
    COPY = "copy"
    MEMSET = "memset"
    OTHER = "other"


GPU_WORK = (Kind.KERNEL, Kind.UPLOAD, Kind.DOWNLOAD, Kind.COPY, Kind.MEMSET)
NODE_SUFFIX = "_kernel_time"
READING_EVENTS = ("model_loading_uri", "model_loading_array", "model_loading_proto", "model_loading_from_saved_proto")
INITIALISING_EVENT = "session_initialization"


class Label(NamedTuple):
    name: str
    category: str
    kind: Kind
    stage: str | None = None
    thread: int | None = None
    """For GPU work, the thread that launched it."""
    op_type: str | None = None
    provider: str | None = None
    shape: str | None = None
    """A node's input types and shapes."""
    device: int | None = None
    stream: int | None = None
    stream_kind: str | None = None
    """`default`, `blocking` or `non-blocking`."""
    bytes: int | None = None


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    digest: str
    context: ProfileContext
    machine: str | None
    one_clock: bool
    """Whether times from its several files can be compared."""
    labels: list[Label]
    timings: Timings
    """In time order."""

    def select(self, *kinds: Kind, where: Callable[[Label], bool] = lambda label: True) -> Timings:
        """The slices of these kinds, warm-up left out."""
        wanted = np.array([label.kind in kinds and where(label) for label in self.labels], dtype=bool)
        return self.steady.compress(wanted[self.steady["label"]])

    def grouped(self, timings: Timings, key: Callable[[Label], Key]) -> Iterator[tuple[Key, Timings]]:
        """Split `timings` by what `key` makes of their labels. Each group stays in time order."""
        numbers: dict[Key, int] = {}
        group_of_label = np.zeros(len(self.labels), dtype=np.int32)
        for used in np.flatnonzero(np.bincount(timings["label"])):
            group_of_label[used] = numbers.setdefault(key(self.labels[used]), len(numbers))
        groups = group_of_label[timings["label"]]
        order = np.argsort(groups, kind="stable")
        for name, members in zip(numbers, np.split(order, np.cumsum(np.bincount(groups))[:-1]), strict=False):
            yield name, timings.take(members)

    @cached_property
    def steady(self) -> Timings:
        return self.timings.compress(self.timings["warmup"] == 0)

    @cached_property
    def stages(self) -> list[str]:
        """The stages' names, in the order that they first ran."""
        first = self.grouped(self.select(Kind.RUN, Kind.STAGE, Kind.NODE), lambda label: label.stage)
        return [stage for stage, _ in sorted(first, key=lambda group: group[1]["ts"][0]) if stage is not None]
