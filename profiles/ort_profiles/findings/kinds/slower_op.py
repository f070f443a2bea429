"""An operator that takes longer than it did."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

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
NEARLY_ALL = 0.9
"""Nodes that make up this much of their operator's slowdown are named without the others."""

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
        slower = [(good, bad) for good, bad in pairs if is_slower(good.cost, bad.cost)]
        costs = Cost.total(good.cost for good, _ in slower), Cost.total(bad.cost for _, bad in slower)
        is_slower_as_a_whole = operator.is_timed and not operator.gained and is_slower(*operator.costs)
        if is_slower_as_a_whole and _rise(*costs) < NEARLY_ALL * _rise(*operator.costs):
            if comparison.is_material(_rise(*operator.costs)):
                yield _finding(comparison, operator, *operator.costs, len(operator.bad), _worst_of_all(operator))
        elif comparison.is_material(_rise(*costs)):
            yield _finding(comparison, operator, *costs, len(slower), _worst(slower))


def _rise(good: Cost, bad: Cost) -> float:
    return bad.median - good.median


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


def _worst(pairs: list[tuple[Node, Node]]) -> Node:
    return max(pairs, key=lambda pair: _rise(pair[0].cost, pair[1].cost))[1]


def _worst_of_all(operator: Operator) -> Node:
    """The node that slowed most. One that was renamed or has other sizes is held against the mean of such nodes."""
    before = {bad.name: good.cost.median for good, bad in operator.same_nodes}
    unpaired = [node.cost.median for node in operator.good if node.name not in before]
    usual = fmean(unpaired) if unpaired else 0
    return max(operator.bad, key=lambda node: node.cost.median - before.get(node.name, usual))


def _finding(comparison: Comparison, operator: Operator, good: Cost, bad: Cost, nodes: int, worst: Node) -> Finding:
    cost, (good_ns, bad_ns) = bad.median - good.median, comparison.unstretched(good.median, bad.median)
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
        slowed=comparison.slowed(good_ns, bad_ns),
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
        good_ns=round(good_ns),
        bad_ns=round(bad_ns),
        nodes=nodes,
        node=node_name(worst.name),
        inputs=named(worst.shape) if worst.shape else None,
    )


def _inputs(node: Node) -> Sentence:
    if node.name and len(node.shapes) > 1:
        return say(" on {shape}, the costliest of {count} shapes", shape=named(node.shape), count=len(node.shapes))
    return say(" on {shape}", shape=named(node.shape)) if node.shape else NOTHING


def _changed_type(good: Node, bad: Node) -> tuple[str, str] | None:
    """Each side's element type, in the first input where they differ."""
    return next((pair for pair in zip(good.element_types, bad.element_types, strict=False) if pair[0] != pair[1]), None)


def _other_inputs(comparison: Comparison, operator: Operator, worst: Node) -> Sentence:
    others = [node for node in operator.good if node.name == worst.name and node.shapes]
    if not (worst.shapes and others) or any(set(node.shapes) & set(worst.shapes) for node in others):
        return NOTHING
    if others[0].sizes & worst.sizes and (types := _changed_type(others[0], worst)):
        before, after = comparison.in_order(*types)
        return say("It now runs in {after}, where it ran in {before}.", after=named(after), before=named(before))
    when = comparison.worded("Before", "Afterwards")
    return say("{when}, its inputs were others: {shape}.", when=when, shape=named(others[0].shape))
