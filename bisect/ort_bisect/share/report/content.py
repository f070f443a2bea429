"""What a report says, as plain text and tables, whichever format shows it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import mean

from ort_bisect.check_names import CheckName
from ort_bisect.measure.metric import FigureMetric, OutcomeMetric
from ort_bisect.measure.workload import figure_nouns
from ort_bisect.share.inputs import missing_inputs
from ort_bisect.share.report.figures import FiguresBySide, by_release
from ort_bisect.share.report.for_readers import without_next_steps
from ort_bisect.share.report.shares import TimePerItem, kernels, operators, table_of
from ort_bisect.share.report.table import Table
from ort_bisect.share.selection import Shared
from ort_bisect.verdict.checks import check_lines
from ort_bisect.verdict.one_table import as_texts
from ort_bisect.verdict.suspects import suspect_lines
from ort_bisect.verdict.wording import NO_FINDING, rounded, workload_name
from ort_common.system.shell import command_line
from ort_harness.plan import Plan
from ort_profiles.diff import blind_spots, difference
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kinds import is_gain, is_loss
from ort_profiles.findings.side import Side
from ort_profiles.records import GpuReading
from ort_profiles.units import duration, size

LEAST_SHARE = 0.25
LEAST_CHANGE = 0.01
"""Of an item's time. An operator or a kernel that moved by less is not shown."""
_OF_NO_USE_TO_READERS = ("id", "min_effect")
_MACHINE_IN_PROFILES = ("gpu", "driver", "cpus")


class Content:
    def __init__(self, shared: Shared, *, has_models: bool = False, plans: Sequence[Plan] = ()) -> None:
        self.shared, self.has_models = shared, has_models
        self.run, self.plans = shared.run, plans or shared.plans
        # Advice is all our own wording, also where an older run stored it as mere text.
        self.findings = [replace(each, advice=without_next_steps(str(each.advice))) for each in shared.findings]
        self.missing_inputs = missing_inputs(self.plans, hide_names=shared.redactor.hide_names)
        self.metric = shared.metric
        self.result = shared.run.result if shared.run else None
        self.comparison = Comparison(shared.profiles[0], shared.profiles[1]) if len(shared.profiles) > 1 else None
        self.sides = [self.comparison.good, self.comparison.bad] if self.comparison else [*map(Side, shared.profiles)]
        self.difference = difference(*shared.profiles[:2]) if self.comparison and not self.run else None
        self.is_comparable = not self.difference or self.difference.comparable
        self.figures = FiguresBySide(shared.side_samples(), self.sides)
        self.remedies = self.result.remedies if self.result else []

    @cached_property
    def names(self) -> list[str]:
        """The names of the good and the bad side."""
        if self.run is None:
            return [short_name(side.profile.context.candidate or side.profile.name) for side in self.sides]
        ends = self.run.setup.good, self.run.setup.bad
        return [short_name(name) for name in (self.result and self.result.sides) or ends]

    @property
    def title(self) -> str:
        return " → ".join(self.names)

    @property
    def workload(self) -> str:
        return " and ".join(dict.fromkeys(map(workload_name, self.plans)))

    @property
    def is_of_a_program(self) -> bool:
        return any(plan.command for plan in self.plans)

    @property
    def is_about_speed(self) -> bool:
        """Whether the times of stages, operators and kernels bear on the verdict."""
        return not self.metric or (isinstance(self.metric, FigureMetric) and self.metric.is_speed)

    @property
    def has_only_other_outputs(self) -> bool:
        """Whether a figure was asked about, and the outputs alone changed."""
        checks = self.result.checks if self.result else {}
        return [name for name, verdict in checks.items() if verdict == "regression"] == [CheckName.OUTPUTS]

    def is_gain(self, ratio: float) -> bool:
        return (ratio > 1) == any(plan.higher_is_better for plan in self.plans)

    @cached_property
    def tone(self) -> str:
        """`worse`, `better` or `neutral`."""
        if self.difference and self.is_comparable and self.difference.good_ns and self.difference.bad_ns:
            ratio = self.difference.bad_ns / self.difference.good_ns
            return "neutral" if not self.findings else "better" if ratio < 1 else "worse"
        if not self.result or self.result.verdict in ("inconclusive", "trend"):
            return "neutral"
        if self.result.verdict != "none":
            has_found_a_fix = self.shared.finds_fix and self.result.verdict != "regression"
            return "better" if self.result.verdict == "improvement" or has_found_a_fix else "worse"
        ends = [end for each in self.result.comparisons[:1] for row in each.rows[:1] for end in row.interval or ()]
        return "better" if ends and all(map(self.is_gain, ends)) else "neutral"

    @property
    def verdict(self) -> str:
        if self.result:
            return self.result.summary
        if self.run and self.run.samples and (last := self.run.samples[-1]).error:
            return f"The workload failed on {short_name(last.candidate)}, so this run has no result."
        if self.run:
            return "This run did not finish: the same command resumes it."
        if self.difference:
            return self.difference.summary
        time = self.sides[0].time_per_item
        return (
            f"In {self.names[0]} {self.an_item} takes {duration(time)}." if time else f"{self.names[0]} marks no items."
        )

    @property
    def checks(self) -> list[str]:
        return [line for _, line in check_lines(self.result.check_results)] if self.result else []

    @property
    def _looks_back(self) -> bool:
        """Whether the findings read from the later side to the earlier, as in a search for a fix of schema 1."""
        return self.shared.finds_fix and any(map(is_loss, self.findings)) and not any(map(is_gain, self.findings))

    @property
    def reason(self) -> str:
        if self.findings:
            first = self.findings[0].text
            return f"Going back to {self.names[0]}: {first}" if self._looks_back else first
        return NO_FINDING if self.result and self.result.steps and self.comparison else ""

    @property
    def notes(self) -> list[str]:
        if not self.result:
            return self.difference.notes if self.difference else []
        notes: list[str] = [*(step.note for step in self.result.steps if step.note), *self.result.notes]
        # Bundles of the first release have no notes.
        if self._looks_back and not self.result.notes:
            notes.append(f"The findings say what gets worse on going back from {self.names[1]} to {self.names[0]}.")
        notes += blind_spots(*self.shared.profiles[:2]) if self.comparison else []
        return list(dict.fromkeys(filter(None, map(without_next_steps, notes))))

    @property
    def basis(self) -> str:
        """What the verdict rests on."""
        if not self.result:
            return ""
        commits = sum(each.kind == "commit" and not each.untestable for each in self.result.candidates)
        built = f", with {commits} {'commit' if commits == 1 else 'commits'} built from source" if commits else ""
        return f"Measured in {self.result.processes} fresh processes{built}."

    @cached_property
    def comparisons(self) -> list[Table]:
        """The tables that the terminal printed."""
        texts = as_texts(self.result.comparisons, self.result.candidates) if self.result else []
        return [Table(lines[0], lines[1:]) for lines in texts]

    @property
    def command(self) -> str:
        return command_line(["ort-bisect", *self.run.setup.arguments]) if self.run else ""

    @cached_property
    def steps(self) -> Table:
        """The steps that add to the terminal's tables, which lack commits' full ids and subjects."""
        subjects = {each.name: each.subject for each in self.result.candidates} if self.result else {}
        rows = [
            [
                step.last_good,
                f"{step.first_bad} {subjects.get(step.first_bad, '')}".strip(),
                "" if step.ratio is None else f"{rounded(step.ratio)}x",
                " to ".join(map(rounded, step.interval)) if step.interval else "",
            ]
            for step in (self.result.steps if self.result else ())
            if subjects.get(step.first_bad) or not (self.comparisons or len(subjects) == 2)
        ]
        return Table(["Before", "After", "Ratio", "95% interval"], rows, text_columns=2).without_empty_columns()

    @cached_property
    def suspects(self) -> Table:
        headings, *rows = suspect_lines(self.result.suspects if self.result else [])
        return Table(headings, rows, text_columns=len(headings))

    @cached_property
    def releases(self) -> Table:
        is_trend = self.run and self.run.setup.command == "trend"
        return by_release(self.run, self.result) if self.run and self.result and is_trend else Table([], [])

    @cached_property
    def times(self) -> Table:
        if isinstance(self.metric, OutcomeMetric):
            return Table([], [])  # Its processes run too few items to be timed.
        printed = self.result.comparisons if self.result else []
        nouns = figure_nouns(self.plans[0]) if self.plans else {}
        return self.figures.table(self.names, printed, nouns, is_comparable=self.is_comparable)

    @cached_property
    def shares(self) -> dict[str, list[TimePerItem]]:
        """The operators and the kernels whose time changed most, under `Operator` and `Kernel`."""
        least = LEAST_CHANGE * min(side.time_per_item for side in self.sides) if self.comparison else 0
        moved = {what: [each for each in found if abs(each.added) >= least] for what, found in self._profiled.items()}
        return {what: each for what, each in moved.items() if each}

    @property
    def unmoved(self) -> str:
        """A sentence that stands in for the chart of operators or kernels that hardly moved."""
        is_all_timed = all(side.operator_times for side in self.sides)
        nouns = {"Operator": "operator" if is_all_timed else "operator on the CPU", "Kernel": "kernel"}
        kinds = " or ".join(nouns[what] for what in self._profiled if what not in self.shares)
        return kinds and f"No {kinds} changed by as much as {LEAST_CHANGE:.0%} of the time of {self.an_item}."

    @property
    def an_item(self) -> str:
        """What the profiles' times are of."""
        return self.sides[-1].an_item

    @cached_property
    def _profiled(self) -> dict[str, list[TimePerItem]]:
        finders = {"Operator": operators, "Kernel": kernels}
        found = {what: find(self.sides, self.comparison) for what, find in finders.items()}
        return {what: each for what, each in found.items() if each and self.is_comparable and self.is_about_speed}

    @property
    def accounting(self) -> list[str]:
        """Those of `shares` that account for the change. When stages stop overlapping, neither kind does.

        What others save counts against them, or a kernel that was only renamed would account for any change.
        """
        whole = self.comparison.slowdown if self.comparison else 0
        return [
            what
            for what, changes in self.shares.items()
            if not whole or sum(each.added / whole for each in changes) >= LEAST_SHARE
        ]

    def table_of(self, what: str, most: int | None = None) -> Table:
        return table_of(self.shares[what][:most], what, self.names)

    @cached_property
    def machine(self) -> Table:
        if self.run:
            setup = self.run.setup
            facts = {"workload": ", ".join(plan.name for plan in self.plans), "device": setup.device}
            facts |= setup.machine | setup.settings
        else:
            facts = {key: fact for key in _MACHINE_IN_PROFILES if (fact := self._on_each_side(key))}
        rows = [[key, value] for key, value in facts.items() if key not in _OF_NO_USE_TO_READERS]
        return Table(["Fact", "Value"], rows, text_columns=2)

    def _on_each_side(self, key: str) -> str:
        """A setting of the profiles, given once if they agree on it."""
        values = [side.profile.context.settings.get(key, "") for side in self.sides]
        return " → ".join(dict.fromkeys(value or "unknown" for value in values)) if any(values) else ""

    @cached_property
    def settings(self) -> Table:
        """Each side's settings, with those that differ first."""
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


def _gpu_use(readings: Sequence[GpuReading]) -> dict[str, str]:
    busy = [each.utilization_percent for each in readings if each.utilization_percent is not None]
    power = [each.power_watts for each in readings if each.power_watts is not None]
    memory = [each.memory_bytes for each in readings if each.memory_bytes is not None]
    return (
        ({"GPU utilisation, mean and peak": f"{mean(busy):.0f}%, {max(busy):.0f}%"} if busy else {})
        | ({"GPU power, mean and peak": f"{mean(power):.0f} W, {max(power):.0f} W"} if power else {})
        | ({"GPU memory, peak": size(max(memory))} if memory else {})
    )
