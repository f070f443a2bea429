"""What the store holds, on stdout: rows as a table, CSV or JSON, and findings."""

import csv
import json
import math
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

import click
from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ort_profiles.records import Finding
from ort_profiles.text import printable

MOST_TABLE_ROWS = 1000
_PIPE_WIDTH = 10_000
_NARROWEST_TEXT = 10
_FORMULA_STARTS = ("=", "+", "-", "@")

Cells = Sequence[object]


def print_parts(parts: Iterable[RenderableType]) -> None:
    """Print each part. In a pipe, sentences stay on one line, so that they can be pasted and searched."""
    console = Console(width=None if sys.stdout.isatty() else 120)
    with console.capture() as captured:
        for part in parts:
            console.print(part, soft_wrap=isinstance(part, Text) and not console.is_terminal)
    click.echo(re.sub(r"(?m) +$", "", captured.get()), nl=False, color=console.is_terminal)


def print_table(
    columns: Sequence[str], rows: Iterable[Cells], *, figures: Collection[str] = (), most: int = MOST_TABLE_ROWS
) -> None:
    """Numbers, and the columns named in `figures`, are aligned right and never folded."""
    shown = list(islice(rows, most + 1))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, column in enumerate(columns):
        is_figure = column in figures or any(isinstance(row[position], int | float) for row in shown)
        table.add_column(
            Text(_text(column)), justify="right" if is_figure else "left", no_wrap=is_figure, overflow="fold"
        )
    for row in shown[:most]:
        table.add_row(*(Text(_text(value)) for value in row))
    # Rich would cut figures short to fit. Where folding texts is not enough, the terminal may wrap whole lines.
    narrowest = sum(2 + (_widest(column) if column.no_wrap else _NARROWEST_TEXT) for column in table.columns)
    Console(width=None if Console().is_terminal and Console().width >= narrowest else _PIPE_WIDTH).print(table)
    if len(shown) > most:
        click.echo(f"These are the first {most} rows. --csv and --json give them all.", err=True)


def render_findings(findings: Sequence[Finding]) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(justify="right")
    grid.add_column(overflow="fold")
    for rank, finding in enumerate(findings, 1):
        text = Text.assemble((printable(finding.kind), "bold"), ": ", printable(finding.text))
        if finding.advice:
            text.append(f"\n{printable(finding.advice)}", "dim")
        grid.add_row(f"{rank}.", text)
    return grid


def print_csv(columns: Sequence[str], rows: Iterable[Cells]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows(map(_csv_cell, row) for row in rows)


def print_json_rows(columns: Sequence[str], rows: Iterable[Cells]) -> None:
    keys = [
        name if name not in columns[:at] else f"{name}:{columns[:at].count(name)}" for at, name in enumerate(columns)
    ]
    lines = (json.dumps(dict(zip(keys, map(_json_cell, row), strict=True))) for row in rows)
    sys.stdout.write("[")
    sys.stdout.writelines(f",\n {line}" if position else line for position, line in enumerate(lines))
    click.echo("]")


def _widest(column: Column) -> int:
    return max(len(str(cell)) for cell in (column.header, *column.cells))


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return "" if value is None else printable(str(value))


def _csv_cell(value: object) -> str:
    """A value as text, quoted if a spreadsheet would run it as a formula."""
    text = _text(value)
    return f"'{text}" if isinstance(value, str) and text.lstrip().startswith(_FORMULA_STARTS) else text


def _json_cell(value: object) -> object:
    is_beyond_json = isinstance(value, bytes) or (isinstance(value, float) and not math.isfinite(value))
    return _text(value) if is_beyond_json else value
