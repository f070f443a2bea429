"""The figures of two trials side by side."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ort_bisect.measure.change import Change
from ort_bisect.measure.metric import Metric
from ort_bisect.search import Purpose, evidence
from ort_profiles.records import Comparison, Row, Sample
from ort_profiles.units import duration, in_unit


def by_block(samples: Sequence[Sample]) -> list[dict[str, list[Sample]]]:
    """The samples that have a value, by block and label."""
    blocks: dict[int, dict[str, list[Sample]]] = defaultdict(dict)
    for sample in samples:
        if sample.value is not None:
            blocks[sample.block].setdefault(sample.candidate, []).append(sample)
    return list(blocks.values())


def paired(samples: Sequence[Sample], good: str, bad: str) -> list[tuple[Sample, Sample]]:
    """Only samples of one round may be compared."""
    return [pair for block in by_block(samples) for pair in zip(block.get(good, []), block.get(bad, []), strict=False)]


def side_by_side(change: Change, samples: Sequence[Sample]) -> Comparison:
    pairs = paired(samples, change.good.label, change.bad.label)
    pairs = [pair for pair in pairs if pair[0].purpose == Purpose.CONFIRM] or pairs
    values: dict[tuple[str, str, bool], list[tuple[float, float]]] = defaultdict(list)
    for pair in pairs:
        before, after = (_figures(change.goal.metric, sample) for sample in pair)
        for key in (key for key in before if key in after):
            values[key].append((before[key], after[key]))
    return Comparison(str(change.good), str(change.bad), [_row(*key, each) for key, each in values.items()])


def as_text(comparison: Comparison) -> list[list[str]]:
    """The headings, then the rows. The terminal and reports both show these."""
    lines = [["", comparison.good, comparison.bad, "ratio", "95% interval"]]
    for row in comparison.rows:
        interval = f"{row.interval[0]:.2f} to {row.interval[1]:.2f}" if row.interval else ""
        lines.append([row.name, in_unit(row.good, row.unit), in_unit(row.bad, row.unit), f"{row.ratio:.2f}", interval])
    return lines


def about_stages_alone(rows: Sequence[Row]) -> str:
    """Said only when the stages alone, at the top of their intervals, come to less than half of the slowdown."""
    rises = [max(0, row.good * (row.interval[1] - 1)) for row in rows if row.alone and row.interval]
    if not rises or sum(rises) >= (rows[0].bad - rows[0].good) / 2:
        return ""
    return f"No stage is slower when run alone, to within {duration(max(rises))}: time is lost when they run together."


def _figures(metric: Metric, sample: Sample) -> dict[tuple[str, str, bool], float]:
    """By a row's name, its unit, and whether it is of a stage alone."""
    found = {(each.row or each.name, each.unit, False): sample.figures.get(each.key) for each in metric.figures}
    if metric.is_speed and len(sample.stages) > 1:
        found |= {(f"{name}, in the pipeline", "ns", False): times.p50 for name, times in sample.stages.items()}
        found |= {(f"{name}, alone", "ns", True): times.alone for name, times in sample.stages.items()}
    return {key: value for key, value in found.items() if value}


def _row(name: str, unit: str, alone: bool, pairs: list[tuple[float, float]]) -> Row:
    differences = np.diff(np.log(pairs)).ravel()
    interval = evidence.interval(differences)
    bounds = (math.exp(interval[0]), math.exp(interval[1])) if interval else None
    before, after = np.median(pairs, axis=0).tolist()
    return Row(name, unit, before, after, math.exp(evidence.centre(differences)), bounds, alone)
