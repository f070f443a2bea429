"""A table of texts, whichever format shows it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The columns after these hold figures."""

    def without_empty_columns(self) -> "Table":
        kept = [at for at in range(len(self.columns)) if any(row[at] for row in self.rows)]
        rows = [[row[at] for at in kept] for row in self.rows]
        return Table([self.columns[at] for at in kept], rows, sum(at < self.text_columns for at in kept))


def ratio_text(good: float | None, bad: float | None) -> str:
    return f"{bad / good:.2f}x" if good and bad else ""
