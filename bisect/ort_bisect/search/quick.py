"""Where short processes will do. A slowdown may take a while to show, or pass once the workload is warm."""

import math

import numpy as np

from ort_bisect.search.comparison import PairComparison, as_sought, in_shared_rounds
from ort_bisect.search.model import Line, Observations, Purpose

LARGE = math.log(1.3)
FAITHFUL_SHARE = 0.25
"""Of a large change, how far short processes may be from full ones."""


def quick_purposes(line: Line, seen: Observations) -> frozenset[Purpose]:
    """Judges by the first block, which has a round of full processes and then one of short ones.

    Short ones steer if both rounds show the change. They give a verdict only on a large one, where both agree.
    """
    block = seen.blocks[0]
    if block.purpose == Purpose.ENDS:
        comparisons = [as_sought(line, seen, Purpose.ENDS, block.positions)]
    else:
        comparisons = [in_shared_rounds([block], (0, other), line.min_effect) for other in block.positions[1:]]
    if not all(each.looks_worse for each in comparisons):
        return frozenset()
    return frozenset(Purpose) if all(map(_is_large_in_both, comparisons)) else frozenset({Purpose.SEARCH})


def _is_large_in_both(comparison: PairComparison) -> bool:
    changes = comparison.after - comparison.before
    return bool(changes.min() >= LARGE and np.ptp(changes) <= FAITHFUL_SHARE * changes.max())
