"""The optimised graph holds other operators: a fusion or layout change came or went, or casts or copies were added."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from ort_common.sentences import NOTHING, Sentence, joined, listed, named, say
from ort_profiles.findings.comparison import SHRINK, Comparison, Operator, stage_figure
from ort_profiles.findings.kind import Cause, FindingKind, GraphRewrite, names_in
from ort_profiles.records import Finding

_OPTIMISER_SETTINGS = (".graph_optimization_level", ".disabled_optimizers")
_LAYOUT_TYPES = {"ReorderInput", "ReorderOutput"}
_KEEP_LAYOUT = say('To keep the layout, give the stage session_options.graph_optimization_level = "extended".')

KIND = FindingKind(
    name="graph-changed",
    cause=Cause.OPERATORS,
    points_at=lambda finding: GraphRewrite(names_in(finding, "added"), names_in(finding, "removed"), nodes=[]),
    is_vague=True,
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
    advice = _KEEP_LAYOUT if any(each.op_type in _LAYOUT_TYPES and not each.good for each in changed) else SHRINK
    removed, added = comparison.in_order(removed, added)
    gained = say("gained {nodes}", nodes=counted_operators(added.items())) if added else NOTHING
    lost = say("lost {nodes}", nodes=counted_operators(removed.items())) if removed else NOTHING
    changes = joined([gained, lost], " and ")
    sentences = [say("The graph{where} {changes}.", where=comparison.in_stage(stage), changes=changes)]
    cost = None
    if all(operator.is_timed for operator in changed) and (comparison.is_worse or not comparison.measured_ratio):
        good, bad = (sum(_time_of_changed_nodes(operator, side) for operator in changed) for side in (0, 1))
        cost = bad - good
        sentences.append(say("Their time went {change}.", change=comparison.change(*comparison.unstretched(good, bad))))
        if comparison.is_material(cost):
            sentences.append(comparison.part_of_slowdown(cost))
    return comparison.finding(
        KIND,
        joined((listed(map(named, types), 4) for types in (added, removed)), " for "),
        joined(sentences),
        NOTHING if _was_asked_for(comparison) else advice,
        cost,
        stage=stage_figure(stage),
        added=[named(op_type) for op_type in added],
        removed=[named(op_type) for op_type in removed],
    )


def counted_operators(counts: Iterable[tuple[str, int]]) -> Sentence:
    """Such as `2 Mul, 1 Sigmoid`."""
    return listed((say("{count} {op_type}", count=count, op_type=named(op_type)) for op_type, count in counts), 6)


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
