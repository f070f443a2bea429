"""The metric across candidates, the stages' times, and operators or kernels by change."""

from collections.abc import Iterator, Sequence
from statistics import mean

import numpy as np

from ort_bisect.measure.metrics import NAMES, load_metric
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.share.report.content import Content, TimePerItem, short_name
from ort_bisect.share.report.drawing import BAD, GOOD, MUTED, Chart, axis, chart, named_ticks, plain, series
from ort_bisect.verdict.wording import rounded
from ort_profiles.records import CandidateLevel, Result, Run
from ort_profiles.units import duration, in_unit

MOST_BARS = 10
_BAND = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1}
_SHADE = {"layer": "below", "fillcolor": "rgba(213, 94, 0, 0.12)", "line": {"width": 0}}
_BARS = {"type": "bar", "hoverinfo": "text+name"}


def metric_chart(run: Run) -> Chart | None:
    candidates = run.result.candidates if run.result else []
    if run.setup.metric in NAMES and load_metric(run.setup.metric).yes_or_no:
        levels, title = [_share_bad(run, each.name) for each in candidates], "share of processes that were bad"
    else:
        levels = [each.ratio for each in candidates]
        title = f"{run.setup.metric}, relative to {short_name(candidates[0].name)}" if candidates else ""
    measured = [(at, candidates[at], level) for at, level in enumerate(levels) if level is not None]
    if not (run.result and measured):
        return _samples_chart(run)
    places, points, heights = zip(*measured, strict=True)
    lows, highs = np.transpose([each.interval or (level, level) for _, each, level in measured])
    errors = {"array": (highs - heights).tolist(), "arrayminus": (heights - lows).tolist()}
    hover = [f"{_described(each)}<br>{level:.3g}" for each, level in zip(points, heights, strict=True)]
    line = {"mode": "lines+markers", "marker": {"size": 8}, "line": {"width": 1, "dash": "dot"}}
    skipped = {at: each for at, each in enumerate(candidates) if each.untestable and levels[at] is None}
    reasons = [f"{_described(each)}<br>{plain(each.untestable or '')}" for each in skipped.values()]
    crosses = {"mode": "markers", "marker": {"symbol": "x", "size": 10}}
    traces = [
        series("measured, with interval", GOOD, hover, x=places, y=heights, error_y=errors, **line),
        series("skipped", MUTED, reasons, x=list(skipped), y=heights[:1] * len(skipped), **crosses),
    ]
    ticks = named_ticks([plain(short_name(each.name), 30) for each in candidates])
    xaxis = axis(range=[-0.5, len(candidates) - 0.5], **ticks)
    return chart(traces, 320, xaxis=xaxis, yaxis=axis(plain(title, 45)), shapes=list(_steps(run.result)))


def times_chart(content: Content) -> Chart | None:
    """Each side's time per item beside its stages' medians, whiskers reaching their p99."""
    keys = [key for key in content.time_keys if key[1] in (TIME.name, "p50", "alone")]
    if not keys:
        return None
    traces = []
    for name, colour, times in zip(content.names, (GOOD, BAD), content.side_times, strict=False):
        medians = {key: times.get(key, 0) for key in keys}
        tails = [
            (times.get((stage, "p99"), 0) - median) / 1e6 if what == "p50" else None
            for (stage, what), median in medians.items()
        ]
        whiskers = {"array": tails, "arrayminus": [], "thickness": 1, "width": 0}
        hover, heights = list(map(duration, medians.values())), [median / 1e6 for median in medians.values()]
        traces.append(series(plain(name, 40), colour, hover, y=heights, error_y=whiskers, **_BARS))
    names = [plain(stage, 25) + (" alone" if what == "alone" else "") for stage, what in keys]
    return chart(traces, 280, xaxis=axis(**named_ticks(names)), yaxis=axis("ms an item"))


def changes_chart(changes: Sequence[TimePerItem], names: Sequence[str]) -> Chart | None:
    changes = sorted(changes, key=lambda change: -abs(change.bad - change.good))[:MOST_BARS]
    if not changes:
        return None
    sides = [(GOOD, [change.good for change in changes]), (BAD, [change.bad for change in changes])][-len(names) :]
    traces = []
    for name, (colour, times) in zip(names, sides, strict=True):
        hover = [f"{plain(each.name)}<br>{duration(time)}" for each, time in zip(changes, times, strict=True)]
        traces.append(series(plain(name, 40), colour, hover, x=[t / 1e6 for t in times], orientation="h", **_BARS))
    yaxis = axis(autorange="reversed", **named_ticks([plain(change.name, 40) for change in changes]))
    return chart(traces, 100 + 30 * len(changes), xaxis=axis("ms an item"), yaxis=yaxis)


def _samples_chart(run: Run) -> Chart | None:
    """For a run that never got as far as comparing its samples."""
    samples = [(sample.candidate, sample.value) for sample in run.samples if sample.value is not None]
    if not samples:
        return None
    names, values = list(dict.fromkeys(name for name, _ in samples)), [value for _, value in samples]
    places, hover = [names.index(name) for name, _ in samples], [in_unit(value, run.setup.unit) for value in values]
    dots = series("", GOOD, hover, x=places, y=values, mode="markers", marker={"opacity": 0.6}, showlegend=False)
    xaxis = axis("each process, by candidate", **named_ticks([plain(short_name(name), 30) for name in names]))
    return chart([dots], 320, xaxis=xaxis, yaxis=axis(plain(f"{run.setup.metric} {run.setup.unit}")))


def _steps(result: Result) -> Iterator[dict[str, object]]:
    places = {candidate.name: at for at, candidate in enumerate(result.candidates)}
    for step in result.steps:
        if len({step.last_good, step.first_bad} & places.keys()) == 2:
            label = {"text": "step" if step.ratio is None else f"{rounded(step.ratio)}x", "textposition": "top center"}
            yield {"x0": places[step.last_good], "x1": places[step.first_bad], "label": label, **_BAND, **_SHADE}


def _share_bad(run: Run, candidate: str) -> float | None:
    values = [sample.value for sample in run.samples if sample.candidate == candidate and sample.value is not None]
    return mean(values) if values else None


def _described(candidate: CandidateLevel) -> str:
    return plain(f"{short_name(candidate.name)} {candidate.subject}".strip(), 120)
