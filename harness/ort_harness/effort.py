"""How much work one process does, and which figures it takes the trouble to yield."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """A process runs until it has `seconds` and `items` of steady state, or reaches either `most_` limit."""

    seconds: float = 0.25
    items: int = 20
    most_seconds: float = 3
    most_items: int = 50_000
    alone: bool = False
    """Whether to go on and time each stage with the others idle."""
    gpu_readings: bool = False
    checked_items: int = 1
    """How many items' outputs `inspect` collects. All are kept meanwhile, which would distort peak memory."""
    cold_libraries: bool = False
    """Whether libraries are read from disk, so that resident memory does not depend on when they were installed."""
    kept_memory: bool = False
    """Whether to end by closing the sessions, for the figure `kept_memory`: what one item's outputs keep alive."""
    leak_seconds: float = 0.4
    """How long an inspected process may go on, to see whether memory grows. Quick items need a fifth of it."""
    leak_if_slow: bool = False
    """Whether to do that even if the fewest items that can tell take longer."""
    leak_always: bool = False
    """Whether processes that are not inspected do it too."""


OUTPUTS_EFFORT = Effort(seconds=0, most_items=1, checked_items=20, leak_seconds=0)
