"""A working copy of a workload, from which pieces are cut."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from onnx import ModelProto

from ort_bisect.share.allowed import runnable
from ort_bisect.share.models import redact_values
from ort_bisect.share.redaction import Redactor
from ort_bisect.shrink.graph import Cut, NodeGraph
from ort_bisect.shrink.model import StageModel
from ort_bisect.shrink.names import Renaming, name_for_people
from ort_harness.model import edits
from ort_harness.model.files import read_model
from ort_harness.outputs.comparing import Array
from ort_harness.plan import InputPlan, Plan, StagePlan

Recorder = Callable[[Plan, str, Collection[str]], list[dict[str, Array]]]
"""Records the values of some tensors of a stage, item by item. It leaves out those that are no arrays."""


@dataclass(frozen=True, eq=False)
class CopiedStage:
    """A stage of the working copy, with the values that were recorded in it so far."""

    plan: StagePlan
    model: StageModel | None
    """None for a function, which counts as one node."""
    nodes: Cut
    values: dict[str, list[Array]] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)
    """The tensors that were to be recorded. A sequence or a map is among these and has no values."""

    def input(self, name: str) -> InputPlan | None:
        return next((each for each in self.plan.inputs if each.name == name), None)


@dataclass(frozen=True)
class NodeOrigin:
    """Where a node is in the user's workload."""

    stage: str
    name: str


class Whole:
    """The whole workload, copied into a folder with its nodes numbered."""

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        record: Recorder,
        *,
        verbatim: bool,
        keeps_private_values: bool = False,
        origins: Mapping[str, NodeOrigin] | None = None,
    ) -> None:
        """`verbatim` keeps the models' names and local functions. `origins` are for a plan that is itself a piece.

        Options and variables are kept only if a bundle would hold them, or with `keeps_private_values`.
        """
        plan = plan if keeps_private_values else runnable(plan)
        self.keeps_private_values = keeps_private_values
        self.stages: list[CopiedStage] = []
        self.origins: dict[str, NodeOrigin] = {}
        self.verbatim, self._record, self._folder = verbatim, record, folder
        self._tensors: dict[str, Mapping[str, str]] = {}
        self._stage_names = {stage.name: f"stage{number}" for number, stage in enumerate(plan.stages, 1)}
        self.has_functions = any(stage.function for stage in plan.stages)
        for stage in plan.stages:
            self.stages.append(self._copy(stage, origins or {}))
        self.plan = replace(plan, builtin=False, stages=[stage.plan for stage in self.stages])

    def _copy(self, stage: StagePlan, origins: Mapping[str, NodeOrigin]) -> CopiedStage:
        first, name = sum(len(each.nodes) for each in self.stages), self._stage_names[stage.name]
        if not stage.model:
            return CopiedStage(replace(stage, name=name), None, frozenset([first]))
        proto = _read_tidied(Path(stage.model), inline=not self.verbatim)
        if not self.keeps_private_values:
            redact_values(proto, Redactor())
        former: Mapping[str, str] = {}
        if not self.verbatim:
            # A function finds its inputs, and is found, by name.
            kept = [*stage.outputs, *(each.name for each in stage.inputs)] if self.has_functions else []
            renaming = Renaming(proto, first, kept)
            self._tensors[stage.name], former = renaming.tensors, renaming.former_names
        self.origins |= {new: origins.get(old, NodeOrigin(stage.name, old)) for new, old in former.items()}
        inputs = [self._input(stage.name, each) for each in stage.inputs]
        model = StageModel(proto, Path(stage.model).parent, first, fed=[each.name for each in inputs])
        path = self._folder / f"{name}.onnx"
        model.save(model.extract(frozenset(model.nodes), {}), path)
        renamed = partial(self._tensors_of, stage.name)
        plan = replace(
            stage,
            name=name,
            model=str(path),
            inputs=inputs,
            outputs=renamed(stage.outputs),
            device_inputs=renamed(stage.device_inputs),
            device_outputs=renamed(stage.device_outputs),
        )
        return CopiedStage(plan, model, frozenset(model.nodes))

    def _input(self, stage: str, given: InputPlan) -> InputPlan:
        given = replace(given, name=self.tensor(stage, given.name))
        if not given.from_stage:
            return given
        output = given.from_output and self.tensor(given.from_stage, given.from_output)
        return replace(given, from_stage=self._stage_names[given.from_stage], from_output=output)

    def tensor(self, stage: str, name: str) -> str:
        """What the copy calls a tensor of the original."""
        return self._tensors.get(stage, {}).get(name, name)

    def _tensors_of(self, stage: str, names: Collection[str]) -> list[str]:
        return [self.tensor(stage, name) for name in names]

    @cached_property
    def graph(self) -> NodeGraph:
        nodes = [(stage.model, number) for stage in self.stages for number in sorted(stage.nodes)]
        return NodeGraph(
            [model.producers(number) if model else frozenset() for model, number in nodes],
            [model.kind(number) if model else number for model, number in nodes],
        )

    def stage_of(self, node: int) -> CopiedStage:
        return next(stage for stage in self.stages if node in stage.nodes)

    def op_type(self, node: int) -> str:
        model = self.stage_of(node).model
        return model.nodes[node].op_type if model else "function"

    def origin(self, node: int) -> NodeOrigin:
        stage = self.stage_of(node)
        name = name_for_people(stage.model.nodes[node]) if stage.model else str(stage.plan.function)
        return self.origins.get(name) or NodeOrigin(list(self._stage_names)[self.stages.index(stage)], name)

    def upstream(self, stage: CopiedStage, tensor: str) -> Cut:
        """The nodes, of any stage, that a tensor depends on."""
        maker = stage.model.makers.get(tensor) if stage.model else None
        own = stage.nodes if maker is None else self.graph.upstream([maker])
        return own.union(*(earlier.nodes for earlier in self.stages[: self.stages.index(stage)]))

    def completed(self, cut: Cut) -> Cut:
        """The cut, with the nodes that it cannot run without. Records the values that it must be fed."""
        for place, stage in reversed(list(enumerate(self.stages))):
            while stage.model and (more := self._inseparable(stage, stage.model, cut & stage.nodes) - cut):
                cut |= more
            # A function may read anything that the stage before it gives.
            if not stage.model and stage.nodes <= cut and place > 0:
                cut |= self.stages[place - 1].nodes
        return cut

    def _inseparable(self, stage: CopiedStage, model: StageModel, cut: Cut) -> Cut:
        """The cut, with the makers of its quantised weights and of the inlets that could not be recorded."""
        if not cut:
            return cut
        cut = model.with_quantised_weights(cut)
        inlets = model.inlets(cut)
        self.record(stage, [*inlets, *(name for name in model.outlets(cut) if not model.is_declared(name))])
        return cut.union(model.makers[name] for name in inlets if name not in stage.values and name in model.makers)

    def record(self, stage: CopiedStage, tensors: Collection[str]) -> None:
        if (model := stage.model) and (new := [name for name in tensors if name not in stage.asked]):
            items = self._record(self.plan, stage.plan.name, new)
            stage.asked.update(new)
            seen = [name for name in new if items and all(name in item for item in items)]
            stage.values.update({name: [model.as_declared(name, item[name]) for item in items] for name in seen})


def _read_tidied(path: Path, *, inline: bool) -> ModelProto:
    """The model with its nodes in order, its constants as weights and no notes. `inline` opens its local functions."""
    model = read_model(path, to_edit=True)
    if inline:
        model = edits.with_functions_inlined(model)
    edits.remove_notes(model)
    edits.sort_nodes(model.graph)
    edits.turn_constants_into_weights(model.graph)
    return model
