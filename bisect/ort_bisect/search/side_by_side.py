"""Judges each position against the first, in blocks that hold every position still in question."""

import numpy as np

from ort_bisect.search import evidence
from ort_bisect.search.evidence import Judgement
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Conclusion, Line, Measure, Observations, Purpose

MOST_PAIRS = 150
ROUNDS_NEAR_STANDING_APART = (4, 5)


def decide_side_by_side(line: Line, seen: Observations) -> Measure | list[Conclusion]:
    conclusions, undecided, is_close = [], [], False
    for position in range(1, len(line.costs)):
        shared = [b.values[:, [0, b.positions.index(position)]] for b in seen.blocks if position in b.positions]
        before, after = np.concatenate([np.empty((0, 2)), *shared]).T
        judgement = evidence.judge_rounds(before, after, line.min_effect, MOST_PAIRS)
        conclusions.append(Conclusion(judgement.value, evidence.estimate_between((0, position), before, after)))
        if judgement == Judgement.UNDECIDED:
            undecided.append(position)
            is_close = len(before) in ROUNDS_NEAR_STANDING_APART
    if not undecided or seen.out_of_time:
        return conclusions
    return Measure(Purpose.COMPARE, (0, *undecided), rounds=1 if is_close else ROUNDS_PER_BLOCK)
