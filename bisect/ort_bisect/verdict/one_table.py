"""Several candidates that were compared with one become one table."""

from collections.abc import Sequence

from ort_bisect.verdict.tables import as_text
from ort_profiles.records import CandidateLevel, ComparedFigures

Lines = list[list[str]]


def as_texts(comparisons: Sequence[ComparedFigures], candidates: Sequence[CandidateLevel]) -> list[Lines]:
    """Each table's headings, then its rows. Steps that have different starts keep a table each."""
    filled = [each for each in comparisons if each.rows]
    if len(filled) < 2 or len({each.good for each in filled}) > 1:
        return list(map(as_text, filled))
    filled.sort(key=lambda each: _place(each.bad, candidates))
    tables = [{row[0]: row[1:] for row in as_text(each)[1:]} for each in filled]
    lines = [["", "candidate", "measured", "ratio", "95% interval"]]
    for figure in dict.fromkeys(name for table in tables for name in table):
        having = [(each.bad, table[figure]) for each, table in zip(filled, tables, strict=True) if figure in table]
        lines.append([figure, filled[0].good, having[0][1][0], "", ""])
        lines += [["", name, *cells[1:]] for name, cells in having]
    return [lines]


def _place(shown: str, candidates: Sequence[CandidateLevel]) -> int:
    """The position of the candidate that a table names. A commit is shown by the start of its id."""
    places = [at for at, each in enumerate(candidates) if each.name == shown]
    places += [at for at, each in enumerate(candidates) if each.kind == "commit" and each.name[:10] in shown]
    return places[0] if places else len(candidates)
