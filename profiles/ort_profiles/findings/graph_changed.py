"""The optimised graph holds other operators: a fusion or layout change came or went, or casts or copies were added."""

from collections.abc import Iterator
from itertools import groupby

from ort_profiles.findings.comparison import SHRINK, Comparison, Operator, listed
from ort_profiles.records import Finding

_OPTIMISER_SETTINGS = (".graph_optimization_level", ".disabled_optimizers")
_LAYOUT_TYPES = {"ReorderInput", "ReorderOutput"}
_KEEP_LAYOUT = 'To keep the layout, give the stage session_options.graph_optimization_level = "extended".'


def find(comparison: Comparison) -> Iterator[Finding]:
    for stage, operators in groupby(comparison.operators, lambda operator: operator.stage):
        changed = [operator for operator in operators if operator.gained]
        if changed:
            yield _finding(comparison, stage, changed)


def _finding(comparison: Comparison, stage: str | None, changed: list[Operator]) -> Finding:
    changed.sort(key=lambda operator: -abs(operator.costs[1].median - operator.costs[0].median))
    added = {each.op_type: each.gained for each in changed if each.gained > 0}
    removed = {each.op_type: -each.gained for each in changed if each.gained < 0}
    advice = _KEEP_LAYOUT if any(each.op_type in _LAYOUT_TYPES and not each.good for each in changed) else SHRINK
    removed, added = comparison.in_order(removed, added)
    parts = (
        f"{verb} {listed((f'{count} {op_type}' for op_type, count in counts.items()), 6)}"
        for verb, counts in (("gained", added), ("lost", removed))
        if counts
    )
    text = f"The graph{comparison.in_stage(stage)} {' and '.join(parts)}."
    cost = None
    if all(operator.is_timed for operator in changed) and (comparison.is_worse or not comparison.measured_ratio):
        good, bad = (sum(_time_of_changed_nodes(operator, side) for operator in changed) for side in (0, 1))
        cost = bad - good
        text += f" Their time went {comparison.change(good, bad)}."
        text += comparison.part_of_slowdown(cost) if comparison.is_material(cost) else ""
    return comparison.finding(
        "graph-changed",
        " for ".join(listed(types) for types in (added, removed) if types),
        text,
        "" if _was_asked_for(comparison) else advice,
        cost,
        stage=stage,
        added=[*added],
        removed=[*removed],
    )


def _was_asked_for(comparison: Comparison) -> bool:
    """Whether the two sides were told to optimise differently."""
    good, bad = (
        [value for key, value in side.profile.context.settings.items() if key.endswith(_OPTIMISER_SETTINGS)]
        for side in (comparison.good, comparison.bad)
    )
    return good != bad


def _time_of_changed_nodes(operator: Operator, side: int) -> float:
    """Nodes that both sides have are left to `slower-op`."""
    kept = {pair[side].name for pair in operator.same_nodes}
    return sum(node.cost.median for node in (operator.good, operator.bad)[side] if node.name not in kept)
