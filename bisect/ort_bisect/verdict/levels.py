"""Where each trial stands against the first, from all of a run's samples."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np

from ort_bisect.change import Change
from ort_bisect.measure.log import TrialLog, by_block
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Block, Purpose
from ort_bisect.search.levels import FEWEST_SAMPLES, fit_levels
from ort_profiles.records import CandidateLevel, Sample


def candidate_levels(changes: Sequence[Change], log: TrialLog) -> list[CandidateLevel]:
    """Each tried candidate's level. The two trials of a change stand apart by that change's own ratio."""
    metric = changes[0].goal.figure
    sampled = {sample.candidate for sample in log.samples()}
    tried = [trial for trial in log.laid_out() if log.is_untestable(trial) or trial.label in sampled]
    places = {trial.label: place for place, trial in enumerate(tried) if not log.is_untestable(trial)}
    bases = {places.get(change.good.label, 0) for change in changes if change.good in log.named()}
    ratios = _ratios(_whole_blocks(metric, log, places), bases) if metric else {}
    for change in sorted(changes, key=lambda change: places.get(change.good.label, 0)):
        if change.ratio and (good := places.get(change.good.label, -1)) in ratios and change.bad.label in places:
            start, ends = ratios[good][0], change.interval
            ratios[places[change.bad.label]] = (start * change.ratio, ends and (start * ends[0], start * ends[1]))
    return [
        CandidateLevel(
            trial.label,
            trial.candidate.kind,
            trial.candidate.commit.subject if trial.candidate.commit else "",
            ratios[place][0] if place in ratios else _rough_ratio(metric, log, tried[0], trial),
            ratios[place][1] if place in ratios else None,
            str(log.why_untestable(trial)) if log.is_untestable(trial) else None,
        )
        for place, trial in enumerate(tried)
    ]


def _log_value(metric: FigureMetric, sample: Sample) -> float:
    return math.log(metric.total(sample.figures) + metric.offset)


def _rough_ratio(metric: FigureMetric | None, log: TrialLog, first: Trial, trial: Trial) -> float | None:
    """The ratio of two medians, for a trial that was never timed beside another."""
    if not metric:
        return None
    before, after = (metric.values_of(each, log) for each in (first, trial))
    return (median(after) + metric.offset) / (median(before) + metric.offset) if before and after else None


def _whole_blocks(metric: FigureMetric, log: TrialLog, places: dict[str, int]) -> list[Block]:
    blocks = []
    for block in by_block(log.samples()):
        block = {name: each for name, each in block.items() if all(map(metric.is_in, each))}
        rounds = max(map(len, block.values()), default=0)
        whole = {places[name]: each for name, each in block.items() if name in places and len(each) == rounds}
        if len(whole) > 1:
            values = np.array([[_log_value(metric, sample) for sample in taken] for taken in whole.values()]).T
            blocks.append(Block(Purpose.SEARCH, tuple(whole), values))
    return blocks


def _ratios(blocks: list[Block], bases: set[int]) -> dict[int, tuple[float, tuple[float, float] | None]]:
    """A local build is never timed beside a release, so each group that shares blocks counts from the place before.

    One that starts at one of `bases` stands for the first candidate.
    """
    groups: list[set[int]] = []
    for positions in (set(block.positions) for block in blocks):
        joined = positions.union(*(group for group in groups if group & positions))
        groups = [*(group for group in groups if not group & positions), joined]
    ratios: dict[int, tuple[float, tuple[float, float] | None]] = {}
    for members in sorted(sorted(group) for group in groups):
        levels = fit_levels([block for block in blocks if block.positions[0] in members], members)
        start = next((math.log(ratios[place][0]) for place in sorted(ratios, reverse=True) if place < members[0]), 0.0)
        start = 0 if members[0] in bases else start
        for member, samples in zip(members, levels.samples, strict=True):
            change, error = levels.difference(members[0], member)
            low, middle, high = (math.exp(start + change + sign * 1.96 * error) for sign in (-1, 0, 1))
            ratios[member] = (middle, (low, high) if min(samples, levels.samples[0]) >= FEWEST_SAMPLES else None)
    return ratios
