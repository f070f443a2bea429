"""Outcomes and plans in the terminal. Tables are Markdown, so that the text can be pasted into an issue."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import click
from rich import box
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from ort_bisect.api import BuiltFolder, Options, Outcome, SearchPlan, Shrunk, Trend
from ort_bisect.cli.tables import print_parts, render_findings
from ort_bisect.cli.trend_table import trend_table
from ort_bisect.progress import ConsoleProgress, rough_duration
from ort_bisect.verdict import suspects
from ort_bisect.verdict.checks import check_lines
from ort_bisect.verdict.one_table import as_texts
from ort_bisect.verdict.wording import NO_FINDING
from ort_common.devices import DEVICES
from ort_profiles.records import CheckStatus, Remedy
from ort_profiles.text import printable
from ort_profiles.units import size

Answered = TypeVar("Answered", Trend, Outcome, SearchPlan, BuiltFolder, Shrunk)
SHOWN_SUSPECTS = SHOWN_NODES = 15
SHOWN_DIFFS = 5
CHECK_STYLES = {CheckStatus.FAILED: "red", CheckStatus.UNCHECKED: "yellow", CheckStatus.PASSED: ""}


def answer(command: Callable[..., Answered], candidates: Sequence[str], options: dict[str, Any]) -> Answered:
    """Runs a command with its progress on stderr, and prints what it returns."""
    as_json = options.pop("as_json")
    with ConsoleProgress() as progress:
        answered = command(*candidates, options=Options(**options), progress=progress)
    if as_json:
        click.echo(json.dumps(asdict(answered), indent=2))
    else:
        print_parts(_VIEWS[type(answered)](answered))
    return answered


def _outcome(outcome: Outcome) -> Iterator[RenderableType]:
    yield _text(outcome.summary, "bold")
    for number, step in enumerate(outcome.steps, 1):
        if outcome.verdict == "culprit":
            yield _text(f"The step is from {step.last_good} to {step.first_bad}.")
        if step.note:
            yield _text(f"Step {number}: {step.note}" if len(outcome.steps) > 1 else step.note)
    yield from _checks(outcome)
    tables = as_texts(outcome.comparisons, outcome.candidates)
    yield from map(_table, tables)
    if not tables:
        yield ""
    if outcome.findings or (outcome.profiles and outcome.steps):
        heading = "Why" if outcome.steps or outcome.verdict == "regression" else "What else differs"
        yield from (_text(heading, "bold"), render_findings(outcome.findings) if outcome.findings else NO_FINDING, "")
    yield from _remedies(outcome.remedies)
    if outcome.suspects:
        yield from (_text(suspects.HEADING, "bold"), _table(suspects.suspect_lines(outcome.suspects), "left"))
        yield from map(_text, suspects.changed_lines([(each.commit, each.lines) for each in outcome.suspects]))
    yield from map(_text, outcome.notes)
    yield _footer(outcome)


def _trend(trend: Trend) -> Iterator[RenderableType]:
    yield _text(trend.summary, "bold")
    yield from _checks(trend)
    yield trend_table(trend, ascii_only=Console().options.ascii_only)
    yield from map(_text, trend.notes)
    yield _footer(trend)


def _checks(outcome: Outcome) -> Iterator[RenderableType]:
    if outcome.check_results:
        yield ""
    for status, line in check_lines(outcome.check_results):
        yield _text(line, CHECK_STYLES[status])


def _footer(outcome: Outcome) -> Text:
    machine, settings = outcome.machine, outcome.settings
    hardware = f"{machine['cpu']}, {machine['cores']} cores"
    if DEVICES[outcome.device].is_gpu and "gpu" in machine:
        hardware = f"{machine['gpu']}, driver {machine['driver']}"
    return _text(
        f"Device {outcome.device} ({hardware}), {settings['package']}, Python {settings['python']}, "
        f"numpy {settings['numpy']}. {outcome.processes} processes, {outcome.builds} builds; "
        f"stored as run {outcome.run}.",
        "dim",
    )


def _remedies(remedies: Sequence[Remedy]) -> Iterator[RenderableType]:
    if remedies:
        yield _text("What helps", "bold")
    for remedy in remedies:
        yield from (_text(f"- {remedy.text}"), "")
        if remedy.code:
            yield from (_text(f"      {line}", "cyan") for line in remedy.code.splitlines())
            yield ""


def _plan(plan: SearchPlan) -> Iterator[RenderableType]:
    yield _text(f"Device {plan.device}, Python {' then '.join(plan.python)}.")
    for kind, names in (("Releases", plan.releases), ("Prebuilt wheels", plan.wheels)):
        if names:
            yield _text(f"{kind} ({len(names)}): {', '.join(names)}")
    if plan.commits:
        duration = f", about {rough_duration(plan.hours * 3600)}" if plan.hours else "; their time is not yet known"
        yield _text(f"Commits: {len(plan.commits)}. Expect {plan.builds} builds{duration}.")
        table = Table("commit", "weight", "subject", "why", box=box.MARKDOWN)
        likeliest = sorted(plan.commits, key=lambda each: -each.weight)[:SHOWN_SUSPECTS]
        for each in likeliest:
            table.add_row(each.commit[:10], f"{each.weight:.2%}", _text(each.subject), _text(each.reason))
        yield table
        yield from map(_text, suspects.changed_lines([(each.commit, each.lines) for each in likeliest[:SHOWN_DIFFS]]))
    yield from map(_text, plan.notes)


def _built(folder: BuiltFolder) -> Iterator[RenderableType]:
    for each in folder.builds:
        how = f"{'lean' if each.lean else 'full'}, {rough_duration(each.seconds)}"
        yield _text(
            f"{each.commit[:10]} " + (f"{each.wheel} ({how})" if each.wheel else f"does not build: {each.error}")
        )
    yield _text(f"To measure them, give `run` or `compare` the folder: --wheels {folder.folder}", "dim")


def _shrunk(shrunk: Shrunk) -> Iterator[RenderableType]:
    yield _text(shrunk.summary, "bold")
    for node in shrunk.nodes if len(shrunk.nodes) <= SHOWN_NODES else ():
        where = f", in stage {node.stage}" if shrunk.before.stages > 1 else ""
        yield _text(f"  {node.op_type}: {node.name}{where}")
    if shrunk.files:
        files = Table("file", "size", "holds", box=box.MARKDOWN)
        for file in shrunk.files:
            files.add_row(file.name, size(file.bytes), file.holds)
        yield files
    yield from map(_text, shrunk.notes)
    if shrunk.confirmation:
        yield from ("", *_outcome(shrunk.confirmation), "")
        yield from (_text(f"To repeat it: {shrunk.replay}"), _text(f"To pack it:   {shrunk.bundle}"))
    elif shrunk.replay:
        yield _text(f"To confirm it: {shrunk.replay}")


_VIEWS: dict[type, Callable[[Any], Iterator[RenderableType]]] = {
    Outcome: _outcome,
    Trend: _trend,
    SearchPlan: _plan,
    BuiltFolder: _built,
    Shrunk: _shrunk,
}


def _table(lines: Sequence[Sequence[str]], justify: JustifyMethod = "right") -> Table:
    headings, *rows = lines
    table = Table(headings[0], box=box.MARKDOWN)
    for heading in headings[1:]:
        table.add_column(_text(heading), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
