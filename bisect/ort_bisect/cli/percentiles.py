"""Percentiles on stdout, as tables or as rows for CSV and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields

import click

from ort_bisect.cli.tables import Cells, print_table
from ort_profiles.percentile_sides import Group, Owner
from ort_profiles.percentiles import Percentiles, Source, Wanted, by_change
from ort_profiles.text import printable
from ort_profiles.units import duration, signed_duration

MOST_PROFILED_ROWS = 40
COLUMNS = ["profile", *(field.name for field in fields(Percentiles)), "run", "candidate"]


def every_row(groups: Sequence[Group]) -> Iterator[Cells]:
    """The cells of `COLUMNS`, side after side. Each of two sides has its rows in the order of their change."""
    for group in groups:
        rows = [side.rows for side in group.sides]
        if len(rows) == 2:
            changes = by_change(*rows)
            rows = [[each.before for each in changes if each.before], [each.after for each in changes if each.after]]
        for side, own in zip(group.sides, rows, strict=True):
            yield from ((side.owner.profile, *astuple(row), side.owner.run, side.owner.candidate) for row in own)


def print_group(group: Group, wanted: Wanted) -> None:
    owners, rows = [side.owner for side in group.sides], [side.rows for side in group.sides]
    is_timed = [any(row.source == Source.TIMED for row in own) for own in rows]
    if not wanted.name:
        are_stages_timed = all(timed or not own for timed, own in zip(is_timed, rows, strict=True))
        rows = [[row for row in own if _is_worth_a_line(row, are_stages_timed=are_stages_timed)] for own in rows]
    if len(owners) == 2:
        _print_side_by_side(owners, rows)
    else:
        _print_in_turn(owners, rows)
    if group.were_timed_apart and any(is_timed):
        click.echo("These two were not timed in the same rounds, so the machine may account for the change.")
    if any(side.was_busy for side in group.sides) and any(is_timed):
        click.echo("The machine was busy. Waits for a core were taken off the longest timed calls, so trust only p50.")
        click.echo("Latencies and profiled rows still include those waits.")
    click.echo()


def _is_worth_a_line(row: Percentiles, *, are_stages_timed: bool) -> bool:
    """Timed calls stand in for the profile of a whole stage. The fences around a node mostly take no time."""
    if row.source == Source.TIMED:
        return True
    return not are_stages_timed if row.is_whole or row.category == "Session" else row.p50 > 0


def _print_side_by_side(owners: Sequence[Owner], rows: Sequence[Sequence[Percentiles]]) -> None:
    click.echo(printable(f"A is {_name(owners[0])}, B is {_name(owners[1])}"))
    figures = ["p50 A", "p50 B", "p99 A", "p99 B", "p50 B/A", "change"]
    changes, cells = by_change(*rows), []
    for change in changes:
        row, before, after = change.either, change.before, change.after
        times = [_time(side, figure) for figure in ("p50", "p99") for side in (before, after)]
        ratio = f"{after.p50 / before.p50:.2f}x" if before and after and before.p50 else None
        cells.append([row.source, row.stage, row.name, *times, ratio, signed_duration(change.added)])
    most = _most_rows([change.either for change in changes])
    print_table(["source", "stage", "name", *figures], cells, figures=figures, most=most)


def _print_in_turn(owners: Sequence[Owner], rows: Sequence[Sequence[Percentiles]]) -> None:
    """One side, or the many candidates of one run."""
    first = owners[0]
    if len(owners) > 1:
        click.echo(f"Run {first.run}")
    else:
        click.echo(printable(f"Profile {first.profile}" if first.profile else _name(first)))
    named = [(owner.candidate, row) for owner, own in zip(owners, rows, strict=True) for row in own]
    timed = list(dict.fromkeys(row.key for _, row in named if row.source == Source.TIMED))
    named.sort(key=lambda each: timed.index(each[1].key) if each[1].source == Source.TIMED else len(timed))
    figures = ["p50", "p90", "p99", "max"]
    columns = ["source", "stage", "name", *(["candidate"] if len(owners) > 1 else []), "count", *figures]
    cells = []
    for candidate, row in named:
        whose = [candidate] if len(owners) > 1 else []
        cells.append([row.source, row.stage, row.name, *whose, row.count, *(_time(row, each) for each in figures)])
    print_table(columns, cells, figures=figures, most=_most_rows([row for _, row in named]))


def _name(owner: Owner) -> str:
    return owner.profile or f"{owner.candidate} in run {owner.run}"


def _most_rows(rows: Sequence[Percentiles]) -> int:
    return MOST_PROFILED_ROWS + sum(row.source == Source.TIMED for row in rows)


def _time(row: Percentiles | None, figure: str) -> str | None:
    nanoseconds = getattr(row, figure, None)
    return None if nanoseconds is None else duration(nanoseconds)
