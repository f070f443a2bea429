"""How much work a search has ahead of it, if nothing surprises it."""

from collections.abc import Sequence

from ort_bisect.search import lasting
from ort_bisect.search.model import Gap, Line, Observations

PROCESSES_PER_WHEEL, PROCESSES_PER_BUILD = 3, 8
PROCESSES_TO_CONFIRM = 12
PROCESSES_TO_EXPLAIN = 6


def work_left(
    line: Line, seen: Observations, gaps: Sequence[Gap], halvings: int, unconfirmed: int
) -> tuple[float, int]:
    """Processes, and candidates to install."""
    older, newer = min(gaps)
    later = lasting.untried(line, seen, (older, (older + newer + 1) // 2))
    narrowing = halvings * (PROCESSES_PER_WHEEL if line.is_of_wheels else PROCESSES_PER_BUILD)
    processes = narrowing + unconfirmed * PROCESSES_TO_CONFIRM + len(later) + PROCESSES_TO_EXPLAIN
    return processes, halvings + len(set(later) - seen.ready)
