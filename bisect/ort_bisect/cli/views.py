"""Outcomes, plans and findings in the terminal. Tables are Markdown, so that the text can be pasted into an issue."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, TypeVar

import click
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ort_bisect.options import Options
from ort_bisect.progress import ConsoleProgress, rough_duration
from ort_profiles.records import Finding
from ort_profiles.text import printable
from ort_profiles.units import in_unit

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from ort_bisect.commands.plan import SearchPlan
    from ort_bisect.verdict.outcome import Outcome
    from ort_bisect.verdict.tables import Comparison

Answer = TypeVar("Answer", bound="DataclassInstance")
SHOWN_SUSPECTS = 15


def answer(
    command: Callable[..., Answer],
    candidates: Sequence[str],
    options: Options,
    view: Callable[[Answer], Iterable[RenderableType]],
    as_json: bool,
) -> Answer:
    """Runs a command with its progress on stderr, and prints what it returns."""
    with ConsoleProgress() as progress:
        answered = command(*candidates, options=options, progress=progress)
    if as_json:
        click.echo(json.dumps(asdict(answered), indent=2))
    else:
        console = Console(width=None if sys.stdout.isatty() else 120)
        for part in view(answered):
            console.print(part, soft_wrap=isinstance(part, Text) and not console.is_terminal)
    return answered


def show_outcome(outcome: "Outcome") -> Iterator[RenderableType]:
    yield Text.assemble((f"{outcome.verdict}: ", "bold"), printable(outcome.summary))
    for step in outcome.steps:
        if outcome.verdict == "culprit":
            yield _text(f"The step is from {step.last_good} to {step.first_bad}.")
        if step.note:
            yield _text(step.note)
    yield from (_table(comparison) for comparison in outcome.comparisons if comparison.rows)
    if not any(comparison.rows for comparison in outcome.comparisons):
        yield ""
    if outcome.findings or (outcome.profiles and outcome.steps):
        yield from (render_findings(outcome.findings), "")
    yield from map(_text, outcome.notes)
    machine, settings = outcome.machine, outcome.settings
    hardware = f"{machine['cpu']}, {machine['cores']} cores"
    if outcome.device != "cpu" and "gpu" in machine:
        hardware = f"{machine['gpu']}, driver {machine['driver']}"
    yield _text(
        f"Device {outcome.device} ({hardware}), {settings['package']}, Python {settings['python']}, "
        f"numpy {settings['numpy']}. {outcome.processes} processes, {outcome.builds} builds; "
        f"stored as run {outcome.run}.",
        "dim",
    )


def show_plan(plan: "SearchPlan") -> Iterator[RenderableType]:
    yield _text(f"Device {plan.device}, Python {' then '.join(plan.python)}.")
    for kind, names in (("Releases", plan.releases), ("Prebuilt wheels", plan.wheels)):
        if names:
            yield _text(f"{kind} ({len(names)}): {', '.join(names)}")
    if plan.commits:
        duration = f", about {rough_duration(plan.hours * 3600)}" if plan.hours else "; their time is not yet known"
        yield _text(f"Commits: {len(plan.commits)}. Expect {plan.builds} builds, the two ends included{duration}.")
        table = Table("commit", "weight", "subject", "why", box=box.MARKDOWN)
        for each in sorted(plan.commits, key=lambda each: -each.weight)[:SHOWN_SUSPECTS]:
            table.add_row(each.commit[:10], f"{each.weight:.2%}", _text(each.subject), _text(each.reason))
        yield table
    yield from map(_text, plan.notes)


def render_findings(findings: Sequence[Finding]) -> RenderableType:
    if not findings:
        return Text("No finding: the profiles differ by no more than two runs of the same thing can.")
    grid = Table.grid(padding=(0, 1))
    grid.add_column(justify="right")
    grid.add_column(overflow="fold")
    for rank, finding in enumerate(findings, 1):
        text = Text.assemble((printable(finding.kind), "bold"), ": ", printable(finding.text))
        if finding.advice:
            text.append(f"\n{printable(finding.advice)}", "dim")
        grid.add_row(f"{rank}.", text)
    return grid


def _table(comparison: "Comparison") -> Table:
    table = Table("", box=box.MARKDOWN)
    for heading in (comparison.good, comparison.bad, "ratio", "95% interval"):
        table.add_column(_text(heading), justify="right", overflow="fold")
    for row in comparison.rows:
        interval = f"{row.interval[0]:.2f} to {row.interval[1]:.2f}" if row.interval else ""
        table.add_row(
            _text(row.name), in_unit(row.good, row.unit), in_unit(row.bad, row.unit), f"{row.ratio:.2f}", interval
        )
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
