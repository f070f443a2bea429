"""One finding for each output that changed: by how much, and from which node on."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ort_bisect.change import Change
from ort_bisect.explain.settings import THREADS
from ort_bisect.explain.tracer import Tracer
from ort_bisect.measure.behaviour import PRINTED
from ort_bisect.measure.differences import (
    Process,
    differences,
    on_gpu,
    paired_calls,
    paired_outputs,
    printed_differences,
    whole_output,
)
from ort_bisect.measure.outputs import became_unstable
from ort_bisect.measure.sampler import Sampler
from ort_common.sentences import (
    NOTHING,
    Sentence,
    joined,
    listed,
    named,
    node_name,
    private,
    public,
    quoted,
    say,
)
from ort_harness.errors import OutOfTime
from ort_harness.outputs.comparing import OutputChange, is_within
from ort_harness.outputs.first_difference import FirstDifference, Maker
from ort_harness.outputs.responses import RESPONSES
from ort_harness.outputs.similarity import describe, similarity
from ort_harness.plan import recorded_name
from ort_profiles.findings.comparison import SHRINK
from ort_profiles.findings.kinds.measured import OUTPUT_CHANGED
from ort_profiles.records import Finding

MOST_FINDINGS = 5
MOST_NAMED = 3
SENSITIVE = say(
    "Changing only the last bits of the weights moves it about as far, so this may be no fault of either side."
)
UNSTABLE = say("To see whether threads race, run it again with --threads 1.")
PRINTS_DIFFER = "What the program prints differs."


def output_findings(change: Change, sampler: Sampler) -> list[Finding]:
    """Where outputs are what was asked about, differences within rounding become a note."""
    good, bad, metric, log = change.good, change.bad, change.goal.metric, sampler.log
    if not log.have_run(good, bad):
        return []
    if change.goal.figure:
        sampler.outputs.collect(metric, good, bad)
    sides = log.first_process(good), log.first_process(bad)
    if change.goal.figure and not all(side.has_outputs for side in sides):
        return []
    if bool(log.outputs(good)) != bool(log.outputs(bad)) and good.workload.plan.command and not paired_calls(*sides):
        return []
    changed = {}
    within_rounding = []
    for name, parts in _differences_by_output(change, sampler).items():
        if beyond := [part for part in parts if part.beyond_rounding]:
            changed[name] = beyond
        elif change.goal.is_about_outputs:
            within_rounding.append(parts[0])
    for part in within_rounding[:MOST_FINDINGS]:
        how = private(part.text) if _is_printed(part.name, sides) else quoted(part.text)
        sampler.notes.add(
            say(
                "Within {bar}, output '{name}' of {bad} {how}.",
                bar=public(bad.workload.plan.bar),
                name=node_name(part.name),
                bad=named(bad),
                how=how,
            )
        )
    _note_printed(change, sides, changed, sampler)
    # What a program printed is compared both as text and as numbers, and either names the same lines.
    printed = [name for name in changed if _is_printed(name, sides)]
    changed = {name: parts for name, parts in changed.items() if name not in printed[1:]}
    if len(changed) > MOST_FINDINGS:
        sampler.notes.add(
            say("{count} more outputs of {bad} changed too.", count=len(changed) - MOST_FINDINGS, bad=named(bad))
        )
    if any("max" in parts[0].figures for parts in changed.values()):
        with suppress(OutOfTime), sampler.quiet_machine():
            sampler.outputs.measure_rounding(metric, sides[0])
    tracer, advice = Tracer(sampler, metric, sides), _advice(change, *sides)
    return [
        _finding(name, parts, sides, tracer.origin(name, parts[0]), NOTHING if rank else advice)
        for rank, (name, parts) in enumerate(list(changed.items())[:MOST_FINDINGS])
    ]


def _note_printed(change: Change, sides: tuple[Process, Process], changed: Collection[str], sampler: Sampler) -> None:
    """Shows how the printed lines differ, where they make no finding of their own."""
    printed = [each for each in printed_differences(*sides) if each.beyond_rounding]
    varies = change.good.workload.is_steady.get(str(PRINTED)) is False
    if printed and not varies and not any(each.name in changed for each in printed):
        how = private(printed[0].text, instead="differs")
        sampler.notes.add(
            say("What the program prints on {bad} {how}.", bad=named(change.bad), how=how)
            if changed
            else say(
                "The sessions agree, though what the program prints on {bad} {how}.", bad=named(change.bad), how=how
            )
        )


def _differences_by_output(change: Change, sampler: Sampler) -> dict[str, list[OutputChange]]:
    """An output has several where it has cells, as a sequence has. A note names those that cannot be compared."""
    good, bad, log, plan = change.good, change.bad, sampler.log, change.bad.workload.plan
    declared = {recorded_name(plan, stage.name, name) for stage in plan.stages for name in stage.outputs}
    unstable_on_good, unstable_on_bad = log.unstable_outputs(good), log.unstable_outputs(bad)
    were_asked_about = change.goal.is_about_outputs
    left_out = unstable_on_good & unstable_on_bad if were_asked_about else unstable_on_good | unstable_on_bad
    if left_out:
        names = listed(map(node_name, sorted({whole_output(name, declared) for name in left_out})), 20)
        note = say("These outputs change from run to run, and were not compared: {names}.", names=names)
        if not were_asked_about and became_unstable(good, bad, log):
            doubt = say("Some do so only on {bad}: --metric output tells whether that is new.", bad=named(bad))
            note = joined([note, doubt])
        sampler.notes.add(note)
    by_name = {each.name: each for each in differences(log.first_process(good), log.first_process(bad))}
    for name in sorted(unstable_on_good ^ unstable_on_bad):
        side = good if name in unstable_on_good else bad
        figures = by_name[name].figures if name in by_name else {}
        by_name[name] = OutputChange(name, f"is unstable on {side}: it differs from run to run", figures, unstable=True)
    by_output: dict[str, list[OutputChange]] = {}
    for name, difference in by_name.items():
        if name in (change.goal.followed_outputs or by_name) and name not in left_out:
            by_output.setdefault(whole_output(name, declared), []).append(difference)
    return by_output


def _is_printed(name: str, sides: tuple[Process, Process]) -> bool:
    return any(outputs[name].lines for outputs in paired_outputs(*sides) if name in outputs)


def _advice(change: Change, before: Process, after: Process) -> Sentence:
    if on_gpu(before.measurement) != on_gpu(after.measurement):
        return say("GPUs round float32 products to TF32 by default: try the provider option use_tf32=0.")
    if change.good.workload is not change.bad.workload:
        return NOTHING
    if change.goal.is_about_outputs:
        return SHRINK
    return say("To find where it changed, use `ort-bisect run` with --metric output.")


def _finding(
    name: str,
    changes: Sequence[OutputChange],
    sides: tuple[Process, Process],
    origin: FirstDifference | None,
    advice: Sentence,
) -> Finding:
    change, (old, new), stages = changes[0], paired_outputs(*sides), sides[1].trial.workload.plan.stages
    if change.name == RESPONSES and sides[1].trial.workload.plan.requests:
        text = say("The responses differ{how}.", how=private(f": {change.text}", instead=""))
        return Finding(OUTPUT_CHANGED.name, public(RESPONSES), text, NOTHING if advice == SHRINK else advice, None, {})
    if change.stage:
        text = say("Stage '{stage}' {how}", stage=named(change.stage), how=public(change.text))
        text = (
            say("{text}: {error}.", text=text, error=private(change.error))
            if change.error
            else say("{text}.", text=text)
        )
        advice = NOTHING if advice == SHRINK else advice
        return Finding(OUTPUT_CHANGED.name, node_name(name), text, advice, None, {"stage": named(change.stage)})
    alike = similarity(old[change.name], new[change.name]) if change.name in old.keys() & new.keys() else {}
    figures: dict[str, Any] = change.figures | alike
    sentences = [say("Output '{name}' {how}.", name=node_name(change.name), how=quoted(change.text))]
    if not change.is_overwritten:
        sentences.append(public(describe(alike)))
    if not change.unstable and is_within(change.figures, sides[0].trial.workload.tolerances.get(name, {})):
        sentences.append(SENSITIVE)
    if changes[1:]:
        sentences.append(say("{count:,} more of its parts changed too.", count=len(changes) - 1))
    if origin:
        sentences += _about_the_origin(origin, names_stage=len(stages) > 1)
        figures |= _figures_of(origin)
    if change.unstable:
        has_threads = any(stage.session_options.get(THREADS) != 1 for stage in stages)
        advice = UNSTABLE if has_threads else NOTHING
    text = joined(sentences)
    if _is_printed(change.name, sides):
        figures = {"printed": True}
        text = private(text, instead=PRINTS_DIFFER)
    return Finding(OUTPUT_CHANGED.name, node_name(name), text, advice, None, figures)


def _about_the_origin(origin: FirstDifference, *, names_stage: bool) -> Iterator[Sentence]:
    node = _described(origin.maker)
    if names_stage:
        node = say("{node} in stage {stage}", node=node, stage=named(origin.maker.stage))
    yield say("The first result that differs is that of {node}.", node=node)
    if origin.fused_with:
        yield say(
            "It agrees once that of {inputs} is an output too, so the fault lies in an optimisation that joins them.",
            inputs=joined(map(_described, origin.fused_with[:MOST_NAMED]), " and "),
        )


def _figures_of(origin: FirstDifference) -> dict[str, Any]:
    maker, fused = origin.maker, origin.fused_with
    return {
        "stage": named(maker.stage),
        "node": node_name(maker.node),
        "op_type": named(maker.op_type),
        "tensor": node_name(maker.tensor),
        "fused_with": [named(each.op_type) for each in fused],
        "fused_nodes": [node_name(each.node) for each in fused],
        "fused_tensors": [node_name(each.tensor) for each in fused],
    }


def _described(maker: Maker) -> Sentence:
    if maker.node:
        return say("{op_type} '{node}'", op_type=named(maker.op_type), node=node_name(maker.node))
    return say("the {op_type} that makes '{tensor}'", op_type=named(maker.op_type), tensor=node_name(maker.tensor))
