"""One finding for each output that changed: by how much, and from which node on."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ort_bisect.explain.tracer import Tracer
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.outputs import Side, differences, on_gpu, paired_outputs, whole_output
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.untimed_outputs import add_untimed_outputs
from ort_harness.errors import OutOfTime
from ort_harness.outputs.comparing import OutputChange, is_like_rounding
from ort_harness.outputs.first_difference import FirstDifference, Maker
from ort_harness.outputs.similarity import describe, similarity
from ort_harness.plan import recorded_name
from ort_profiles.findings.comparison import SHRINK, listed
from ort_profiles.records import Finding

MOST_FINDINGS = 5
MOST_NAMED = 3
FIRST_TO_DIFFER = "The first result that differs"
"""Names of nodes stand only after these words."""
SENSITIVE = "Changing only the last bits of the weights moves it about as far, so this may be no fault of either side."
UNSTABLE = "To see whether threads race, run it again with --threads 1."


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
    is_new = not were_asked_about and good.workload is bad.workload and bool(unstable[bad] - unstable[good])
    if is_new:
        log.outputs_in_doubt.add(bad)
    if left_out:
        names = listed(sorted({whole_output(name, declared) for name in left_out}), 20)
        doubt = f" Some do so only on {bad}: --metric output tells whether that is new." * is_new
        sampler.notes.add(f"These outputs change from run to run, and were not compared: {names}.{doubt}")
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
        sampler.notes.add(f"Within {plan.bar}, output '{parts[name][0].name}' of {bad} {parts[name][0].text}.")
    # What a program printed is compared both as text and as numbers, and either names the same lines.
    printed = [name for name in changed if _is_printed(name, (before, after))]
    changed = {name: changes for name, changes in changed.items() if name not in printed[1:]}
    if len(changed) > MOST_FINDINGS:
        sampler.notes.add(f"{len(changed) - MOST_FINDINGS} more outputs of {bad} changed too.")
    if any("max" in changes[0].figures for changes in changed.values()):
        with suppress(OutOfTime), sampler.quiet_machine():
            sampler.measure_rounding(metric, before)
    tracer, advice = Tracer(sampler, metric, (before, after)), _advice(before, after, metric)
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
    rounding = (sides[0][0].workload.rounding.errors or {}).get(name, {})
    if not change.unstable and is_like_rounding(change.figures, rounding):
        sentences.append(SENSITIVE)
    if changes[1:]:
        sentences.append(f"{len(changes) - 1:,} more of its parts changed too.")
    if origin:
        maker, fused = origin.maker, origin.fused_with
        where = f" in stage {maker.stage}" if len(sides[1][0].workload.plan.stages) > 1 else ""
        sentences.append(f"{FIRST_TO_DIFFER} is that of {_named(maker)}{where}.")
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
