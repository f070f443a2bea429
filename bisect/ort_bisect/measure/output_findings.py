"""One finding for each output that changed: by how much, and from which node on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ort_bisect.measure.experiment import experiment
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.outputs import Side, differences, on_gpu, paired_outputs, whole_output
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.untimed_outputs import add_untimed_outputs
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.errors import BadWorkload, OutOfTime
from ort_harness.first_difference import FirstDifference, Flow, Maker, Seen, first_difference, read_flow
from ort_harness.measure import Measurement
from ort_harness.model_copies import exposing
from ort_harness.outputs import OutputChange
from ort_harness.similarity import describe, similarity
from ort_harness.tensor_values import recorded_name
from ort_profiles.findings.comparison import SHRINK, listed
from ort_profiles.records import Finding

MOST_FINDINGS = 5
MOST_NAMED = 3
UNSTABLE = "To see whether threads race, run it again with --threads 1."
_SUMS_OF_QUANTISED = ("MatMulInteger", "ConvInteger")


def output_findings(good: Trial, bad: Trial, metric: Metric, sampler: Sampler) -> list[Finding]:
    """Where outputs are what was asked about, differences within rounding become a note."""
    log, were_asked_about = sampler.log, metric.is_about_outputs
    if not {good, bad} <= log.first.keys():
        return []
    add_untimed_outputs(good, bad, metric, sampler)
    if bool(log.first[good].outputs) != bool(log.first[bad].outputs) and good.workload.plan.command:
        return []
    before, after, unstable = (good, log.first[good]), (bad, log.first[bad]), log.unstable_outputs
    plan = bad.workload.plan
    declared = {recorded_name(plan, stage.name, name) for stage in plan.stages for name in stage.outputs}
    left_out = unstable[good] & unstable[bad] if were_asked_about else unstable[good] | unstable[bad]
    if left_out:
        names = listed(sorted({whole_output(name, declared) for name in left_out}), 20)
        sampler.notes.add(f"These outputs change from run to run, and were not compared: {names}.")
    by_name = {change.name: change for change in differences(before, after)}
    for name in sorted(unstable[good] ^ unstable[bad]):
        side = good if name in unstable[good] else bad
        figures = by_name[name].figures if name in by_name else {}
        by_name[name] = OutputChange(name, f"is unstable on {side}: it differs from run to run", figures, unstable=True)
    parts: dict[str, list[OutputChange]] = {}
    for name, change in by_name.items():
        if name in (metric.outputs or by_name) and name not in left_out:
            parts.setdefault(whole_output(name, declared), []).append(change)
    changed = {name: beyond for name in parts if (beyond := [each for each in parts[name] if each.beyond_rounding])}
    for name in [name for name in parts if name not in changed][:MOST_FINDINGS] if were_asked_about else ():
        sampler.notes.add(f"Within rounding, output '{parts[name][0].name}' of {bad} {parts[name][0].text}.")
    # What a program printed is compared both as text and as numbers, and either names the same lines.
    printed = [name for name in changed if _is_printed(name, (before, after))]
    changed = {name: changes for name, changes in changed.items() if name not in printed[1:]}
    if len(changed) > MOST_FINDINGS:
        sampler.notes.add(f"{len(changed) - MOST_FINDINGS} more outputs of {bad} changed too.")
    tracer, advice = _Tracer(sampler, metric, (before, after)), _advice(before, after, metric)
    return [
        _finding(name, changes, (before, after), tracer.origin(name, changes[0]), "" if rank else advice)
        for rank, (name, changes) in enumerate(list(changed.items())[:MOST_FINDINGS])
    ]


def _is_printed(name: str, sides: tuple[Side, Side]) -> bool:
    return any(outputs[name].lines for outputs in paired_outputs(*sides) if name in outputs)


def _advice(before: Side, after: Side, metric: Metric) -> str:
    if on_gpu(before[1]) != on_gpu(after[1]):
        return "GPUs round float32 products to TF32 by default: try the provider option use_tf32=0."
    if before[0].workload is not after[0].workload:
        return ""
    return SHRINK if metric.is_about_outputs else "To find where it changed, use `ort-bisect run` with --metric output."


def _finding(
    name: str, changes: Sequence[OutputChange], sides: tuple[Side, Side], origin: FirstDifference | None, advice: str
) -> Finding:
    change, (old, new) = changes[0], paired_outputs(*sides)
    alike = similarity(old[change.name], new[change.name]) if change.name in old.keys() & new.keys() else {}
    figures: dict[str, Any] = change.figures | alike
    if _is_printed(change.name, sides):
        figures["printed"] = True
    sentences = [f"Output '{change.name}' {change.text}.", "" if change.is_overwritten else describe(alike)]
    if changes[1:]:
        sentences.append(f"{len(changes) - 1:,} more of its parts changed too.")
    if origin:
        maker, fused = origin.maker, origin.fused_with
        where = f" in stage {maker.stage}" if len(sides[1][0].workload.plan.stages) > 1 else ""
        sentences.append(f"The first result that differs is that of {_named(maker)}{where}.")
        if fused:
            inputs = " and ".join(map(_named, fused[:MOST_NAMED]))
            sentences.append(
                f"It agrees once that of {inputs} is an output too, "
                "so the fault lies in an optimisation that joins them."
            )
        figures |= {key: getattr(maker, key) for key in ("stage", "node", "op_type", "tensor")}
        lists = {"fused_with": "op_type", "fused_nodes": "node", "fused_tensors": "tensor"}
        figures |= {key: [getattr(each, name) for each in fused] for key, name in lists.items()}
    if change.unstable:
        threads = (stage.session_options.get("intra_op_num_threads") for stage in sides[1][0].workload.plan.stages)
        advice = UNSTABLE if any(count != 1 for count in threads) else ""
    return Finding("output-changed", name, " ".join(filter(None, sentences)), advice, None, figures)


def _named(maker: Maker) -> str:
    return f"{maker.op_type} '{maker.node}'" if maker.node else f"the {maker.op_type} that makes '{maker.tensor}'"


class _Tracer:
    """Runs the two sides with inner tensors exposed."""

    def __init__(self, sampler: Sampler, metric: Metric, sides: tuple[Side, Side]) -> None:
        self._sampler, self._metric, self._sides = sampler, metric, sides
        self._found: dict[str, FirstDifference] = {}
        self._followed = sides
        """The two processes in which the tensor that is followed was seen to differ."""

    def origin(self, name: str, change: OutputChange) -> FirstDifference | None:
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
        try:
            with TemporaryDirectory(prefix="ort-bisect-") as scratch, self._sampler.quiet_machine():
                origin = first_difference(flow, name, partial(self._probe, flow, change.item, Path(scratch)))
        except OutOfTime:
            self._sampler.notes.add("There was no time left to find the first node that differs.")
            return None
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
                return read_flow(plans[1], self._sides[1][1].outputs or {})
        return None

    def _probe(self, flow: Flow, item: int, folder: Path, tensors: Sequence[str], followed: str) -> Seen:
        makers = {name: flow.makers[name] for name in (*tensors, followed)}
        good, bad = (self._run(trial, list(makers.values()), item, folder) for trial, _ in self._sides)
        if not (good and bad):
            return Seen()
        sides = (self._sides[0][0], good), (self._sides[1][0], bad)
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
        stage = next(each for each in self._sides[1][0].workload.plan.stages if each.name == maker.stage)
        return all(name in (side.outputs or {}) for side in sides) and not (
            stage.quantises and maker.op_type in _SUMS_OF_QUANTISED
        )

    def _run(self, trial: Trial, makers: Sequence[Maker], item: int, folder: Path) -> Measurement | None:
        plan = trial.workload.plan
        stages = [
            exposing(stage, [each.tensor for each in makers if each.stage == stage.name], folder)
            if stage.model
            else stage
            for stage in plan.stages
        ]
        self._sampler.progress.doing(f"looking for the first node that differs, on {trial}")
        effort = replace(OUTPUTS_EFFORT, checked_items=item + 1)
        return experiment(self._sampler, self._metric, trial, replace(plan, stages=stages), effort)
