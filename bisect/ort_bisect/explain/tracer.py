"""Runs two trials with inner tensors exposed, to follow a changed output back to its first node."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.measure.differences import Process, differences, whole_output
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
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement

_SUMS_OF_QUANTISED = ("MatMulInteger", "ConvInteger")


class Tracer:
    def __init__(self, sampler: Sampler, metric: Metric, sides: tuple[Process, Process]) -> None:
        self._sampler, self._metric, self._sides = sampler, metric, sides
        self._found: dict[str, FirstDifference] = {}
        self._followed = sides
        """The two processes in which the tensor that is followed was seen to differ."""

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
        self._followed = self._sides
        with TemporaryDirectory(prefix="ort-bisect-") as scratch, self._sampler.quiet_machine():
            origin = first_difference(flow, name, partial(self._probe, flow, change.item, Path(scratch)))
        if origin:
            self._found[next(key for key, maker in flow.makers.items() if maker is origin.maker)] = origin
        return origin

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
        good, bad = (self._run(trial, list(makers.values()), item, folder) for trial, _ in self._sides)
        if not (good and bad):
            return Seen()
        sides = Process(self._sides[0].trial, good), Process(self._sides[1].trial, bad)
        # One tipped value in an inner tensor is far beyond the default tolerance.
        if any(stage.quantises for stage in sides[0].trial.workload.plan.stages) and is_in_doubt(*sides):
            plan = _with_exposed(sides[0].trial.workload.plan, list(makers.values()), folder)
            self._sampler.outputs.measure_rounding(self._metric, sides[0], plan)
        judged = {name for name in tensors if self._can_judge(name, makers[name], (good, bad))} | {followed}
        differing = {
            whole_output(each.name, judged) for each in differences(*sides, among=judged) if each.beyond_rounding
        }
        moved = (
            each.beyond_rounding
            for pair in zip(self._followed, sides, strict=True)
            for each in differences(*pair, among={followed})
        )
        seen = Seen(differing, judged - differing, followed not in differing or any(moved))
        if differing - {followed}:
            self._followed = sides
        return seen

    def _can_judge(self, name: str, maker: Maker, sides: Sequence[Measurement]) -> bool:
        """A sum of quantised values is a whole number, yet it moves with every last bit that tips one of them."""
        stage = next(each for each in self._sides[1].trial.workload.plan.stages if each.name == maker.stage)
        return all(name in (side.outputs or {}) for side in sides) and not (
            stage.quantises and maker.op_type in _SUMS_OF_QUANTISED
        )

    def _run(self, trial: Trial, makers: Sequence[Maker], item: int, folder: Path) -> Measurement | None:
        self._sampler.progress.doing(f"looking for the first node that differs, on {trial}")
        effort = replace(OUTPUTS_EFFORT, checked_items=item + 1)
        return self._sampler.outputs.of_plan(
            self._metric, trial, _with_exposed(trial.workload.plan, makers, folder), effort
        )


def _with_exposed(plan: Plan, makers: Sequence[Maker], folder: Path) -> Plan:
    stages = [
        exposing(stage, [each.tensor for each in makers if each.stage == stage.name], folder) if stage.model else stage
        for stage in plan.stages
    ]
    return replace(plan, stages=stages)
