"""Compares the outputs of two processes, with the tolerance that their workloads call for."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ort_bisect.measure.behaviour import PRINTED, Fact, Trait, call_changes, differing_facts
from ort_bisect.measure.trial import Trial
from ort_common.devices import CPU
from ort_harness.outputs.calls import ProgramCalls
from ort_harness.outputs.comparing import TF32_TOLERANCE, OutputChange, Outputs, output_changes, with_calls_paired
from ort_harness.outputs.responses import RESPONSES, field_changes
from ort_harness.process.measure import Measurement

NAMED_FIELDS = 3
_CELL = re.compile(r"(\[[^\[\]]*\])+$")


class Process(NamedTuple):
    """What one process of a trial gave."""

    trial: Trial
    measurement: Measurement

    @property
    def has_outputs(self) -> bool:
        """A program whose calls all raise has none, but its calls were watched."""
        return bool(self.measurement.outputs or self.measurement.calls)


def changed_outputs(before: Process, after: Process, *, among: Collection[str] = ()) -> frozenset[str]:
    return frozenset(change.name for change in differences(before, after, among=among) if change.beyond_rounding)


def differences(before: Process, after: Process, *, among: Collection[str] = ()) -> list[OutputChange]:
    """Of all outputs, or of those `among` and their cells. A program's calls count as outputs too."""
    if before.measurement is after.measurement:
        return []
    changes = result_differences(before, after, among)
    calls, is_steady = paired_calls(before, after), steadiness(before, after)
    if calls and stage_facts(before, after):
        changes += call_changes(*calls, is_steady)
    is_only_evidence = not (calls and any(side.stages for side in calls))
    if is_only_evidence or (is_steady.get(str(PRINTED)) and not have_identical_calls(before, after)):
        changes += printed_differences(before, after)
    steady = [each for each in response_differences(before, after) if is_steady.get(str(response_fact(each)))]
    return changes + _as_one_output(steady)


def response_differences(before: Process, after: Process) -> list[OutputChange]:
    """The fields of a service's responses that differ, steadily or not."""
    calls = paired_calls(before, after)
    if not (calls and any(side.responses for side in calls)):
        return []
    in_sessions = [each for each in result_differences(before, after) if not each.beyond_rounding]
    rounding = max((each.figures.get("max", 0) for each in in_sessions), default=0)
    return field_changes(calls[0].responses, calls[1].responses, _given_tolerance(before, after), rounding)


def response_fact(change: OutputChange) -> Fact:
    return Fact(Trait.RESPONDS, change.name)


def _as_one_output(fields: Sequence[OutputChange]) -> list[OutputChange]:
    parts = [f"'{each.name}' {each.text}" for each in fields[:NAMED_FIELDS]]
    if more := len(fields[NAMED_FIELDS:]):
        parts.append(f"{more:,} more fields differ")
    return [OutputChange(RESPONSES, "; ".join(parts))] if fields else []


def _given_tolerance(before: Process, after: Process) -> float | None:
    tolerances = (trial.workload.plan.tolerance for trial, _ in (before, after))
    return max((each for each in tolerances if each is not None), default=None)


def result_differences(before: Process, after: Process, among: Collection[str] = ()) -> list[OutputChange]:
    """Those in what the sessions gave."""
    old, new = (
        {
            name: output
            for name, output in side.items()
            if not output.lines and (not among or whole_output(name, among) in among)
        }
        for side in paired_outputs(before, after)
    )
    return _changes(before, after, old, new)


def printed_differences(before: Process, after: Process) -> list[OutputChange]:
    """None unless what both printed was kept."""
    old, new = (
        {name: output for name, output in (side.measurement.outputs or {}).items() if output.lines}
        for side in (before, after)
    )
    return _changes(before, after, old, new) if old and new else []


def _changes(before: Process, after: Process, old: Outputs, new: Outputs) -> list[OutputChange]:
    plans = [trial.workload.plan for trial, _ in (before, after)]
    floor = 0.0
    if plans[0] is plans[1] and on_gpu(before.measurement) and on_gpu(after.measurement):
        # Each process picks its convolution algorithms anew, and they round differently.
        floor = TF32_TOLERANCE
    measured = after.trial.workload.tolerances | before.trial.workload.tolerances
    return output_changes(old, new, _given_tolerance(before, after), floor, measured)


def stage_facts(before: Process, after: Process) -> list[Fact]:
    """The facts about its stages in which two processes of one command differ, steadily or not."""
    calls = paired_calls(before, after)
    is_one_command = before.trial.workload.plan.command == after.trial.workload.plan.command
    return differing_facts(*calls, of_one_side=before.trial == after.trial) if calls and is_one_command else []


def steadiness(before: Process, after: Process) -> dict[str, bool]:
    return after.trial.workload.is_steady | before.trial.workload.is_steady


def have_identical_calls(before: Process, after: Process) -> bool:
    """Whether the matched calls of a program gave the same bits. What it prints differently is then no result."""
    return bool(paired_calls(before, after)) and not result_differences(before, after)


def whole_output(name: str, declared: Collection[str]) -> str:
    """The output that this is a cell of, as `scores[3]` is of a sequence."""
    return name if name in declared else _CELL.sub("", name) or name


def paired_calls(before: Process, after: Process) -> tuple[ProgramCalls, ProgramCalls] | None:
    """None unless both are programs. The second one's stages get the first one's names."""
    old, new = before.measurement.calls, after.measurement.calls
    if not (old and new):
        return None
    return old, _named_alike(old, new, is_one_workload=before.trial.workload is after.trial.workload)


@lru_cache(maxsize=4)
def _named_alike(old: ProgramCalls, new: ProgramCalls, *, is_one_workload: bool) -> ProgramCalls:
    """By their models' content, since a file's name may vary. Then by name, and for two workloads by place."""
    ours, theirs = _names_by_content(old), _names_by_content(new)
    names = {theirs[content]: ours[content] for content in theirs.keys() & ours.keys()}
    names |= {
        name: name for name in new.stages if name not in names and name in old.stages and name not in names.values()
    }
    left, free = (
        [name for name in new.stages if name not in names],
        [name for name in old.stages if name not in names.values()],
    )
    if not is_one_workload and len(left) == len(free):
        names.update(zip(left, free, strict=True))
    else:
        names.update({name: f"{name}-other" if name in old.stages else name for name in left})
    if all(name == alike for name, alike in names.items()):
        return new
    return replace(new, stages={names[name]: calls for name, calls in new.stages.items()})


def _names_by_content(program: ProgramCalls) -> dict[str, str]:
    """For the models that only one stage runs."""
    counts = Counter(calls.content for calls in program.stages.values())
    return {
        calls.content: name for name, calls in program.stages.items() if calls.content and counts[calls.content] == 1
    }


def paired_outputs(before: Process, after: Process) -> tuple[Outputs, Outputs]:
    """Under the same names, and with a program's items matched by their inputs."""
    old, new = before.measurement.outputs or {}, after.measurement.outputs or {}
    if calls := paired_calls(before, after):
        return with_calls_paired(old, new, calls)
    if before.trial.workload is after.trial.workload or len(old) != len(new):
        return old, new
    old_names = (name for name in old if name not in new)
    return old, {name if name in old else next(old_names): output for name, output in new.items()}


def on_gpu(measurement: Measurement) -> bool:
    return any(providers[0] != CPU.provider for providers in measurement.providers.values())


def repeats_exactly(one: Process, other: Process) -> bool:
    """Whether the items that both checked are the same, bit for bit. A slow process checks fewer."""
    first, second = (
        {name: output for name, output in side.items() if not (output.lines and one.measurement.stages)}
        for side in paired_outputs(one, other)
    )
    pairs = (pair for name in first for pair in zip(first[name].items, second[name].items, strict=False))
    return first.keys() == second.keys() and all(
        a is b or (a is not None and b is not None and a.shape == b.shape and a.tobytes() == b.tobytes())
        for a, b in pairs
    )
