"""Where short processes will do. A slowdown may take a while to show, or pass once the workload is warm.

The first round has full processes, and the second short ones. A third, of full ones again, settles a doubt.
"""

import math

import numpy as np

from ort_bisect.search.comparison import PairComparison, as_sought, in_shared_rounds
from ort_bisect.search.model import Line, Observations, Purpose

LARGE = math.log(1.3)
CLEAR = math.log(1.12)
"""The first two processes run alone, so their ratio is too noisy to vouch for a change between this and `LARGE`."""
FAITHFUL_SHARE = 0.25
"""Of a change, how far short processes may be from full ones."""
FAITHFUL_EFFECTS = 3
"""The same where there may be no change, in smallest effects, noise included."""


def quick_purposes(line: Line, seen: Observations) -> frozenset[Purpose]:
    """Short processes steer if all rounds show the change. They give a verdict only where they agree on its size."""
    if not every_round_shows_the_change(line, seen):
        return frozenset()
    return frozenset(Purpose) if all(map(_agrees_in_size, _comparisons(line, seen))) else frozenset({Purpose.SEARCH})


def every_round_shows_the_change(line: Line, seen: Observations) -> bool:
    return all(each.looks_worse for each in _comparisons(line, seen))


def wants_a_third_round(line: Line, seen: Observations) -> bool:
    is_clear = all((each.after - each.before).min() >= CLEAR for each in _comparisons(line, seen))
    return is_clear and Purpose.CONFIRM not in quick_purposes(line, seen)


def set_alike_apart(full: float, short: float, min_effect: float) -> bool:
    """For two candidates that need not differ: whether a round of each length gives much the same change."""
    return abs(full - short) < FAITHFUL_EFFECTS * min_effect


def _comparisons(line: Line, seen: Observations) -> list[PairComparison]:
    first = seen.blocks[0]
    if first.purpose == Purpose.ENDS:
        return [as_sought(line, seen, Purpose.ENDS, first.positions)]
    return [in_shared_rounds(seen.blocks, (0, other), line.min_effect) for other in first.positions[1:]]


def _agrees_in_size(comparison: PairComparison) -> bool:
    changes = comparison.after - comparison.before
    least, latest = LARGE if len(changes) == 2 else CLEAR, changes[-2:]
    return bool(changes.min() >= least and np.ptp(latest) <= FAITHFUL_SHARE * latest.max())
