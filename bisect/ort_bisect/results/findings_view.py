"""Findings in the terminal."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ort_profiles.records import Finding
from ort_profiles.text import printable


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
