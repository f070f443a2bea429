"""Where each trial stands against the first, from all of a run's samples."""

import math

import numpy as np

from ort_bisect.measure.metric import Metric
from ort_bisect.measure.trial import TrialLog
from ort_bisect.search import Block, Purpose
from ort_bisect.search.levels import fit_levels
from ort_bisect.search.model import ROUNDS_PER_BLOCK
from ort_bisect.verdict.tables import by_block
from ort_profiles.records import CandidateLevel


def candidate_levels(metric: Metric, log: TrialLog) -> list[CandidateLevel]:
    sampled = {sample.candidate for sample in log.samples}
    tried = [trial for trial in log.laid_out if trial in log.untestable or trial.label in sampled]
    places = {trial.label: place for place, trial in enumerate(tried) if trial not in log.untestable}
    ratios = {} if metric.yes_or_no else _ratios(_whole_blocks(log, places))
    return [
        CandidateLevel(
            trial.label,
            trial.candidate.kind,
            trial.candidate.commit.subject if trial.candidate.commit else "",
            ratios[place][0] if place in ratios else None,
            ratios[place][1] if place in ratios else None,
            str(log.untestable[trial]) if trial in log.untestable else None,
        )
        for place, trial in enumerate(tried)
    ]


def _whole_blocks(log: TrialLog, places: dict[str, int]) -> list[Block]:
    blocks = []
    for block in by_block(log.samples):
        whole = {places[name]: each for name, each in block.items() if name in places and len(each) == ROUNDS_PER_BLOCK}
        if len(whole) > 1:
            values = np.log([[sample.value or 1 for sample in taken] for taken in whole.values()]).T
            blocks.append(Block(Purpose.SEARCH, tuple(whole), values))
    return blocks


def _ratios(blocks: list[Block]) -> dict[int, tuple[float, tuple[float, float]]]:
    """A local build is never timed beside a release, so each group that shares blocks counts from the place before."""
    groups: list[set[int]] = []
    for positions in (set(block.positions) for block in blocks):
        joined = positions.union(*(group for group in groups if group & positions))
        groups = [*(group for group in groups if not group & positions), joined]
    ratios: dict[int, tuple[float, tuple[float, float]]] = {}
    for members in sorted(sorted(group) for group in groups):
        levels = fit_levels([block for block in blocks if block.positions[0] in members], members)
        start = next((math.log(ratios[place][0]) for place in sorted(ratios, reverse=True) if place < members[0]), 0.0)
        for member in members:
            change, error = levels.difference(members[0], member)
            low, middle, high = (math.exp(start + change + sign * 1.96 * error) for sign in (-1, 0, 1))
            ratios[member] = (middle, (low, high))
    return ratios
