"""What a report says, as plain text and tables, whichever format shows it."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean, median

import numpy as np

from ort_bisect.measure.metric import PRINTED
from ort_bisect.measure.metrics import NAMES, load_metric
from ort_bisect.measure.metrics.time import TIME
from ort_bisect.share.selection import Shared
from ort_bisect.verdict.tables import as_text
from ort_bisect.verdict.wording import NO_FINDING, rounded
from ort_profiles.diff import blind_spots, difference
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.side import Cost, Side
from ort_profiles.records import GpuReading, Sample
from ort_profiles.units import duration, in_unit, size

MOST_CHANGES = 20
_STAGE_FIGURES = ("p50", "p90", "p99", "alone")
_FIGURES = {each.name: each for each in (PRINTED, *(f for name in NAMES for f in load_metric(name).figures))}


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The columns after these hold figures."""


@dataclass(frozen=True)
class TimePerItem:
    """An operator's or a kernel's time per item on each side."""

    stage: str | None
    name: str
    good: float
    bad: float


class Content:
    def __init__(self, shared: Shared, *, has_models: bool = False) -> None:
        self.shared, self.has_models = shared, has_models
        self.run, self.findings, self.plans = shared.run, shared.findings, shared.plans
        self.result = shared.run.result if shared.run else None
        self.comparison = Comparison(shared.profiles[0], shared.profiles[1]) if len(shared.profiles) > 1 else None
        self.sides = [self.comparison.good, self.comparison.bad] if self.comparison else [*map(Side, shared.profiles)]
        self.difference = difference(*shared.profiles[:2]) if self.comparison and not self.run else None
        self.is_comparable = not self.difference or self.difference.comparable

    @cached_property
    def names(self) -> list[str]:
        """Of the good and the bad side."""
        if self.run is None:
            return [short_name(side.profile.context.candidate or side.profile.name) for side in self.sides]
        ends = self.run.setup.good, self.run.setup.bad
        return [short_name(name) for name in (self.result and self.result.sides) or ends]

    @property
    def title(self) -> str:
        return " → ".join(self.names)

    @property
    def verdict(self) -> str:
        if self.run:
            return self.result.summary if self.result else "This run did not finish: the same command resumes it."
        if self.difference:
            return self.difference.summary
        time = self.sides[0].time_per_item
        return f"In {self.names[0]} an item takes {duration(time)}." if time else f"{self.names[0]} marks no items."

    @property
    def reason(self) -> str:
        if self.findings:
            return f"Going back to {self.names[0]}: " * self.shared.finds_fix + self.findings[0].text
        return NO_FINDING if self.result and self.result.steps and self.comparison else ""

    @property
    def notes(self) -> list[str]:
        if not self.result:
            return self.difference.notes if self.difference else []
        notes = [step.note for step in self.result.steps if step.note] + self.result.notes
        # Bundles of the first release have no notes.
        if self.shared.finds_fix and self.findings and not self.result.notes:
            notes.append(f"The findings say what gets worse on going back from {self.names[1]} to {self.names[0]}.")
        return list(dict.fromkeys(notes + (blind_spots(*self.shared.profiles[:2]) if self.comparison else [])))

    @cached_property
    def comparisons(self) -> list[Table]:
        """The tables that the terminal printed."""
        texts = [as_text(each) for each in (self.result.comparisons if self.result else []) if each.rows]
        return [Table(lines[0], lines[1:]) for lines in texts]

    @property
    def command(self) -> str:
        if self.run:
            return shlex.join(["ort-bisect", *self.run.setup.arguments])
        names = [side.profile.name for side in self.sides]
        return shlex.join(["ort-bisect", *(["diff"] if self.comparison else ["percentiles", "--profile"]), *names])

    @cached_property
    def steps(self) -> Table:
        subjects = {each.name: each.subject for each in self.result.candidates} if self.result else {}
        rows = [
            [
                step.last_good,
                f"{step.first_bad} {subjects.get(step.first_bad, '')}".strip(),
                "" if step.ratio is None else f"{rounded(step.ratio)}x",
                " to ".join(map(rounded, step.interval)) if step.interval else "",
            ]
            for step in (self.result.steps if self.result else ())
        ]
        return Table(["Before", "After", "Ratio", "95% interval"], rows, text_columns=2)

    @cached_property
    def side_times(self) -> list[dict[tuple[str, str], float]]:
        """By stage and figure. From samples where there are any, since profiling slows a process."""
        sides = [_sample_times(samples) for samples in self.shared.side_samples()]
        return sides if any(sides) else [_profile_times(side) for side in self.sides]

    @property
    def time_keys(self) -> list[tuple[str, str]]:
        return list({key: None for side in self.side_times for key in side})

    @cached_property
    def times(self) -> Table:
        """What the terminal's tables lack. Beside those it has no ratios, which another estimator would give."""
        sides, rows = self.side_times, []
        has_ratios = len(sides) == 2 and self.is_comparable and not self.comparisons
        for stage, figure in (key for key in self.time_keys if not self._was_printed(*key)):
            values = [side.get((stage, figure)) for side in sides]
            unit = _FIGURES[figure].unit if figure in _FIGURES else "ns"
            ratio = [_ratio(values[0], values[1])] if has_ratios else []
            rows.append([stage, figure, *("" if value is None else in_unit(value, unit) for value in values), *ratio])
        return Table(["Stage", "Figure", *self.names, *["Ratio"] * has_ratios], rows, text_columns=2)

    def _was_printed(self, stage: str, figure: str) -> bool:
        rows = {"p50": f"{stage}, in the pipeline", "alone": f"{stage}, alone"}
        row = _FIGURES[figure].row or figure if figure in _FIGURES else rows.get(figure)
        return any(cells[0] == row for table in self.comparisons[:1] for cells in table.rows)

    @cached_property
    def operators(self) -> list[TimePerItem]:
        if not self.is_comparable:
            return []
        if not self.comparison:
            return _largest(
                TimePerItem(stage, op_type, 0, Cost.total(n.cost for n in nodes if n.op_type == op_type).median)
                for side in self.sides
                for stage, nodes in side.nodes.items()
                for op_type in {node.op_type: None for node in nodes if node.is_timed}
            )
        timed = (operator for operator in self.comparison.operators if operator.is_timed)
        return _largest(
            TimePerItem(each.stage, each.op_type, each.costs[0].median, each.costs[1].median) for each in timed
        )

    @cached_property
    def kernels(self) -> list[TimePerItem]:
        if not self.is_comparable:
            return []
        alone = ((stage, dict[str, Cost](), costs) for side in self.sides for stage, costs in side.kernels.items())
        return _largest(
            TimePerItem(stage, name, *(side[name].median if name in side else 0 for side in (good, bad)))
            for stage, good, bad in (self.comparison.kernels() if self.comparison else alone)
            for name in good | bad
        )

    def table_of(self, changes: Sequence[TimePerItem], what: str) -> Table:
        if not self.comparison:
            rows = [[change.stage or "", change.name, duration(change.bad)] for change in changes]
            return Table(["Stage", what, "Per item"], rows, text_columns=2)
        rows = []
        for each in changes:
            added = ("+" if each.bad > each.good else "") + duration(each.bad - each.good)
            times = [duration(each.good), duration(each.bad), added]
            rows.append([each.stage or "", each.name, *times, _ratio(each.good, each.bad)])
        return Table(["Stage", what, *self.names, "Change", "Ratio"], rows, text_columns=2)

    @cached_property
    def machine(self) -> Table:
        facts = {}
        if self.run:
            setup = self.run.setup
            facts = {"workload": ", ".join(plan.name for plan in self.plans), "device": setup.device}
            facts |= {"metric": setup.metric, **setup.machine, **setup.settings}
        return Table(["Fact", "Value"], [[key, value] for key, value in facts.items()], text_columns=2)

    @cached_property
    def settings(self) -> Table:
        """Those that differ come first."""
        sides = [
            {f"{stage}.providers": ", ".join(providers.got) for stage, providers in context.providers.items()}
            | context.settings
            | _gpu_use(context.gpu)
            for context in (side.profile.context for side in self.sides)
        ]
        rows = [[key, *(side.get(key, "") for side in sides)] for key in {key: None for side in sides for key in side}]
        return Table(["Setting", *self.names], sorted(rows, key=lambda row: row[1] == row[-1]), text_columns=3)


def short_name(candidate: str) -> str:
    is_commit = len(candidate) == 40 and set(candidate) <= set("0123456789abcdef")
    return candidate[:10] if is_commit else candidate


def _sample_times(samples: Sequence[Sample]) -> dict[tuple[str, str], float]:
    values: dict[tuple[str, str], list[float]] = {}
    for sample in samples:
        for each in (each for each in _FIGURES.values() if each.key in sample.figures):
            values.setdefault(("End to end", each.name), []).append(sample.figures[each.key])
        for stage, times in sample.stages.items():
            for figure in _STAGE_FIGURES:
                if (value := getattr(times, figure)) is not None:
                    values.setdefault((stage, figure), []).append(value)
    return {key: median(each) for key, each in values.items()}


def _profile_times(side: Side) -> dict[tuple[str, str], float]:
    times = {("End to end", TIME.name): side.time_per_item} if side.time_per_item else {}
    for stage in (stage for stage in side.profile.stages if stage in side.spans):
        for percent in (50, 90, 99):
            times[stage, f"p{percent}"] = float(np.percentile(side.spans[stage]["dur"], percent))
    return times


def _gpu_use(readings: Sequence[GpuReading]) -> dict[str, str]:
    busy = [each.utilization_percent for each in readings if each.utilization_percent is not None]
    power = [each.power_watts for each in readings if each.power_watts is not None]
    memory = [each.memory_bytes for each in readings if each.memory_bytes is not None]
    return (
        ({"GPU utilisation, mean and peak": f"{mean(busy):.0f}%, {max(busy):.0f}%"} if busy else {})
        | ({"GPU power, mean and peak": f"{mean(power):.0f} W, {max(power):.0f} W"} if power else {})
        | ({"GPU memory, peak": size(max(memory))} if memory else {})
    )


def _largest(changes: Iterable[TimePerItem]) -> list[TimePerItem]:
    largest = sorted(changes, key=lambda change: -abs(change.bad - change.good))[:MOST_CHANGES]
    return sorted(largest, key=lambda change: change.good - change.bad)


def _ratio(good: float | None, bad: float | None) -> str:
    return f"{bad / good:.2f}x" if good and bad else ""
