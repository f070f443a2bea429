"""Sums up a run's samples: each candidate's level, and the figures of two candidates side by side."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ort_bisect.candidates.naming import Candidate
from ort_bisect.measuring.lab import Lab
from ort_bisect.search import Block, Purpose, evidence
from ort_bisect.search.levels import fit_levels
from ort_bisect.search.model import ROUNDS_PER_BLOCK
from ort_profiles.records import CandidateLevel, Sample

FIGURES = {
    "time": [("time", "end to end", "ns")],
    "p99": [("p99", "p99 latency", "ns"), ("time", "end to end", "ns")],
    "load": [("load", "load", "ns")],
    "memory": [("memory", "resident memory", "bytes"), ("gpu_memory", "GPU memory", "bytes")],
    "gpu-memory": [("gpu_memory", "GPU memory", "bytes"), ("memory", "resident memory", "bytes")],
}


@dataclass(frozen=True)
class Row:
    """One figure of two candidates: the median of each, and later over earlier from interleaved pairs."""

    name: str
    unit: str
    good: float
    bad: float
    ratio: float
    interval: tuple[float, float] | None
    alone: bool = False


def side_by_side(samples: Sequence[Sample], metric: str, good: Candidate, bad: Candidate) -> list[Row]:
    pairs = list(_pairs(samples, good.label, bad.label))
    pairs = [pair for pair in pairs if pair[0].purpose == "confirm"] or pairs
    if not pairs or metric not in FIGURES:
        return []

    def row(name: str, unit: str, read: Callable[[Sample], float | None], *, alone: bool = False) -> Iterator[Row]:
        values = np.array([both for pair in pairs if all(both := [read(sample) for sample in pair])], float)
        if len(values):
            differences = np.diff(np.log(values)).ravel()
            interval = evidence.interval(differences)
            before, after = np.median(values, axis=0).tolist()
            bounds = (math.exp(interval[0]), math.exp(interval[1])) if interval else None
            yield Row(name, unit, before, after, math.exp(evidence.centre(differences)), bounds, alone)

    rows = [] if "memory" in metric else list(row("printed figure", "", lambda sample: sample.figures.get("printed")))
    for key, name, unit in FIGURES[metric] if not rows else ():
        rows += row(name, unit, lambda sample: sample.figures.get(key))  # noqa: B023
    stages = [name for name in pairs[0][0].stages if name in pairs[0][1].stages]
    if len(stages) > 1 and metric in ("time", "p99"):
        for stage in stages:
            rows += row(f"{stage}, in the pipeline", "ns", lambda sample: sample.stages[stage].p50)  # noqa: B023
        for stage in stages:
            rows += row(f"{stage}, alone", "ns", lambda sample: sample.stages[stage].alone, alone=True)  # noqa: B023
    return rows


def _by_block(samples: Sequence[Sample]) -> list[dict[str, list[Sample]]]:
    blocks: dict[int, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        if sample.value is not None:
            blocks[sample.block][sample.candidate].append(sample)
    return [dict(block) for block in blocks.values()]


def _pairs(samples: Sequence[Sample], good: str, bad: str) -> Iterator[tuple[Sample, Sample]]:
    for block in _by_block(samples):
        yield from zip(block.get(good, []), block.get(bad, []), strict=False)


def candidate_levels(lab: Lab, candidates: Sequence[Candidate]) -> list[CandidateLevel]:
    """Those that were tried. A local build is never timed beside a release, so builds count from the release before."""
    tried = [c for c in candidates if c in lab.untestable or any(s.candidate == c.label for s in lab.samples)]
    ratios = _ratios(lab, tried) if lab.job.metric.read else {}
    return [
        CandidateLevel(
            candidate.label,
            candidate.kind,
            candidate.commit.subject if candidate.commit else "",
            ratios[index][0] if index in ratios else None,
            ratios[index][1] if index in ratios else None,
            str(lab.untestable[candidate]) if candidate in lab.untestable else None,
        )
        for index, candidate in enumerate(tried)
    ]


def _ratios(lab: Lab, tried: list[Candidate]) -> dict[int, tuple[float, tuple[float, float]]]:
    place = {candidate.label: index for index, candidate in enumerate(tried) if candidate not in lab.untestable}
    blocks, together = [], np.zeros((len(tried), len(tried)), bool)
    for block in _by_block(lab.samples):
        whole = {
            place[name]: taken for name, taken in block.items() if name in place and len(taken) == ROUNDS_PER_BLOCK
        }
        if len(whole) > 1:
            values = np.log([[sample.value or 1 for sample in taken] for taken in whole.values()]).T
            blocks.append(Block(Purpose.SEARCH, tuple(whole), values))
            together[np.ix_(list(whole), list(whole))] = True
    groups = connected_components(together)[1]
    ratios: dict[int, tuple[float, tuple[float, float]]] = {}
    for group in dict.fromkeys(groups[together.any(axis=1)]):
        members = np.flatnonzero(groups == group).tolist()
        levels = fit_levels([block for block in blocks if block.positions[0] in members], members)
        start = next((math.log(ratios[index][0]) for index in sorted(ratios, reverse=True) if index < members[0]), 0.0)
        for member in members:
            change, error = levels.difference(members[0], member)
            low, middle, high = (math.exp(start + change + sign * 1.96 * error) for sign in (-1, 0, 1))
            ratios[member] = (middle, (low, high))
    return ratios
