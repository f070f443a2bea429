"""Which item each slice belongs to, and which items are warm-up."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ort_profiles.slices import NO_ITEM, TIMING, Integers, Timings

SPAN = np.dtype([(name, "<i8") for name in ("start", "end", "thread", "stage", "item", "warmup")])
"""One stage working on one item."""
NO_SPAN = -1


def count_warmup(durations: Integers, slower_by: float, at_least: int = 0) -> int:
    """How many leading runs stand out from the later half by this factor. Never more than half of them."""
    half = len(durations) // 2
    if not half:
        return 0
    low, median, high = np.percentile(durations[half:], [25, 50, 75])
    limit = max(slower_by * median, high + 3 * (high - low))
    count = min(at_least, half)
    while count < half and durations[count] > limit:
        count += 1
    return count


class ItemSpans:
    def __init__(self, spans: NDArray[np.void]) -> None:
        """`spans` is an array of `SPAN` in order of start."""
        self.spans = spans

    def on_own_thread(self, threads: Integers, times: Integers) -> Integers:
        """The position of the span that each thread was in at each time, or `NO_SPAN`."""
        found = np.full(len(times), NO_SPAN)
        for thread in self._by_thread.keys() & np.unique(threads).tolist():
            positions, starts = self._by_thread[thread]
            here = threads == thread
            found[here] = self._containing(positions, starts, times[here])
        return found

    def on_any_thread(self, times: Integers) -> Integers:
        if not len(self.spans):
            return np.full(len(times), NO_SPAN)
        return self._containing(*self._all, times)

    def timings(self, ts: Integers, dur: Integers, labels: Integers, found: Integers) -> Timings:
        """Slices take the item of their span. One outside every span is warm-up until the first steady item."""
        timings = np.empty(len(ts), TIMING)
        timings["ts"], timings["dur"], timings["label"] = ts, dur, labels
        timings["item"], timings["warmup"] = NO_ITEM, ts < self._steady_from
        inside = found != NO_SPAN
        for field in ("item", "warmup"):
            timings[field][inside] = self.spans[field][found[inside]]
        return timings

    def _containing(self, positions: Integers, starts: Integers, times: Integers) -> Integers:
        latest = np.searchsorted(starts, times, side="right") - 1
        return np.where((latest >= 0) & (times <= self.spans["end"][positions[latest]]), positions[latest], NO_SPAN)

    @cached_property
    def _all(self) -> tuple[Integers, Integers]:
        return np.arange(len(self.spans)), self.spans["start"].copy()

    @cached_property
    def _by_thread(self) -> dict[int, tuple[Integers, Integers]]:
        order = np.argsort(self.spans["thread"], kind="stable")
        threads, firsts = np.unique(self.spans["thread"][order], return_index=True)
        groups = zip(threads.tolist(), np.split(order, firsts[1:]), strict=False)
        return {thread: (positions, self.spans["start"][positions]) for thread, positions in groups}

    @cached_property
    def _steady_from(self) -> int:
        steady = self.spans["start"][self.spans["warmup"] == 0]
        if len(steady):
            return int(steady[0])
        return np.iinfo(np.int64).max if len(self.spans) else np.iinfo(np.int64).min
