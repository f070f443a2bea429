"""An operator that takes longer than it did."""

from collections.abc import Iterator
from functools import partial

from ort_common.sentences import NOTHING, Sentence, joined, named, node_name, say
from ort_profiles.findings.comparison import SHRINK, Comparison, Operator, stage_figure
from ort_profiles.findings.kind import Cause, FindingKind, OperatorCode, names_in
from ort_profiles.findings.side import ORT_CLOCK_TICK_NS, Cost, Node
from ort_profiles.records import Finding

NOISE_RATIO = 1.35
"""On a quiet machine, one operator's median differed by up to 1.30 times among 60 processes of one release."""
SMALL_PART, NOISE_RATIO_OF_SMALL = 0.1, 3.0
"""Small operators that mostly move memory differ far more, so a change of under a tenth of an item needs this."""
PART_OF_MEASURED = 0.2
"""A change is not small if it makes up this much of a slowdown that samples have measured."""
EXCUSED_DRIFT = 1.5
"""When every other operator is slower too, up to this much is put down to the machine."""

KIND = FindingKind(
    name="slower-op",
    gain="faster-op",
    cause=Cause.OPERATORS,
    points_at=lambda finding: OperatorCode(finding.subject, names_in(finding, "node")),
)


def find(comparison: Comparison) -> Iterator[Finding]:
    for operator in comparison.operators:
        is_slower = partial(_is_slower, comparison, _drift(comparison, operator))
        pairs = [(good, bad) for good, bad in operator.same_nodes if bad.is_timed]
        if operator.is_timed and not operator.gained and is_slower(*operator.costs):
            (good, bad), nodes = operator.costs, len(operator.bad)
        else:
            pairs = [(good, bad) for good, bad in pairs if is_slower(good.cost, bad.cost)]
            good, bad = Cost.total(pair[0].cost for pair in pairs), Cost.total(pair[1].cost for pair in pairs)
            nodes = len(pairs)
        if comparison.is_material(bad.median - good.median):
            yield _finding(comparison, operator, good, bad, nodes, _worst(pairs, operator))


def _is_slower(comparison: Comparison, drift: float, good: Cost, bad: Cost) -> bool:
    small = (
        min(SMALL_PART, PART_OF_MEASURED * (comparison.measured_ratio - 1)) if comparison.measured_ratio else SMALL_PART
    )
    is_small = bad.median - good.median < small * comparison.good.time_per_item
    noise_ratio = NOISE_RATIO_OF_SMALL if is_small else NOISE_RATIO * drift
    return comparison.is_slower(good, bad, noise_ratio, blur=good.calls * ORT_CLOCK_TICK_NS)


def _drift(comparison: Comparison, suspect: Operator) -> float:
    """The least that any other operator slowed, of those that take long enough to tell."""
    ratios = [
        other.costs[1].median / other.costs[0].median
        for other in comparison.operators
        if other is not suspect and other.is_timed and not other.gained
        if other.costs[0].median > 5 * ORT_CLOCK_TICK_NS * other.costs[0].calls
    ]
    return min(max(min(ratios, default=1), 1), EXCUSED_DRIFT)


def _worst(pairs: list[tuple[Node, Node]], operator: Operator) -> Node:
    if pairs:
        return max(pairs, key=lambda pair: pair[1].cost.median - pair[0].cost.median)[1]
    return max(operator.bad, key=lambda node: node.cost.median)


def _finding(comparison: Comparison, operator: Operator, good: Cost, bad: Cost, nodes: int, worst: Node) -> Finding:
    cost = bad.median - good.median
    if not worst.name:
        which = say("unnamed nodes")
    elif nodes == 1:
        which = say("node {node}", node=node_name(worst.name))
    else:
        which = say("{count} nodes, most of all {node}", count=nodes, node=node_name(worst.name))
    text = say(
        "{op_type}{where} {slowed}: {which}{inputs}.",
        op_type=named(operator.op_type),
        where=comparison.in_stage(operator.stage),
        slowed=comparison.slowed(good.median, bad.median),
        which=which,
        inputs=_inputs(worst),
    )
    return comparison.finding(
        KIND,
        named(operator.op_type),
        joined([text, _other_inputs(comparison, operator, worst), comparison.part_of_slowdown(cost)]),
        SHRINK,
        cost,
        stage=stage_figure(operator.stage),
        good_ns=round(good.median),
        bad_ns=round(bad.median),
        nodes=nodes,
        node=node_name(worst.name),
        inputs=named(worst.shape) if worst.shape else None,
    )


def _inputs(node: Node) -> Sentence:
    if node.name and len(node.shapes) > 1:
        return say(" on {shape}, the costliest of {count} shapes", shape=named(node.shape), count=len(node.shapes))
    return say(" on {shape}", shape=named(node.shape)) if node.shape else NOTHING


def _other_inputs(comparison: Comparison, operator: Operator, worst: Node) -> Sentence:
    others = [node for node in operator.good if node.name == worst.name and node.shapes]
    if not (worst.shapes and others) or any(set(node.shapes) & set(worst.shapes) for node in others):
        return NOTHING
    when = comparison.worded("Before", "Afterwards")
    return say("{when}, its inputs were others: {shape}.", when=when, shape=named(others[0].shape))
