"""How much work a search has ahead of it, if nothing surprises it."""

from collections.abc import Sequence

from ort_bisect.search import lasting
from ort_bisect.search.large_steps import LARGE, is_careful
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Gap, Line, Observations

PROCESSES_PER_HALVING = 8
PROCESSES_TO_CONFIRM = 16
PROCESSES_TO_EXPLAIN = 4
GLIMPSE_SHARE = 0.5
"""Of a whole process's time."""


def work_left(
    line: Line, seen: Observations, gaps: Sequence[Gap], halvings: int, unconfirmed: int
) -> tuple[float, int]:
    """Processes, and candidates to install."""
    older, newer = min(gaps)
    later = lasting.untried(line, seen, (older, (older + newer + 1) // 2))
    installs = halvings + len(set(later) - seen.ready)
    if _is_large(line, seen):
        searching = GLIMPSE_SHARE * (halvings + len(later)) + unconfirmed * PROCESSES_TO_CONFIRM / 2
    else:
        searching = (
            halvings * PROCESSES_PER_HALVING + unconfirmed * PROCESSES_TO_CONFIRM + len(later) * ROUNDS_PER_BLOCK
        )
    return searching + PROCESSES_TO_EXPLAIN, installs


def _is_large(line: Line, seen: Observations) -> bool:
    if line.outcomes or not line.checks_later or not seen.blocks:
        return False
    fastest = seen.blocks[0].values.min(axis=0)
    return abs(fastest[-1] - fastest[0]) >= LARGE and not is_careful(seen)
