"""The metric across candidates, the stages' times, and operators or kernels by change."""

from collections.abc import Sequence
from statistics import mean

from ort_bisect.measure.metrics import NAMES, load_metric
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.share.report.content import Content, TimePerItem, short_name
from ort_bisect.share.report.drawing import BAD, GOOD, MUTED, Chart, axis, chart, named_ticks, plain
from ort_profiles.records import CandidateLevel, Run
from ort_profiles.units import duration, in_unit

MOST_BARS = 10


def metric_chart(run: Run) -> Chart | None:
    candidates = run.result.candidates if run.result else []
    if run.setup.metric in NAMES and load_metric(run.setup.metric).yes_or_no:
        levels, title = [_share_bad(run, each.name) for each in candidates], "share of processes that were bad"
    else:
        levels = [each.ratio for each in candidates]
        title = f"{run.setup.metric}, relative to {short_name(candidates[0].name)}" if candidates else ""
    measured = [(at, candidates[at], level) for at, level in enumerate(levels) if level is not None]
    if not measured:
        return _samples_chart(run)
    intervals = [each.interval or (level, level) for _, each, level in measured]
    skipped = [(at, each) for at, each in enumerate(candidates) if each.untestable and levels[at] is None]
    traces = [
        {
            "name": "measured, with interval",
            "mode": "lines+markers",
            "x": [at for at, _, _ in measured],
            "y": [level for _, _, level in measured],
            "error_y": {
                "array": [high - level for (_, high), (*_, level) in zip(intervals, measured, strict=True)],
                "arrayminus": [level - low for (low, _), (*_, level) in zip(intervals, measured, strict=True)],
            },
            "marker": {"color": GOOD, "size": 8},
            "line": {"width": 1, "dash": "dot"},
            "hovertext": [f"{_described(each)}<br>{level:.3g}" for _, each, level in measured],
            "hoverinfo": "text",
        },
        {
            "name": "skipped",
            "mode": "markers",
            "x": [at for at, _ in skipped],
            "y": [measured[0][2]] * len(skipped),
            "marker": {"color": MUTED, "symbol": "x", "size": 10},
            "hovertext": [f"{_described(each)}<br>{plain(each.untestable or '')}" for _, each in skipped],
            "hoverinfo": "text",
        },
    ]
    ticks = named_ticks([plain(short_name(each.name), 30) for each in candidates])
    xaxis = axis(range=[-0.5, len(candidates) - 0.5], **ticks)
    return chart(traces, 320, xaxis=xaxis, yaxis=axis(plain(title, 45)), shapes=_steps(run), showlegend=True)


def times_chart(content: Content) -> Chart | None:
    """Each side's time per item beside its stages' medians, whiskers reaching their p99."""
    keys = [key for key in content.time_keys if key[1] in (TIME.name, "p50", "alone")]
    if not keys:
        return None
    traces = []
    for name, colour, times in zip(content.names, (GOOD, BAD), content.side_times, strict=False):
        tails = [
            times.get((stage, "p99"), 0) - times.get((stage, what), 0) if what == "p50" else None
            for stage, what in keys
        ]
        traces.append(
            {
                "type": "bar",
                "name": plain(name, 40),
                "y": [times.get(key, 0) / 1e6 for key in keys],
                "error_y": {
                    "array": [tail and tail / 1e6 for tail in tails],
                    "arrayminus": [],
                    "thickness": 1,
                    "width": 0,
                },
                "marker": {"color": colour},
                "hovertext": [duration(times.get(key, 0)) for key in keys],
                "hoverinfo": "text+name",
            }
        )
    names = [plain(stage, 25) + (" alone" if what == "alone" else "") for stage, what in keys]
    return chart(traces, 280, xaxis=axis(**named_ticks(names)), yaxis=axis("ms an item"), showlegend=True)


def changes_chart(changes: Sequence[TimePerItem], names: Sequence[str]) -> Chart | None:
    changes = sorted(changes, key=lambda change: -abs(change.bad - change.good))[:MOST_BARS]
    if not changes:
        return None
    sides = [(GOOD, [change.good for change in changes]), (BAD, [change.bad for change in changes])][-len(names) :]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": plain(name, 40),
            "x": [time / 1e6 for time in times],
            "marker": {"color": colour},
            "hovertext": [f"{plain(each.name)}<br>{duration(time)}" for each, time in zip(changes, times, strict=True)],
            "hoverinfo": "text+name",
        }
        for name, (colour, times) in zip(names, sides, strict=True)
    ]
    yaxis = axis(autorange="reversed", **named_ticks([plain(change.name, 40) for change in changes]))
    return chart(traces, 100 + 30 * len(changes), xaxis=axis("ms an item"), yaxis=yaxis, showlegend=True)


def _samples_chart(run: Run) -> Chart | None:
    """For a run that never got as far as comparing its samples."""
    samples = [(sample.candidate, sample.value) for sample in run.samples if sample.value is not None]
    names = list(dict.fromkeys(name for name, _ in samples))
    trace = {
        "mode": "markers",
        "x": [names.index(name) for name, _ in samples],
        "y": [value for _, value in samples],
        "marker": {"color": GOOD, "opacity": 0.6},
        "hovertext": [in_unit(value, run.setup.unit) for _, value in samples],
        "hoverinfo": "text",
    }
    xaxis = axis("each process, by candidate", **named_ticks([plain(short_name(name), 30) for name in names]))
    return (
        chart([trace], 320, xaxis=xaxis, yaxis=axis(plain(f"{run.setup.metric} {run.setup.unit}"))) if samples else None
    )


def _steps(run: Run) -> list[dict[str, object]]:
    if run.result is None:
        return []
    positions = {candidate.name: at for at, candidate in enumerate(run.result.candidates)}
    return [
        {
            "type": "rect",
            "layer": "below",
            "yref": "paper",
            "x0": positions[step.last_good],
            "x1": positions[step.first_bad],
            "y0": 0,
            "y1": 1,
            "fillcolor": "rgba(213, 94, 0, 0.12)",
            "line": {"width": 0},
            "label": {"text": "step" if step.ratio is None else f"{step.ratio:.2f}x", "textposition": "top center"},
        }
        for step in run.result.steps
        if step.last_good != step.first_bad and step.last_good in positions and step.first_bad in positions
    ]


def _share_bad(run: Run, candidate: str) -> float | None:
    values = [sample.value for sample in run.samples if sample.candidate == candidate and sample.value is not None]
    return mean(values) if values else None


def _described(candidate: CandidateLevel) -> str:
    return plain(f"{short_name(candidate.name)} {candidate.subject}".strip(), 120)
