"""Runs two trials with inner tensors exposed, to follow a changed output back to its first node."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.measure.differences import Process, changed_outputs, whole_output
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.rounding import is_in_doubt
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_common.sentences import say
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.errors import BadWorkload, OutOfTime
from ort_harness.model.copies import exposing
from ort_harness.outputs.comparing import OutputChange
from ort_harness.outputs.first_difference import FirstDifference, Flow, Maker, Seen, first_difference, read_flow
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.measure import Measurement

_SUMS_OF_QUANTISED = ("MatMulInteger", "ConvInteger")


class Tracer:
    def __init__(self, sampler: Sampler, metric: Metric, sides: tuple[Process, Process]) -> None:
        self._sampler, self._metric, self._sides = sampler, metric, sides
        self._found: dict[str, FirstDifference] = {}
        self._followed = sides
        """The two processes in which the tensor that is followed was seen to differ."""
        self._most_calls: int | None = None
        """If set, probes feed a state back for only so many calls."""

    def origin(self, name: str, change: OutputChange) -> FirstDifference | None:
        try:
            with self._sampler.budget.interrupting():
                return self._origin(name, change)
        except OutOfTime:
            self._sampler.notes.add(say("There was no time left to find the first node that differs."))
            return None

    def _origin(self, name: str, change: OutputChange) -> FirstDifference | None:
        flow = None if change.unstable or change.is_overwritten else self._flow
        (good, before), (bad, after) = self._sides
        # Two workloads need not hand the same tensors to the host.
        is_shared = good.workload is bad.workload or all(
            change.name in (side.outputs or {}) for side in (before, after)
        )
        if not (flow and name in flow.makers and is_shared):
            return None
        for tensor, found in self._found.items():
            if flow.only([tensor]) & flow.with_ancestors([name]):
                return found
        self._followed, self._most_calls = self._sides, None
        with TemporaryDirectory(prefix="ort-bisect-") as scratch, self._sampler.quiet_machine():
            trace = partial(first_difference, flow, name, partial(self._probe, flow, change.item, Path(scratch)))
            origin = trace()
            if origin and origin.maker.reads_state:
                origin = trace() if self._stop_where_it_first_differs(name, change.item, Path(scratch)) else None
        if origin:
            self._found[next(key for key, maker in flow.makers.items() if maker is origin.maker)] = origin
        return origin

    def _stop_where_it_first_differs(self, name: str, item: int, folder: Path) -> bool:
        """A node that reads a fed-back state may only pass on what an earlier call got wrong.

        So further probes end at the first call that differs. False if that is a late one, or differs in another output.
        """
        for calls in (1, 2):
            self._most_calls = calls
            if not (sides := self._run_both([], item, folder)):
                return False
            if differing := {whole_output(each, [name]) for each in changed_outputs(*sides)}:
                self._followed = sides
                return name in differing
        return False

    @cached_property
    def _flow(self) -> Flow | None:
        """None for a program, for two different models, and for a model that cannot be edited."""
        plans = [trial.workload.plan for trial, _ in self._sides]
        stages = [[(stage.name, stage.model) for stage in plan.stages] for plan in plans]
        with suppress(BadWorkload):
            if stages[0] and stages[0] == stages[1]:
                return read_flow(plans[1], self._sides[1].measurement.outputs or {})
        return None

    def _probe(self, flow: Flow, item: int, folder: Path, tensors: Sequence[str], followed: str) -> Seen:
        makers = {name: flow.makers[name] for name in (*tensors, followed)}
        if not (sides := self._run_both(list(makers.values()), item, folder)):
            return Seen()
        judged, differing = {followed}, {followed} if changed_outputs(*sides, among={followed}) else set()
        # Comparing a large tensor takes seconds, and those after the first that differs would tell nothing.
        for name in (name for name in tensors if self._can_judge(name, makers[name], sides)):
            judged.add(name)
            if changed_outputs(*sides, among={name}):
                differing.add(name)
                break
        moved = (changed_outputs(*pair, among={followed}) for pair in zip(self._followed, sides, strict=True))
        seen = Seen(differing, judged - differing, followed not in differing or any(moved))
        if differing - {followed}:
            self._followed = sides
        return seen

    def _can_judge(self, name: str, maker: Maker, sides: Sequence[Process]) -> bool:
        """A sum of quantised values is a whole number, yet it moves with every last bit that tips one of them."""
        stage = next(each for each in self._sides[1].trial.workload.plan.stages if each.name == maker.stage)
        return all(name in (side.measurement.outputs or {}) for side in sides) and not (
            stage.quantises and maker.op_type in _SUMS_OF_QUANTISED
        )

    def _run_both(self, makers: Sequence[Maker], item: int, folder: Path) -> tuple[Process, Process] | None:
        good, bad = (self._run(trial, makers, item, folder) for trial, _ in self._sides)
        if not (good and bad):
            return None
        sides = Process(self._sides[0].trial, good), Process(self._sides[1].trial, bad)
        # One tipped value in an inner tensor is far beyond the default tolerance.
        if any(stage.quantises for stage in sides[0].trial.workload.plan.stages) and is_in_doubt(*sides):
            self._sampler.outputs.measure_rounding(self._metric, sides[0], self._plan(sides[0].trial, makers, folder))
        return sides

    def _run(self, trial: Trial, makers: Sequence[Maker], item: int, folder: Path) -> Measurement | None:
        self._sampler.progress.doing(f"looking for the first node that differs, on {trial}")
        effort = replace(OUTPUTS_EFFORT, checked_items=item + 1)
        return self._sampler.outputs.of_plan(self._metric, trial, self._plan(trial, makers, folder), effort)

    def _plan(self, trial: Trial, makers: Sequence[Maker], folder: Path) -> Plan:
        stages = []
        for stage in trial.workload.plan.stages:
            own = [each.tensor for each in makers if each.stage == stage.name]
            exposed = exposing(stage, own, folder) if stage.model else stage
            stages.append(_with_fewer_calls(exposed, self._most_calls) if self._most_calls else exposed)
        return replace(trial.workload.plan, stages=stages)


def _with_fewer_calls(stage: StagePlan, calls: int) -> StagePlan:
    """A recurrent model has one call an item, so it is fed no state at all."""
    if not (decoder := stage.decoder):
        return replace(stage, state={})
    return replace(stage, decoder=replace(decoder, steps=min(decoder.steps, calls - decoder.has_prompt)))
