"""The figures of two trials side by side."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ort_bisect.measure.change import Change
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.trial import TrialLog
from ort_bisect.search import Purpose, evidence
from ort_bisect.search.model import Floats
from ort_bisect.verdict.wording import rounded
from ort_profiles.records import Comparison, Row, Sample
from ort_profiles.units import duration, in_unit

RowKey = tuple[str, str, bool]
"""A row's name, its unit, and whether it is of a stage alone."""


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


def side_by_side(change: Change, log: TrialLog) -> Comparison:
    """The first row is the change's own estimate, and in every row the later figure is the earlier times the ratio."""
    pairs, metric = paired(log.samples, change.good.label, change.bad.label), change.goal.metric
    pairs = [pair for pair in pairs if pair[0].purpose == Purpose.CONFIRM] or pairs
    differences: dict[RowKey, list[float]] = defaultdict(list)
    for pair in pairs:
        before, after = (_figures(metric, sample) for sample in pair)
        for key in (key for key in before if key in after):
            differences[key].append(math.log(after[key] / before[key]))
    rows: list[Row] = []
    for key, each in differences.items():
        ratio, interval = _estimate(np.array(each)) if rows or not change.ratio else (change.ratio, change.interval)
        good = log.typical(change.good, partial(_figure, metric, key))
        rows.append(Row(key[0], key[1], good, good * ratio, ratio, interval, key[2]))
    return Comparison(str(change.good), str(change.bad), rows)


def as_text(comparison: Comparison) -> list[list[str]]:
    """The headings, then the rows. The terminal and reports both show these."""
    lines = [["", comparison.good, comparison.bad, "ratio", "95% interval"]]
    for row in comparison.rows:
        interval = " to ".join(map(rounded, row.interval)) if row.interval else ""
        lines.append([row.name, in_unit(row.good, row.unit), in_unit(row.bad, row.unit), rounded(row.ratio), interval])
    return lines


def about_stages_alone(rows: Sequence[Row]) -> str:
    """Said only when the stages alone, at the top of their intervals, come to less than half of the slowdown."""
    rises = [max(0, row.good * (row.interval[1] - 1)) for row in rows if row.alone and row.interval]
    if not rises or sum(rises) >= (slowdown := rows[0].bad - rows[0].good) / 2:
        return ""
    return (
        f"Run alone, the stages account for at most {duration(sum(rises))} of the {duration(slowdown)} that an item "
        "slowed: the rest is lost when they run together."
    )


def _figures(metric: Metric, sample: Sample) -> dict[RowKey, float]:
    own = {(each.row or each.name, each.unit, False): sample.figures.get(each.key) for each in metric.figures}
    is_sum = sum(each.key in sample.figures for each in metric.figures[: metric.summed]) > 1
    found = {("in all", metric.figures[0].unit, False): metric.total(sample.figures), **own} if is_sum else own
    if metric.is_speed and len(sample.stages) > 1:
        found |= {(f"{name}, in the pipeline", "ns", False): times.p50 for name, times in sample.stages.items()}
        found |= {(f"{name}, alone", "ns", True): times.alone for name, times in sample.stages.items()}
    return {key: value for key, value in found.items() if value}


def _figure(metric: Metric, key: RowKey, sample: Sample) -> float | None:
    return _figures(metric, sample).get(key)


def _estimate(differences: Floats) -> tuple[float, tuple[float, float] | None]:
    interval = evidence.interval(differences)
    return math.exp(evidence.centre(differences)), interval and (math.exp(interval[0]), math.exp(interval[1]))
