"""The optimised graph holds other operators: a fusion or layout change came or went, or casts or copies were added."""

from collections.abc import Iterator
from itertools import groupby

from ort_profiles.findings.comparison import Comparison, Operator, change, listed
from ort_profiles.records import Finding

_ADVICE_BY_ADDED_TYPE = {
    ("MemcpyFromHost", "MemcpyToHost"): "Copies surround nodes that run on the CPU: log_severity_level=0 lists those.",
    ("Cast",): "Casts are added around operators with no kernel for a type: try that part of the model in float32.",
    ("ReorderInput", "ReorderOutput", "Transpose"): "Try graph_optimization_level=extended, which keeps the layout.",
}
_ADVICE = (
    "Save both graphs with optimized_model_filepath, and try a lower graph_optimization_level or disabled_optimizers."
)


def find(comparison: Comparison) -> Iterator[Finding]:
    for stage, operators in groupby(comparison.operators, lambda operator: operator.stage):
        changed = [operator for operator in operators if operator.gained]
        if changed:
            yield _finding(comparison, stage, changed)


def _finding(comparison: Comparison, stage: str | None, changed: list[Operator]) -> Finding:
    changed.sort(key=lambda operator: -abs(operator.costs[1].median - operator.costs[0].median))
    added = {each.op_type: each.gained for each in changed if each.gained > 0}
    removed = {each.op_type: -each.gained for each in changed if each.gained < 0}
    parts = (
        f"{verb} {listed((f'{count} {op_type}' for op_type, count in counts.items()), 6)}"
        for verb, counts in (("gained", added), ("lost", removed))
        if counts
    )
    text = f"The graph{comparison.in_stage(stage)} {' and '.join(parts)}."
    cost = None
    if all(operator.is_timed for operator in changed):
        good, bad = (sum(_time_of_changed_nodes(operator, side) for operator in changed) for side in (0, 1))
        cost = bad - good
        text += f" Their time went {change(good, bad)}.{comparison.part_of_slowdown(cost)}"
    advice = next(
        (advice for types, advice in _ADVICE_BY_ADDED_TYPE.items() if next(iter(added), "") in types), _ADVICE
    )
    return comparison.finding(
        "graph-changed",
        " for ".join(listed(types) for types in (added, removed) if types),
        text,
        advice,
        cost,
        stage=stage,
        added=[*added],
        removed=[*removed],
    )


def _time_of_changed_nodes(operator: Operator, side: int) -> float:
    """Nodes that both sides have are left to `slower-op`."""
    kept = {pair[side].name for pair in operator.same_nodes}
    return sum(node.cost.median for node in (operator.good, operator.bad)[side] if node.name not in kept)
