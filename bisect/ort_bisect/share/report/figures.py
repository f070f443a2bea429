"""Each side's figures, end to end and by stage."""

from collections.abc import Mapping, Sequence
from statistics import median

from ort_bisect.measure.metric import PRINTED, FigureMetric
from ort_bisect.measure.metrics import NAMES, load_metric, p99
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.share.report.table import Table, ratio_text
from ort_bisect.verdict.wording import rounded
from ort_common.percentiles import percentiles
from ort_common.timed_calls import Span
from ort_profiles.findings.side import Side
from ort_profiles.percentiles import Wanted, of_timed_calls
from ort_profiles.records import ComparedFigures, Result, Run, Sample
from ort_profiles.units import duration, in_unit

_PERCENTILES = ("p50", "p90", "p99")
_STAGE_FIGURES = (*_PERCENTILES, "alone")
_METRICS = [metric for metric in map(load_metric, NAMES) if isinstance(metric, FigureMetric)]
_FIGURES = {each.name: each for each in (PRINTED, *(figure for metric in _METRICS for figure in metric.figures))}
_LATENCY = "End to end", p99.METRIC.figures[0].name


class FiguresBySide:
    def __init__(self, samples: Sequence[Sequence[Sample]], sides: Sequence[Side]) -> None:
        measured = list(map(_sample_times, samples))
        self.is_timed = any(measured)
        self.by_side = measured if self.is_timed else list(map(_profile_times, sides))
        """By stage and figure. From samples where there are any, since profiling slows a process."""
        self.keys = list({key: None for side in self.by_side for key in side})

    @property
    def source(self) -> str:
        if self.is_timed:
            return "From the timed processes, with profiling off."
        return "From the profiles, so with the profiler's own cost."

    def table(
        self, names: Sequence[str], printed: Sequence[ComparedFigures], nouns: Mapping[str, str], *, is_comparable: bool
    ) -> Table:
        """What the terminal's tables lack. Beside those it has no ratios, which another estimator would give."""
        renamed = {name: nouns[each.key] for name, each in _FIGURES.items() if each.key in nouns}
        shown = {row.name for comparison in printed[:1] for row in comparison.rows}
        has_ratios, rows = len(self.by_side) == 2 and is_comparable and not shown, []
        for stage, figure in (key for key in self.keys if not {_printed_as(*key), renamed.get(key[1])} & shown):
            values = [side.get((stage, figure)) for side in self.by_side]
            if not any(values):
                continue
            unit = _FIGURES[figure].unit if figure in _FIGURES else "ns"
            ratio = [ratio_text(values[0], values[1])] if has_ratios else []
            cells = ["" if value is None else in_unit(value, unit) for value in values]
            rows.append([stage, renamed.get(figure, figure), *cells, *ratio])
        columns = ["Stage", "Figure", *names]
        return Table([*columns, "Ratio"] if has_ratios else columns, rows, text_columns=2)


def by_release(trend: Run, result: Result) -> Table:
    """Each release's rank and typical value, and the percentiles of its timed items."""
    rows = []
    for each in result.candidates:
        own = [sample for sample in trend.samples if sample.candidate == each.name and each.value is not None]
        items = of_timed_calls(own, Wanted(name=Span.TIME_PER_ITEM))
        spread = [getattr(items[0], name) if items else None for name in _PERCENTILES]
        marks = ", ".join(["best", *each.marks] if each.name == result.best else each.marks)
        typical = "" if each.value is None or not each.ratio else in_unit(each.value, trend.setup.unit)
        figures = [typical, rounded(each.ratio) if each.ratio else "", *(duration(at) if at else "" for at in spread)]
        rows.append([each.name, marks, str(each.rank or ""), *figures])
    columns = ["Release", "Note", "Rank", "Typical", "Ratio", *(f"{name} of timed items" for name in _PERCENTILES)]
    return Table(columns, rows, text_columns=2).without_empty_columns()


def _printed_as(stage: str, figure: str) -> str | None:
    rows = {"p50": f"{stage}, in the pipeline", "alone": f"{stage}, alone"}
    return _FIGURES[figure].row or figure if figure in _FIGURES else rows.get(figure)


def _sample_times(samples: Sequence[Sample]) -> dict[tuple[str, str], float]:
    values: dict[tuple[str, str], list[float]] = {}
    for sample in samples:
        for each in (each for each in _FIGURES.values() if each.key in sample.figures):
            values.setdefault(("End to end", each.name), []).append(sample.figures[each.key])
        for stage, times in sample.stages.items():
            for figure in _STAGE_FIGURES:
                if (value := getattr(times, figure)) is not None:
                    values.setdefault((stage, figure), []).append(value)
    rows = of_timed_calls(samples, Wanted())
    if rows:
        # Only the processes with many items have a p99 of their own, and those are the quicker ones.
        values.pop(_LATENCY, None)
    if tails := [row.p99 for row in rows if row.name == Span.LATENCY and row.p99]:
        values[_LATENCY] = tails
    pooled = {
        (row.stage, figure): value
        for row in rows
        for figure in _PERCENTILES
        if row.stage is not None and (value := getattr(row, figure)) is not None
    }
    # Runs from before timed calls were stored have only each process's percentiles.
    medians = {key: median(each) for key, each in values.items()} | pooled
    stages = list(dict.fromkeys(stage for stage, _ in medians))
    return dict(sorted(medians.items(), key=lambda each: stages.index(each[0][0])))


def _profile_times(side: Side) -> dict[tuple[str, str], float]:
    times = {("End to end", TIME.name): side.time_per_item} if side.time_per_item else {}
    for stage in (stage for stage in side.profile.stages if stage in side.spans):
        times |= {(stage, name): value for name, value in percentiles(side.spans[stage]["dur"]).items()}
    return times
