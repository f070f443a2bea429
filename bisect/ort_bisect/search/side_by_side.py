"""Judges each position against the first, in blocks that hold every position still in question."""

import numpy as np

from ort_bisect.search import evidence
from ort_bisect.search.evidence import Judgement
from ort_bisect.search.model import Conclusion, Line, Measure, Observations, Purpose

MOST_PAIRS = 150


def decide_side_by_side(line: Line, seen: Observations) -> Measure | list[Conclusion]:
    conclusions, undecided = [], []
    for position in range(1, len(line.costs)):
        shared = [block for block in seen.blocks if position in block.positions]
        differences = np.ravel([b.values[:, b.positions.index(position)] - b.values[:, 0] for b in shared])
        judgement = evidence.judge(differences, line.min_effect, most_pairs=MOST_PAIRS)
        conclusions.append(Conclusion(judgement.value, evidence.estimate((0, position), differences)))
        if judgement == Judgement.UNDECIDED:
            undecided.append(position)
    return Measure(Purpose.COMPARE, (0, *undecided)) if undecided and not seen.out_of_time else conclusions
