"""A table of texts, whichever format shows it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The columns after these hold figures."""


def ratio_text(good: float | None, bad: float | None) -> str:
    return f"{bad / good:.2f}x" if good and bad else ""
