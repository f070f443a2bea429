"""Thins the durations of a process's calls to what is worth storing."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ort_common.timed_calls import MOST_KEPT, Span, TimedCalls


def timed_calls(whole: ArrayLike, by_stage: Mapping[str, ArrayLike], span: Span = Span.LATENCY) -> list[TimedCalls]:
    """`whole` has the durations of the `span`. A stage that was never called is left out."""
    series = [(span, None, whole), *((Span.CALL, stage, durations) for stage, durations in by_stage.items())]
    return [_thinned(name, stage, durations) for name, stage, durations in series if np.size(durations)]


def calls_by_phase(durations: Mapping[str, ArrayLike]) -> list[TimedCalls]:
    """`durations` are by the keys of a decoder's phases."""
    return [calls for phase, own in durations.items() for calls in timed_calls(own, {}, Span[phase.upper()])]


def _thinned(span: Span, stage: str | None, durations: ArrayLike) -> TimedCalls:
    """Keeps the extremes and evenly spaced ranks between them. Every nth call could keep meeting the same input."""
    ordered = np.sort(np.asarray(durations, np.int64).clip(0))
    kept = min(len(ordered), MOST_KEPT)
    ranks = ((np.arange(kept) + 0.5) * len(ordered) / kept).astype(int)
    ranks[0], ranks[-1] = 0, len(ordered) - 1
    return TimedCalls(span, stage, len(ordered), int(ordered.sum()), ordered[ranks].tolist())
