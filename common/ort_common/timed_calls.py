"""How long the calls of a timed process took. The harness measures them, and the store keeps them."""

from dataclasses import dataclass
from enum import StrEnum

MOST_KEPT = 500
"""Of one stage in one process. That is a few kilobytes, and leaves five calls beyond the 99th percentile."""
_LARGEST = 2**62


class Span(StrEnum):
    """What a duration covers."""

    CALL = "call"
    """One call of a stage."""
    TIME_PER_ITEM = "time per item"
    """From one result to the next, as in a verdict on time."""
    LATENCY = "latency"
    """An item's way through all stages, with its waits in their queues."""
    RUN_TIME = "run time"
    """A whole program."""
    FIRST_TOKEN = "first token"
    NEXT_TOKEN = "next token"
    """A decoder's call on a prompt, and one of its steps."""


@dataclass(frozen=True)
class TimedCalls:
    """One stage's calls in one process, with profiling off and warm-up left out. Times are in nanoseconds."""

    span: Span
    stage: str | None
    """None but for a stage's calls."""
    count: int
    total: int
    durations: list[int]
    """From the shortest to the longest. Of more than `MOST_KEPT` calls, those at evenly spaced ranks."""

    def __post_init__(self) -> None:
        # They may come from somebody else's bundle.
        if not 0 < len(self.durations) <= self.count < _LARGEST:
            raise ValueError("the count of timed calls does not fit their durations")
        if not 0 <= min(self.durations) <= max(self.durations) <= self.total < _LARGEST:
            raise ValueError("a timed call's duration is out of range")
