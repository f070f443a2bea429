"""Finds the first node whose result differs between two candidates.

A tensor can be seen only by making it an output, which undoes any fusion that would swallow it. A difference that is
seen is therefore real, but an agreement may only mean that the faulty fusion was undone. Many tensors are exposed at
once for as long as that does not change the differing value. After that they are exposed one at a time, by halving.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from graphlib import TopologicalSorter
from operator import or_
from pathlib import Path

from ort_harness.model.files import read_model
from ort_harness.model.walk import read_names
from ort_harness.plan import Plan, StagePlan, recorded_name

MOST_AT_ONCE = 32
"""How many tensors a probe may expose. Each is kept in memory and written to disk."""
MOST_PROBES = 20


@dataclass(frozen=True)
class Maker:
    """The node that makes a tensor."""

    stage: str
    node: str
    op_type: str
    tensor: str
    inputs: Sequence[str]
    """The recorded names of the tensors that it reads."""
    reads_state: bool = False
    """Whether one of them is fed back from an earlier call."""


@dataclass(frozen=True)
class Seen:
    """What a probe found. A tensor that is in neither set could not be judged."""

    differing: Collection[str] = ()
    agreeing: Collection[str] = ()
    is_disturbed: bool = True
    """Whether exposing them changed the tensor that is followed, on either side."""


Probe = Callable[[Sequence[str], str], Seen]
"""Runs both sides with these tensors exposed, and the one that is followed."""


@dataclass(frozen=True)
class FirstDifference:
    maker: Maker
    fused_with: Sequence[Maker] = ()
    """The makers of its inputs, if exposing those makes the difference go."""


class Flow:
    """The tensors of all stages by their recorded names, each after those that it is made from.

    A set of tensors is a bit mask, so that each of thousands can keep the set of its ancestors.
    """

    def __init__(self, makers: Mapping[str, Maker]) -> None:
        self.makers = makers
        self.inputs = {name: [i for i in dict.fromkeys(maker.inputs) if i in makers] for name, maker in makers.items()}
        self.order = list(TopologicalSorter(self.inputs).static_order())
        self._bits = {name: 1 << position for position, name in enumerate(self.order)}
        self.ancestors: dict[str, int] = {}
        for name in self.order:
            self.ancestors[name] = self.with_ancestors(self.inputs[name])

    def only(self, names: Iterable[str]) -> int:
        return reduce(or_, (self._bits[name] for name in names), 0)

    def with_ancestors(self, names: Iterable[str]) -> int:
        return reduce(or_, (self.ancestors[name] | self._bits[name] for name in names), 0)

    def spread(self, among: int, most: int) -> list[str]:
        """Up to `most` tensors that divide the set evenly, by how much of it each would clear if it agreed."""
        clears = {
            name: (self.with_ancestors([name]) & among).bit_count() for name in self.order if self._bits[name] & among
        }
        if len(clears) <= most:
            return list(clears)
        aims = (len(clears) * step / (most + 1) for step in range(1, most + 1))
        chosen = {min(clears, key=lambda name: abs(clears[name] - aim)) for aim in aims}
        return [name for name in clears if name in chosen]


def read_flow(plan: Plan, recorded: Collection[str]) -> Flow:
    """The flow of a plan. A function stage counts as one node, which makes its own of the `recorded` outputs."""
    makers: dict[str, Maker] = {}
    earlier: list[str] = []
    for stage in plan.stages:
        prefix = recorded_name(plan, stage.name, "")
        own = [name for name in recorded if name.startswith(prefix)]
        if stage.model:
            makers |= _makers(plan, stage, recorded)
        else:
            makers |= {
                name: Maker(stage.name, stage.name, "function", name.removeprefix(prefix), earlier) for name in own
            }
        earlier = own if stage.function else [prefix + name for name in stage.outputs]
    return Flow(makers)


def _makers(plan: Plan, stage: StagePlan, recorded: Collection[str]) -> dict[str, Maker]:
    """The makers of a model's tensors, by their recorded names."""
    fed = {}
    for each in stage.inputs:
        if each.from_stage and each.from_output is not None:
            fed[each.name] = [recorded_name(plan, each.from_stage, each.from_output)]
        elif each.from_stage:  # Any of a function's outputs may feed it.
            fed[each.name] = [name for name in recorded if name.startswith(f"{each.from_stage}.")]
    makers = {}
    for node in read_model(Path(str(stage.model)), to_edit=True).graph.node:
        if node.op_type != "Constant":
            reads = read_names(node)
            inputs = [key for name in reads for key in fed.get(name, [recorded_name(plan, stage.name, name)])]
            reads_state = any(name in stage.state for name in reads)
            for name in filter(None, node.output):
                maker = Maker(stage.name, node.name, node.op_type, name, inputs, reads_state)
                makers[recorded_name(plan, stage.name, name)] = maker
    return makers


def first_difference(flow: Flow, differing: str, probe: Probe) -> FirstDifference | None:
    """Follows a tensor that differs back to where that begins. None if the probes do not settle it."""
    suspects, most = flow.ancestors[differing], MOST_AT_ONCE
    for _ in range(MOST_PROBES):
        if not flow.inputs[differing]:
            return FirstDifference(flow.makers[differing])
        is_last = not suspects
        exposed = flow.spread(suspects, most) if suspects else flow.inputs[differing]
        seen = probe(exposed, differing)
        if earlier := next((name for name in exposed if name in seen.differing), None):
            differing = earlier
            suspects = flow.ancestors[earlier] if is_last else flow.ancestors[earlier] & suspects
        if seen.is_disturbed and len(exposed) > 1 and not is_last:
            most = 1
            continue
        suspects &= ~(flow.only(exposed) | flow.with_ancestors(name for name in exposed if name in seen.agreeing))
        inputs = flow.inputs[differing]
        if suspects or not set(inputs) <= set(exposed):
            continue
        if differing in seen.agreeing:
            # A fusion with its inputs is to blame only if the difference comes back when they are hidden again.
            if differing not in probe([], differing).differing:
                return None
            return FirstDifference(flow.makers[differing], [flow.makers[name] for name in inputs])
        return FirstDifference(flow.makers[differing]) if differing in seen.differing else None
    return None
