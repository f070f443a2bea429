"""A few steady items of each side, one above the other, by thread and stream."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_bisect.share.report.content import Content
from ort_bisect.share.report.drawing import TONES, Chart, axis, chart, named_ticks, plain, series
from ort_profiles.findings.kind import GpuKernel, GraphRewrite, OperatorCode
from ort_profiles.findings.kinds import pointer_of
from ort_profiles.findings.side import Side
from ort_profiles.intervals import busy
from ort_profiles.records import Finding
from ort_profiles.slices import GPU_WORK, NODE_SUFFIX, Kind, Label, Timings
from ort_profiles.units import duration

ITEMS_IN_VIEW = 4
"""Of a pipeline. One stage shows one item."""
ITEMS_DRAWN = 16
MOST_SLICES = 2500
"""For each side. A browser slows beyond this; the Perfetto trace has them all."""
MOST_LANES = 16
LEAST_NAMED = 0.02
"""The share of an item that a node needs for its operator to be written on it."""

_SUSPECT = "suspect"
_LANE_PIXELS, _TITLE_PIXELS = 24, 34
# Plotly widens an opaque bar to a whole pixel and an outline adds another, so tiny nodes would fill the lane.
_NEARLY_OPAQUE = "fd"
_TO_SCALE = {
    "type": "bar",
    "orientation": "h",
    "marker": {"line": {"width": 0}},
    "textposition": "inside",
    "insidetextanchor": "middle",
    "textangle": 0,
    "textfont": {"color": "white", "size": 10},
}
# Name, colour and bar height, in drawing order: inner slices are thinner and lie on top.
_STYLES: dict[str, tuple[str, str, float]] = {
    Kind.STAGE: ("stage", "#d5dbe2", 0.86),
    Kind.RUN: ("run", "#b4bfcb", 0.72),
    Kind.NODE: ("node", "#5b7fa3", 0.56),
    Kind.API: ("CUDA call", "#6b7785", 0.26),
    Kind.KERNEL: ("kernel", "#0072b2", 0.8),
    Kind.UPLOAD: ("upload", "#e69f00", 0.8),
    Kind.DOWNLOAD: ("download", "#cc79a7", 0.8),
    Kind.COPY: ("device copy", "#56b4e9", 0.8),
    Kind.MEMSET: ("memset", "#555555", 0.8),
    _SUSPECT: ("in a finding", "", 0.8),
}


def timeline(content: Content) -> Chart | None:
    sides, names, suspects = content.sides, content.names, _suspects(content.findings)
    item_ns = max((side.time_per_item for side in sides), default=0)
    in_view = ITEMS_IN_VIEW if any(len(side.spans) > 1 for side in sides) else 1.05
    windows = [_window(side, item_ns, in_view) for side in sides]
    lanes = [_lanes(side, window) for side, window in zip(sides, windows, strict=True)]
    if not any(lanes):
        return None
    heights = [_TITLE_PIXELS + _LANE_PIXELS * max(len(each), 2) for each in lanes]
    traces: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"annotations": []}
    for number, (side, name) in enumerate(zip(sides, names, strict=True)):
        suffix = str(number + 1) if number else ""
        top = 1 - (sum(heights[:number]) + _TITLE_PIXELS) / sum(heights)
        bottom = max(0, 1 - sum(heights[: number + 1]) / sum(heights))
        ticks = named_ticks([plain(lane, 45) for lane in lanes[number]])
        layout[f"yaxis{suffix}"] = axis(
            domain=[bottom, top], range=[len(lanes[number]) - 0.5, -0.5], fixedrange=True, **ticks
        )
        title = f"<b>{plain(name, 80)}</b>: {duration(side.time_per_item)} {side.an_item}"
        layout["annotations"].append(_title(title, top))
        traces += _traces(side, list(lanes[number].values()), f"y{suffix}", suspects, TONES[content.tone])
    for position, trace in enumerate(traces):
        trace["showlegend"] = all(earlier["name"] != trace["name"] for earlier in traces[:position])
    anchor = "y2" if len(sides) > 1 else "y"
    xaxis = axis("ms", range=[0, in_view * item_ns / 1e6], anchor=anchor, zeroline=False)
    return chart(
        traces, 85 + sum(heights), xaxis=xaxis, barmode="overlay", uniformtext={"mode": "hide", "minsize": 10}, **layout
    )


def _suspects(findings: Sequence[Finding]) -> set[str]:
    """The operator types and kernels that the findings name."""
    names: set[str] = set()
    for finding in findings:
        match pointer_of(finding):
            case OperatorCode(op_type):
                names.add(op_type)
            case GraphRewrite(added, removed):
                names.update(added, removed)
            case GpuKernel(name, related):
                names.update([name], related)
    return names


def _window(side: Side, item_ns: float, in_view: float) -> Timings:
    """The slices of the items that are drawn, from a typical moment, with times from zero."""
    on_cpu = side.profile.select(Kind.STAGE, Kind.RUN, Kind.NODE, Kind.API)
    timings = np.concatenate([on_cpu, side.gpu_work(*GPU_WORK)])
    if not len(timings):
        return timings
    starts = {stage: _typical_start(spans) for stage, spans in side.spans.items()}
    first_stage = next((stage for stage in side.profile.stages if stage in starts), None)
    zero = starts.get(first_stage, int(timings["ts"].min()))
    # Stages on clocks of their own can only be shown each from its own start.
    zeros = [zero if side.profile.one_clock else starts.get(label.stage, zero) for label in side.profile.labels]
    timings["ts"] -= np.array(zeros)[timings["label"]]
    timings = timings.compress((timings["ts"] + timings["dur"] >= 0) & (timings["ts"] <= ITEMS_DRAWN * item_ns))
    if len(timings) > MOST_SLICES:
        # What is first in view stays complete for as long as possible; within it, the longest slices stay.
        later = np.ceil(timings["ts"] / max(item_ns, 1) - in_view).clip(0)
        timings = timings.take(np.lexsort((-timings["dur"], later))[:MOST_SLICES])
    return timings


def _typical_start(spans: Timings) -> int:
    """Where the items that follow come most nearly at the usual pace, so that a stall is not taken for the rule."""
    gaps = np.diff(spans["ts"])
    if len(gaps) < 2 * ITEMS_IN_VIEW:
        return int(spans["ts"][0])
    unusual = np.convolve(np.abs(gaps - np.median(gaps)), np.ones(2 * ITEMS_IN_VIEW), mode="valid")
    return int(spans["ts"][unusual[: max(1, len(gaps) - ITEMS_DRAWN)].argmin()])


def _lanes(side: Side, window: Timings) -> dict[str, Timings]:
    """Threads in the order of their stages, then streams; only the busiest, if there are many."""
    stages = {stage: number for number, stage in enumerate(side.profile.stages)}
    gpus = {label.device for label in side.profile.labels} - {None}
    threads = {(label.stage, label.thread) for label in side.profile.labels if label.kind not in GPU_WORK}
    threads_of_stage = Counter(stage for stage, _ in threads)

    def lane(label: Label) -> tuple[bool, int, str]:
        if label.kind not in GPU_WORK:
            is_only_thread = label.stage and threads_of_stage[label.stage] == 1
            thread = "" if is_only_thread else f"thread {label.thread or ''}"
            return False, stages.get(label.stage or "", len(stages)), f"{label.stage or ''} {thread}"
        gpu = f"GPU {label.device} " if len(gpus) > 1 else ""
        kind = f", {label.stream_kind}" if label.stream_kind else ""
        return True, label.stream or 0, f"{gpu}stream {'' if label.stream is None else label.stream}{kind}"

    busiest = sorted(side.profile.grouped(window, lane), key=lambda group: -busy(group[1]))[:MOST_LANES]
    return {key[2].strip(): timings for key, timings in sorted(busiest, key=lambda group: group[0])}


def _traces(side: Side, lanes: Sequence[Timings], yaxis: str, suspects: set[str], alarm: str) -> list[dict[str, Any]]:
    bars: dict[str, list[tuple[int, float, float, str, str]]] = {}
    for lane, timings in enumerate(lanes):
        for ts, dur, number, item, _ in timings.tolist():
            label = side.profile.labels[number]
            about = f"<br>{plain(label.stage, 40)}, item {item}" if label.stage else ""
            hover = f"{plain(label.name.removesuffix(NODE_SUFFIX), 90)}<br>{duration(dur)}{about}"
            is_suspect = label.kind in (Kind.NODE, Kind.KERNEL) and {label.name, label.op_type} & suspects
            is_named = label.kind == Kind.NODE and dur > LEAST_NAMED * side.time_per_item
            bar = (lane, ts / 1e6, dur / 1e6, hover, plain(label.op_type or "", 30) if is_named else "")
            bars.setdefault(_SUSPECT if is_suspect else label.kind, []).append(bar)
    traces = []
    for kind, (name, colour, height) in _STYLES.items():
        if kind in bars:
            rows, starts, lengths, hovers, texts = zip(*bars[kind], strict=True)
            style = {"width": height, "legendgroup": name, "text": texts, "yaxis": yaxis, **_TO_SCALE}
            fill = (colour or alarm) + _NEARLY_OPAQUE
            traces.append(series(name, fill, list(hovers), y=rows, base=starts, x=lengths, **style))
    return traces


def _title(text: str, top: float) -> dict[str, Any]:
    place = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "bottom"}
    return {"text": text, "showarrow": False, "font": {"size": 14}, **place}
