"""Turns findings, profiles and errors into the cuts that are worth trying first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ort_bisect.shrink.graph import Cut
from ort_bisect.shrink.names import mentioned
from ort_bisect.shrink.strategy import Leads
from ort_bisect.shrink.whole import CopiedStage, Whole
from ort_profiles.findings.kind import Cause, GraphRewrite, OperatorCode
from ort_profiles.findings.kinds import kind_of, pointer_of
from ort_profiles.findings.side import Node, Side
from ort_profiles.records import Finding, Row

MOST_GUESSES = 3
NODES_BESIDE = (1, 2, 4)


def from_failure(whole: Whole, message: str) -> Leads:
    named = frozenset(mentioned(message)) & whole.graph.nodes
    return Leads([named], is_located=True) if named else Leads()


def from_changed_output(finding: Finding, among: Cut) -> Leads:
    pointer = pointer_of(finding)
    names = pointer.nodes if isinstance(pointer, OperatorCode | GraphRewrite) else []
    guess = frozenset(mentioned(" ".join(names))) & among
    return Leads([guess] if guess else [], is_located=bool(guess), is_fusion=len(guess) > 1, among=among)


def around_last(upstream: Cut) -> Leads:
    """The leads for a missing output: its maker was probably fused with the nodes that read it."""
    return Leads([frozenset(sorted(upstream)[-1:])], is_located=True, is_fusion=True)


def from_slowdown(whole: Whole, cause: Finding | None, good: Side, bad: Side) -> Leads:
    before, after = _Optimised(whole, good), _Optimised(whole, bad)
    pointer = pointer_of(cause) if cause else None
    if isinstance(pointer, OperatorCode) and (guesses := _slower_node(pointer, after)):
        return Leads(guesses, is_located=True)
    if isinstance(pointer, GraphRewrite) and (guesses := _changed_groups(pointer, before, after)):
        return Leads(guesses, is_located=True)
    return Leads(_heaviest(after))


def is_lost_between_stages(rows: Sequence[Row]) -> bool:
    """Whether the stages alone seem to explain less than half of a table's slowdown. A lead needs no proof."""
    rises = [max(0, row.bad - row.good) for row in rows if row.alone]
    return bool(rises) and sum(rises) < (rows[0].bad - rows[0].good) / 2


def between_stages(whole: Whole, times_alone: Sequence[float], bad: Side | None) -> Leads:
    """The leads for a loss of overlap: the main work of the two slowest stages, and then all of those two."""
    slowest = sorted(range(len(whole.stages)), key=lambda place: -times_alone[place])[:2]
    first, second = (whole.stages[place] for place in sorted(slowest))
    costs = _Optimised(whole, bad).dearest if bad else {}
    uploader, beside = _uploader(first), _heaviest_first(second, costs)
    guesses = []
    for count in NODES_BESIDE:
        ends = frozenset([*(uploader or _heaviest_first(first, costs)[:count]), *beside[:count]])
        guesses.append(whole.graph.with_paths(ends, whole.graph.nodes))
    return Leads(list(dict.fromkeys([*guesses, first.nodes | second.nodes])), small_enough=guesses)


def _uploader(stage: CopiedStage) -> list[int]:
    """The first node that reads an input from the host, in a stage on a GPU."""
    if not (stage.model and stage.plan.uses_gpu):
        return []
    from_host = {each.name for each in stage.plan.inputs if not each.from_output} - {*stage.plan.device_inputs}
    return [number for number, names in stage.model.reads.items() if not from_host.isdisjoint(names)][:1]


def _heaviest_first(stage: CopiedStage, costs: Mapping[int, float]) -> list[int]:
    """A profile does not time the nodes on a GPU, so there the size of their weights decides."""
    weights = {number: stage.model.weight_count(number) if stage.model else 0 for number in stage.nodes}
    return sorted(stage.nodes, key=lambda number: (-costs.get(number, 0), -weights[number], number))


@dataclass(frozen=True)
class _Optimised:
    """Leads from the nodes of one candidate's profile back to those of the model."""

    whole: Whole
    side: Side

    @cached_property
    def nodes(self) -> list[Node]:
        """In the order that they ran."""
        return [node for nodes in self.side.nodes.values() for node in nodes]

    def source(self, node: Node) -> int | None:
        return next((each for each in mentioned(node.name) if each in self.whole.graph.nodes), None)

    @cached_property
    def fates(self) -> dict[int, Node]:
        """What has become of each node whose name lives on."""
        return {source: node for node in self.nodes if (source := self.source(node)) is not None}

    @cached_property
    def vanished(self) -> Cut:
        """The nodes that were fused into others. Constants that were folded while loading do not count."""
        models = [stage.model for stage in self.whole.stages if stage.model]
        run = {maker for model in models for name, maker in model.makers.items() if name not in model.constants}
        return frozenset(run - self.fates.keys())

    @cached_property
    def dearest(self) -> dict[int, float]:
        """The times of each stage's slowest nodes, by the model's nodes that they were made from."""
        costs: dict[int, float] = {}
        for nodes in self.side.nodes.values():
            timed = sorted((node for node in nodes if node.is_timed), key=lambda node: -node.cost.median)
            for node in timed[: max(NODES_BESIDE)]:
                costs |= {number: node.cost.median for cut in self.made_from(node)[:1] for number in cut}
        return costs

    def made_from(self, node: Node) -> list[Cut]:
        """Guesses at the model's nodes that became this one. One whose name is lost is placed by its neighbours."""
        graph, source = self.whole.graph, self.source(node)
        if source is not None:
            group = graph.connected([source], self.vanished)
            alike = [each for each in sorted(group) if self.whole.op_type(each) == node.op_type.removeprefix("Fused")]
            alone = frozenset([source] if source in alike or "_in_" in node.name else alike[:1])
            return _distinct([alone, group])
        place = self.nodes.index(node)
        earlier, later = (
            [source for each in run if (source := self.source(each)) is not None][:1]
            for run in (reversed(self.nodes[:place]), self.nodes[place:])
        )
        touching = [*(graph.producers[each] for each in later), *(graph.consumers[each] for each in earlier)]
        starts = [start for nodes in touching or [self.vanished] for start in sorted(nodes & self.vanished)]
        return _distinct(graph.connected([start], self.vanished) for start in starts)


def _slower_node(operator: OperatorCode, after: _Optimised) -> list[Cut]:
    nodes = [node for node in after.nodes if node.op_type == operator.op_type]
    worst = max(nodes, key=lambda node: (node.name in operator.nodes, node.cost.median), default=None)
    return after.made_from(worst) if worst else []


def _changed_groups(rewrite: GraphRewrite, before: _Optimised, after: _Optimised) -> list[Cut]:
    """Nodes that fare differently on the two sides, with those that were fused along with them. Dearest first."""
    graph, types = after.whole.graph, {*rewrite.added, *rewrite.removed}
    changed, costs = set(), {}
    for number in before.fates.keys() | after.fates.keys():
        fates = [side.fates[number] for side in (before, after) if number in side.fates]
        costs[number] = max(each.cost.median for each in fates)
        if (len(fates) == 1 or fates[0].op_type != fates[1].op_type) and any(each.op_type in types for each in fates):
            changed.add(number)
    fused = (before.vanished & after.vanished) | changed
    groups = {graph.connected([number], fused) for number in changed}
    ranked = sorted(groups, key=lambda group: (-sum(costs.get(each, 0) for each in group), min(group)))
    by_kinds = {frozenset(graph.kinds[each] for each in group): group for group in reversed(ranked)}
    gained = [node for node in after.nodes if node.op_type in rewrite.added]
    dearest = after.made_from(max(gained, key=lambda node: node.cost.median)) if gained else []
    return _distinct([*(group for group in ranked if group in by_kinds.values()), *dearest])


def _heaviest(after: _Optimised) -> list[Cut]:
    """For a loss that no operator accounts for: the heaviest node alone, that of each stage, and the heaviest two."""
    ranked = sorted(after.fates, key=lambda number: -after.fates[number].cost.median)
    of_stages = {after.whole.stage_of(number): number for number in reversed(ranked)}
    return _distinct(map(frozenset, (ranked[:1], of_stages.values(), ranked[:2])))


def _distinct(guesses: Iterable[Cut]) -> list[Cut]:
    return [guess for guess in dict.fromkeys(guesses) if guess][:MOST_GUESSES]


def is_same_cause(cause: Finding, findings: Sequence[Finding]) -> bool:
    """Whether the first of a cut's findings to name operators names those of the whole."""
    named = next(filter(None, map(operators_of, findings)), set())
    return not named.isdisjoint(operators_of(cause))


def operators_of(finding: Finding) -> set[str]:
    """The types of operator that a finding blames for a loss of time."""
    if kind_of(finding).cause is not Cause.OPERATORS:
        return set()
    pointer = pointer_of(finding)
    if isinstance(pointer, GraphRewrite) and finding.share:
        return {*pointer.added, *pointer.removed}
    return {pointer.op_type} if isinstance(pointer, OperatorCode) else set()
