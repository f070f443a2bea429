"""The figures of two trials side by side."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ort_bisect.change import Change
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import Figure, FigureMetric
from ort_bisect.search import Purpose, evidence
from ort_bisect.search.model import Floats
from ort_bisect.verdict.wording import rounded
from ort_common.sentences import NOTHING, Sentence, public, say
from ort_profiles.records import ComparedFigures, Row, Sample, StageTimes
from ort_profiles.units import duration, in_unit

RowKey = tuple[str, str, bool]
"""A row's name, its unit, and whether it is of a stage alone."""
PARTS_OF_A_PROGRAM = (
    Figure("in_calls", "in sessions' calls", "ns"),
    Figure("load", "making sessions", "ns"),
    Figure("outside", "outside ONNX Runtime", "ns"),
)
MOST_STAGES_OF_A_PROGRAM = 12
LOPSIDED = 5
CALLS = "calls"


def side_by_side(change: Change, log: TrialLog) -> ComparedFigures:
    """A change's table. Its first row is the change's own estimate, and each later figure is earlier times ratio."""
    pairs, metric = log.rounds(change.good, change.bad), change.goal.figure
    if not metric:
        return ComparedFigures(str(change.good), str(change.bad), [])
    pairs = [pair for pair in pairs if pair[0].purpose == Purpose.CONFIRM] or pairs
    figures = partial(_figures, metric, change.good.workload.figure_nouns, _busiest_stages(pairs))
    values: dict[RowKey, list[tuple[float, float]]] = defaultdict(list)
    for before, after in (map(figures, pair) for pair in pairs):
        for key in (key for key in before if key in after):
            values[key].append((before[key], after[key]))
    earlier = [figures(sample) for sample in log.samples_of(change.good)]
    rows: list[Row] = []
    for key, each in values.items():
        if rows and not np.any(each):
            continue
        needs_offset = key[1] == metric.unit or not np.all(each)
        logs = np.log(np.array(each) + (metric.offset if needs_offset else 0))
        ratio, interval = _estimate(*logs.T) if rows or not change.ratio else (change.ratio, change.interval)
        good, bad = np.median(each, axis=0).tolist()
        if np.all(each) and not metric.by_levels(ratio):
            good = math.exp(evidence.centre(np.log([own[key] for own in earlier if own.get(key)])))
            bad = good * ratio
        rows.append(Row(key[0], key[1], good, bad, ratio, interval, key[2]))
    return ComparedFigures(str(change.good), str(change.bad), rows)


def as_text(comparison: ComparedFigures) -> list[list[str]]:
    """The headings, then the rows. The terminal and reports both show these."""
    lines = [["", comparison.good, comparison.bad, "ratio", "95% interval"]]
    for row in comparison.rows:
        interval = " to ".join(map(rounded, row.interval)) if row.interval else ""
        levels = [f"{each:,.0f}" if row.unit == CALLS else in_unit(each, row.unit) for each in (row.good, row.bad)]
        lines.append([row.name, *levels, *([rounded(row.ratio), interval] if row.good and row.bad else ["", ""])])
    return lines


def about_stages_alone(rows: Sequence[Row]) -> Sentence:
    """A note, if the stages run alone explain less than half of the slowdown even at the top of their intervals."""
    rises = [max(0, row.good * (row.interval[1] - 1)) for row in rows if row.alone and row.interval]
    if not rises or sum(rises) >= (slowdown := rows[0].bad - rows[0].good) / 2:
        return NOTHING
    return say(
        "Run alone, the stages account for at most {alone} of the {whole} that an item slowed: "
        "the rest is lost when they run together.",
        alone=public(duration(sum(rises))),
        whole=public(duration(slowdown)),
    )


def _busiest_stages(pairs: Sequence[tuple[Sample, Sample]]) -> set[str]:
    """The stages that take most time. A program may have too many for a table."""
    times = Counter[str]()
    for name, stage in (each for pair in pairs for sample in pair for each in sample.stages.items()):
        times[name] += round((stage.total or 0) + (stage.load or 0))
    return {name for name, _ in times.most_common(MOST_STAGES_OF_A_PROGRAM)}


def _figures(metric: FigureMetric, nouns: Mapping[str, str], busiest: set[str], sample: Sample) -> dict[RowKey, float]:
    figures = [*metric.figures, *(PARTS_OF_A_PROGRAM if metric.is_speed and "outside" in sample.figures else ())]
    own = {(nouns.get(f.key, f.row or f.name), f.unit, False): sample.figures.get(f.key) for f in figures}
    is_sum = sum(key in sample.figures for key in metric.summed_keys) > 1
    found = {("in all", metric.unit, False): metric.total(sample.figures), **own} if is_sum else own
    stages = {name: times for name, times in sample.stages.items() if times.calls is None}
    # Where a few large items take most of the time, the stages' medians say nothing of it.
    is_lopsided = sample.figures.get("time", 0) > LOPSIDED * sum(times.p50 or 0 for times in stages.values())
    if metric.is_speed and len(stages) > 1 and is_lopsided:
        found |= {(f"{name}, slowest 10% of items", "ns", False): times.p90 for name, times in stages.items()}
        found |= {(f"{name}, slowest 1% of items", "ns", False): times.p99 for name, times in stages.items()}
    elif metric.is_speed and len(stages) > 1:
        found |= {(f"{name}, in the pipeline", "ns", False): times.p50 for name, times in stages.items()}
        found |= {(f"{name}, alone", "ns", True): times.alone for name, times in stages.items()}
    for name, times in sample.stages.items():
        if times.calls is not None and name in busiest:
            found |= _of_a_programs_stage(metric, name, times)
    return {key: max(0, value) for key, value in found.items() if value is not None}


def _of_a_programs_stage(metric: FigureMetric, name: str, times: StageTimes) -> dict[RowKey, float | None]:
    key = metric.key
    own = {(f"{name}, {key}", "ns", False): getattr(times, key, None)}
    if not metric.is_speed:
        return own
    return own | {(f"{name}, time", "ns", False): times.total, (f"{name}, calls", CALLS, False): times.calls}


def _estimate(before: Floats, after: Floats) -> tuple[float, tuple[float, float] | None]:
    interval = evidence.interval_between(before, after)
    return math.exp(evidence.centre(after - before)), interval and (math.exp(interval[0]), math.exp(interval[1]))
