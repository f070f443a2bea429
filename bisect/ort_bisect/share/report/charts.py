"""The metric across candidates, the stages' times, and operators or kernels by change."""

from collections.abc import Sequence
from statistics import mean

import numpy as np

from ort_bisect.measure.metric import PRINTED, OutcomeMetric
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.share.report.content import Content, short_name
from ort_bisect.share.report.drawing import EARLIER, MUTED, TONES, Chart, axis, chart, named_ticks, plain, series
from ort_bisect.share.report.shares import TimePerItem
from ort_bisect.verdict.wording import rounded
from ort_profiles.records import CandidateLevel, Result, Run
from ort_profiles.units import duration, in_unit, signed_duration

MOST_BARS = 10
LEAST_BAR = 0.01
"""As a share of the longest."""
_SCALES = {"ns": (1e6, "ms"), "bytes": (1e6, "MB")}
_OVER_BAND = {"yref": "paper", "y": 1, "yanchor": "bottom", "showarrow": False}
_BAND = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1}
_SHADE = {"layer": "below", "opacity": 0.15, "line": {"width": 0}}
_BARS = {"type": "bar", "hoverinfo": "text+name"}


def metric_chart(content: Content, run: Run) -> Chart | None:
    candidates = run.result.candidates if run.result else []
    if isinstance(content.metric, OutcomeMetric):
        levels, title = [_share_bad(run, each.name) for each in candidates], "share of processes that were bad"
        if len(levels) == 2 and set(levels) <= {0, 1}:
            return None  # The verdict says as much.
    else:
        levels = [each.ratio for each in candidates]
        # Ratios are to the first candidate that ran.
        base = next((each.name for each in candidates if each.ratio is not None), "")
        title = f"{_noun(content, run)}, relative to {short_name(base)}"
    measured = [(at, candidates[at], level) for at, level in enumerate(levels) if level is not None]
    if not run.result or not measured or (len(candidates) <= 2 and run.setup.unit):
        return _samples_chart(content, run)
    places, points, heights = zip(*measured, strict=True)
    lows, highs = np.transpose([each.interval or (level, level) for _, each, level in measured])
    errors = {"array": (highs - heights).tolist(), "arrayminus": (heights - lows).tolist()}
    hover = [f"{_described(each)}<br>{level:.3g}" for each, level in zip(points, heights, strict=True)]
    line = {"mode": "lines+markers", "marker": {"size": 8}, "line": {"width": 1, "dash": "dot"}}
    skipped = {at: each for at, each in enumerate(candidates) if each.untestable and levels[at] is None}
    reasons = [f"{_described(each)}<br>{plain(each.untestable or '')}" for each in skipped.values()]
    crosses = {"mode": "markers", "marker": {"symbol": "x", "size": 10}, "cliponaxis": False}
    traces = [
        series("measured, with interval", EARLIER, hover, x=places, y=heights, error_y=errors, **line),
        series("skipped", MUTED, reasons, x=list(skipped), y=[0] * len(skipped), **crosses),
    ]
    ticks = named_ticks([plain(short_name(each.name), 30) for each in candidates])
    xaxis = axis(range=[-0.5, len(candidates) - 0.5], tickangle=-45 if len(candidates) > 12 else "auto", **ticks)
    bands, labels = _steps(content, run.result)
    yaxis = axis(plain(title, 45), rangemode="tozero")
    return chart(traces, 320, xaxis=xaxis, yaxis=yaxis, shapes=bands, annotations=labels)


def times_chart(content: Content) -> Chart | None:
    """Each side's time per item beside its stages' medians, whiskers reaching their p99. One stage needs no chart."""
    # A program's whole run time would dwarf its calls.
    charted = ("p50",) if content.is_of_a_program else (TIME.name, "p50", "alone")
    keys = [key for key in content.figures.keys if key[1] in charted]
    if not (content.is_about_speed and sum(what == "p50" for _, what in keys) > 1):
        return None
    traces = []
    for name, colour, times in zip(
        content.names, (EARLIER, TONES[content.tone]), content.figures.by_side, strict=False
    ):
        medians = {key: times.get(key, 0) for key in keys}
        tails = [
            (times.get((stage, "p99"), median) - median) / 1e6 if what == "p50" else None
            for (stage, what), median in medians.items()
        ]
        whiskers = {"array": tails, "arrayminus": [], "thickness": 1, "width": 0}
        hover, heights = list(map(duration, medians.values())), [median / 1e6 for median in medians.values()]
        traces.append(series(plain(name, 40), colour, hover, y=heights, error_y=whiskers, **_BARS))
    names = [plain(stage, 25) + (" alone" if what == "alone" else "") for stage, what in keys]
    yaxis = axis("ms a call" if content.is_of_a_program else "ms an item")
    return chart(traces, 280, xaxis=axis(**named_ticks(names)), yaxis=yaxis)


def changes_chart(changes: Sequence[TimePerItem], names: Sequence[str], an_item: str) -> Chart:
    """What each adds to an item's time, or takes off it."""
    changes = [each for each in changes[:MOST_BARS] if abs(each.added) >= LEAST_BAR * abs(changes[0].added)]
    is_pair, has_stages = len(names) > 1, len({each.stage for each in changes}) > 1
    colours = [TONES["worse" if each.added > 0 else "better"] if is_pair else EARLIER for each in changes]
    hover = [f"{plain(each.name)}<br>{duration(each.good)} to {duration(each.bad)}" for each in changes]
    texts = [(signed_duration if is_pair else duration)(each.added) for each in changes]
    style = {"marker": {"color": colours}, "orientation": "h", "showlegend": False, "type": "bar", "cliponaxis": False}
    bars = series("", "", hover if is_pair else texts, x=[each.added / 1e6 for each in changes], text=texts, **style)
    labels = [plain(f"{each.name} in {each.stage}" if has_stages else each.name, 40) for each in changes]
    xaxis = axis(
        plain(f"ms {an_item}, from {names[0]} to {names[1]}, with profiling on" if is_pair else f"ms {an_item}", 90)
    )
    yaxis = axis(autorange="reversed", **named_ticks(labels))
    return chart([bars], 80 + 30 * len(changes), xaxis=xaxis, yaxis=yaxis, margin={"l": 10, "r": 10, "t": 25, "b": 45})


def _samples_chart(content: Content, run: Run) -> Chart | None:
    """One dot a process."""
    names = list(dict.fromkeys([run.setup.good, *(sample.candidate for sample in run.samples)]))
    names = [each.name for each in run.result.candidates] if run.result and run.result.candidates else names
    values = {name: [s.value for s in run.samples if s.candidate == name and s.value is not None] for name in names}
    if not any(values.values()):
        return None
    scale, unit = _SCALES.get(run.setup.unit, (1, run.setup.unit))
    traces = []
    for place, own in enumerate(values.values()):
        colour, hover = TONES[content.tone] if place else EARLIER, [in_unit(value, run.setup.unit) for value in own]
        across = (place + np.linspace(-0.12, 0.12, len(own) + 2)[1:-1]).tolist()
        style = {"mode": "markers", "marker": {"opacity": 0.7, "size": 8}, "showlegend": False}
        traces.append(series("", colour, hover, x=across, y=[value / scale for value in own], **style))
    ticks = named_ticks([plain(short_name(name), 40) for name in names])
    xaxis = axis("one dot a process", range=[-0.5, len(names) - 0.5], **ticks)
    title = ", ".join(filter(None, [_noun(content, run), unit]))
    return chart(traces, 300, xaxis=xaxis, yaxis=axis(plain(title, 45), rangemode="tozero"))


def _noun(content: Content, run: Run) -> str:
    if not content.metric:
        return run.setup.metric
    return content.metric.noun if run.setup.unit or isinstance(content.metric, OutcomeMetric) else PRINTED.name


def _steps(content: Content, result: Result) -> tuple[list[dict[str, object]], list[dict[str, object]]]:
    """A band over each step, and its label."""
    places, bands, labels = {candidate.name: at for at, candidate in enumerate(result.candidates)}, [], []
    for step in (step for step in result.steps if len({step.last_good, step.first_bad} & places.keys()) == 2):
        start, end = places[step.last_good], places[step.first_bad]
        tone = content.tone if step.ratio is None else "better" if content.is_gain(step.ratio) else "worse"
        bands.append({"x0": start, "x1": end, "fillcolor": TONES[tone], **_BAND, **_SHADE})
        text = "step" if step.ratio is None else f"{rounded(step.ratio)}x"
        labels.append({"x": (start + end) / 2, "text": text, **_OVER_BAND})
    return bands, labels


def _share_bad(run: Run, candidate: str) -> float | None:
    values = [sample.value for sample in run.samples if sample.candidate == candidate and sample.value is not None]
    return mean(values) if values else None


def _described(candidate: CandidateLevel) -> str:
    return plain(f"{short_name(candidate.name)} {candidate.subject}".strip(), 120)
