"""A trend in the terminal: one row for each release, with a bar for its figure."""

from collections.abc import Sequence
from itertools import groupby

from rich import box
from rich.table import Table
from rich.text import Text

from ort_bisect.measure.metric import RATIO_TO_ZERO
from ort_bisect.verdict import of_trend
from ort_bisect.verdict.of_trend import Trend
from ort_bisect.verdict.wording import rounded, times
from ort_profiles.records import CandidateLevel, Step
from ort_profiles.text import printable
from ort_profiles.units import in_unit

BAR_WIDTH = 18
EIGHTHS = " ▏▎▍▌▋▊▉"
STYLES = {
    **dict.fromkeys(("slower", "worse", of_trend.FAILS, of_trend.FAILS_AT_TIMES), "red"),
    **dict.fromkeys(("faster", "better", of_trend.RUNS_AGAIN), "green"),
    **dict.fromkeys((of_trend.OUTPUTS_CHANGE, of_trend.OUTPUTS_CHANGE_BACK), "yellow"),
}


def trend_table(trend: Trend, *, ascii_only: bool = False) -> Table:
    longest = max((each.ratio or 0 for each in trend.candidates), default=0)
    table = Table(box=box.MARKDOWN)
    table.add_column("release", overflow="fold")
    has_phases = any(each.first_token for each in trend.candidates)
    figures = ["first token", "next token"] if has_phases else [trend.metric]
    for heading in ("rank", *([*figures, "ratio"] if longest else [])):
        table.add_column(heading, justify="right", no_wrap=True)
    if longest:
        table.add_column("", no_wrap=True)
    table.add_column("")
    steps = {step.first_bad: step for step in trend.steps if step.ratio}
    for alike in _rows(trend.candidates):
        level, is_best = alike[0], alike[0].name == trend.best
        name = f"{level.name} to {alike[-1].name}" if alike[1:] else level.name
        cells = [Text(printable(name)), Text(str(level.rank or ""))]
        if has_phases:
            cells.append(Text(in_unit(level.first_token, trend.unit) if level.first_token else ""))
        if longest:
            value = "" if level.value is None else in_unit(level.value, trend.unit)
            ratio = rounded(level.ratio) if level.ratio and _says_something(level.ratio) else ""
            bar = _bar(level.ratio / longest, ascii_only) if level.ratio else ""
            cells += [Text(value), Text(ratio), Text(bar, "green" if level.rank == 1 else "")]
        table.add_row(*cells, _remarks(level, steps.get(level.name), is_best), style="bold" if is_best else None)
    return table


def _rows(candidates: Sequence[CandidateLevel]) -> list[list[CandidateLevel]]:
    """The candidates of each row. Neighbours that have nothing to show but the same mark share one."""
    groups = groupby(candidates, key=lambda each: each.name if each.rank or each.ratio else tuple(each.marks))
    return [list(group) for _, group in groups]


def _says_something(ratio: float) -> bool:
    return max(ratio, 1 / ratio) <= RATIO_TO_ZERO


def _bar(share: float, ascii_only: bool) -> str:
    whole, eighths = divmod(max(1, round(8 * BAR_WIDTH * share)), 8)
    return "#" * max(1, whole) if ascii_only else ("█" * whole + EIGHTHS[eighths]).rstrip()


def _remarks(level: CandidateLevel, step: Step | None, is_best: bool) -> Text:
    remarks = [Text("best")] if is_best else []
    for mark in level.marks:
        ratio = step.ratio if step and step.note == mark else None
        size = f"{times(max(ratio, 1 / ratio))}x " if ratio and _says_something(ratio) else ""
        remarks.append(Text(size + mark, STYLES.get(mark, "")))
    if level.outputs_differ and of_trend.OUTPUTS_CHANGE not in level.marks:
        remarks.append(Text("other outputs", "dim"))
    return Text(", ").join(remarks)
