"""The operators and kernels that account for a change in time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ort_bisect.share.report.table import Table, ratio_text
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.side import Cost, Side
from ort_profiles.units import duration, signed_duration

MOST_CHANGES = 20


@dataclass(frozen=True)
class TimePerItem:
    """An operator's or a kernel's time per item on each side."""

    stage: str | None
    name: str
    good: float
    bad: float

    @property
    def added(self) -> float:
        return self.bad - self.good


def operators(sides: Sequence[Side], comparison: Comparison | None) -> list[TimePerItem]:
    if not comparison:
        return _largest(
            TimePerItem(stage, op_type, 0, Cost.total(n.cost for n in nodes if n.op_type == op_type).median)
            for side in sides
            for stage, nodes in side.nodes.items()
            for op_type in {node.op_type: None for node in nodes if node.is_timed}
        )
    timed = (operator for operator in comparison.operators if operator.is_timed)
    return _largest(TimePerItem(each.stage, each.op_type, each.costs[0].median, each.costs[1].median) for each in timed)


def kernels(sides: Sequence[Side], comparison: Comparison | None) -> list[TimePerItem]:
    alone = ((stage, dict[str, Cost](), costs) for side in sides for stage, costs in side.kernels.items())
    return _largest(
        TimePerItem(stage, name, *(side[name].median if name in side else 0 for side in (good, bad)))
        for stage, good, bad in (comparison.kernels() if comparison else alone)
        for name in good | bad
    )


def table_of(changes: Sequence[TimePerItem], what: str, names: Sequence[str]) -> Table:
    if len(names) < 2:
        rows = [[change.stage or "", change.name, duration(change.bad)] for change in changes]
        return Table(["Stage", what, "Per item"], rows, text_columns=2)
    rows = [
        [
            each.stage or "",
            each.name,
            duration(each.good),
            duration(each.bad),
            signed_duration(each.added),
            ratio_text(each.good, each.bad),
        ]
        for each in changes
    ]
    return Table(["Stage", what, *names, "Change", "Ratio"], rows, text_columns=2)


def _largest(changes: Iterable[TimePerItem]) -> list[TimePerItem]:
    return sorted(changes, key=lambda change: -abs(change.added))[:MOST_CHANGES]
