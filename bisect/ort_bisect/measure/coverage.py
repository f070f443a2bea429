"""How much of two trials' outputs was compared, and what keeps that from being enough for a pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ort_bisect.measure.behaviour import ERRORS, NO_CALLS, Fact, Trait, new_error
from ort_bisect.measure.differences import Process, changed_outputs, paired_calls, paired_outputs, steadiness
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.rounding import hidden_by_rounding
from ort_bisect.measure.trial import Trial
from ort_common.sentences import NOTHING, Sentence, listed, named, node_name, private, public, reason, say
from ort_harness.errors import BadWorkload
from ort_harness.outputs.calls import ProgramCalls, StageCalls
from ort_harness.outputs.comparing import Outputs, paired_items, require_comparable
from ort_harness.outputs.matching import StageMatch, matched_calls
from ort_harness.outputs.noted import inputs_lost, noted_agreement
from ort_harness.outputs.tokens import token_agreement
from ort_harness.program.printed import holds_results
from ort_harness.runner.common.decoders import OF_THE_PROMPT

NAMED_OUTPUTS = 5
COMPARED_PER_UNMATCHED = 2
"""A stage needs so many compared inputs for each input that only one process had."""
UNREAD_INPUTS = say("results differ, and the inputs could not be read to see whether those do too")


@dataclass(frozen=True)
class Coverage:
    compared: int
    total: int
    unit: Sentence
    """`items`, `calls` or `printed lines`."""
    gaps: list[Sentence]
    """Why a change could have gone unseen. Each is a clause. Outputs pass only if there is none."""
    tokens: Sentence = NOTHING
    """How far a decoder's tokens agree. It is a clause too."""


def output_coverage(good: Trial, bad: Trial, log: TrialLog) -> Coverage:
    unit = say("calls") if bad.workload.plan.command else say("items")
    if not log.have_run(good, bad):
        return Coverage(0, 0, unit, [say("no process of it ended in time")])
    if log.had_no_time_for_outputs(bad):
        return Coverage(0, 0, unit, [say("the time ran out before they were compared")])
    for side in (good, bad):
        if failure := log.why_no_outputs(side):
            why = say("when they are collected on {side}, {failure}", side=named(side), failure=reason(failure))
            return Coverage(0, 0, unit, [why])
    sides = log.first_process(good), log.first_process(bad)
    calls, (old, new) = paired_calls(*sides), paired_outputs(*sides)
    gaps = list(_gaps_in_watching(calls or ()))
    if calls and any(side.stages for side in calls):
        compared = _compared_calls(*calls)
        total = max(sum(stage.count for stage in side.stages.values()) for side in calls)
        gaps += _gaps_in_calls(sides, *calls)
        old, new = ({name: output for name, output in side.items() if not output.lines} for side in (old, new))
    elif calls and old and new:
        unit = say("printed lines")
        compared = total = max(len(output.lines) for output in old.values())
        if not holds_results(old):
            gaps.append(say("no session could be seen, and the program prints no results"))
    else:
        compared, total = _compared_items(old, new)
    if unstable := log.unstable_outputs(good) | log.unstable_outputs(bad):
        names = listed(map(node_name, sorted(unstable)), NAMED_OUTPUTS)
        gaps.append(say("these change from run to run: {names}", names=names))
    elif calls and (changed := changed_outputs(*sides)):
        # Unless the search confirms it, as it cannot where later processes have other inputs.
        names = listed(map(node_name, sorted(changed)), NAMED_OUTPUTS)
        gaps.append(say("these differ in some processes: {names}", names=names))
    if hidden := hidden_by_rounding(*sides):
        names = listed(map(node_name, hidden), NAMED_OUTPUTS)
        gaps.append(say("rounding alone moves these so far that an error could hide in it: {names}", names=names))
    return Coverage(compared, total, unit, gaps or list(_gaps_in_values(old, new)), _tokens(old, new))


def _tokens(old: Outputs, new: Outputs) -> Sentence:
    names = [name for name in old if name in new and old[name].is_logits and not name.endswith(OF_THE_PROMPT)]
    paired = [paired_items(old[name], new[name]) for name in names]
    pairs = [pair for one, other in paired for pair in zip(one.items, other.items, strict=False)]
    agreement = token_agreement([one for one, _ in pairs], [other for _, other in pairs])
    return public(str(agreement)) if agreement else NOTHING


def _compared_calls(old: ProgramCalls, new: ProgramCalls) -> int:
    return sum(
        len(match.pairs) + sum(noted_agreement(old.stages[name], new.stages[name], match.pairs))
        for name, match in matched_calls(old, new).items()
    )


def _compared_items(old: Outputs, new: Outputs) -> tuple[int, int]:
    compared = set[int]()
    for name in old.keys() & new.keys():
        pairs = zip(*(side.items for side in paired_items(old[name], new[name])), strict=False)
        compared.update(at for at, (one, other) in enumerate(pairs) if one is not None and other is not None)
    # The quicker side has time for more items, which only repeat the same inputs.
    run_by_both = min(max((len(output.items) for output in side.values()), default=0) for side in (old, new))
    return len(compared), run_by_both


def _gaps_in_values(old: Outputs, new: Outputs) -> Iterator[Sentence]:
    if not (old and new):
        yield say("none could be seen")
        return
    try:
        require_comparable(old, new)
    except BadWorkload as error:
        yield reason(error)


def _gaps_in_watching(calls: Sequence[ProgramCalls]) -> Iterator[Sentence]:
    if trouble := next((side.trouble for side in calls if side.trouble), None):
        yield say("ort-bisect could not record all calls ({trouble})", trouble=private(trouble))
    # Where no session was seen, what the program prints stands for all of them.
    if any(side.has_unwatched_process and side.stages for side in calls):
        yield say("a process of the program loaded ONNX Runtime and could not be watched")


def _gaps_in_calls(sides: tuple[Process, Process], old: ProgramCalls, new: ProgramCalls) -> Iterator[Sentence]:
    matches, is_steady = matched_calls(old, new), steadiness(*sides)
    for name in {**old.stages, **new.stages}:
        before, after = old.stages.get(name, NO_CALLS), new.stages.get(name, NO_CALLS)
        error = new_error(before, after) or new_error(after, before)
        is_flaky = any(is_steady.get(str(Fact(trait, name))) is False for trait in ERRORS)
        if is_flaky or error:
            cause = private(f" ({error})" if error else "", instead="")
            yield say("stage '{stage}' fails in only some processes{cause}", stage=named(name), cause=cause)
        elif name in matches and matches[name].doubted:
            yield say(
                "in stage '{stage}', inputs that differ slightly give other results. Seed them", stage=named(name)
            )
        elif gap := _gap_in_stage(before, after, matches.get(name, StageMatch()), partial(_varies, is_steady, name)):
            yield say("in stage '{stage}', {gap}", stage=named(name), gap=gap)


def _varies(is_steady: Mapping[str, bool], stage: str, inputs: int) -> bool:
    return is_steady.get(str(Fact(Trait.COUNT_OF_INPUT, stage, inputs))) is False


def _gap_in_stage(
    before: StageCalls, after: StageCalls, match: StageMatch, comes_by_chance: Callable[[int], bool]
) -> Sentence | None:
    pairs = match.pairs
    if unread := sorted({*before.unread, *after.unread}):
        return say("these outputs could not be read: {names}", names=listed(map(node_name, unread), NAMED_OUTPUTS))
    if not (before.count or after.count):
        return say("every call raises") if before.raised or after.raised else None
    if not (before.kept and after.kept):
        return say("no call could be seen on one side or on both")
    if differing := noted_agreement(before, after, pairs).differing:
        return say(
            "results differ in {count:,} of the calls that were too many to keep. Give it fewer", count=differing
        )
    if lost := inputs_lost(before, after, comes_by_chance):
        return say("one side lacks {count:,} of the other's inputs", count=lost)
    if match.unexplained:
        return UNREAD_INPUTS
    # Such calls are not noted, so nothing is known of those that were not kept.
    if 0 < sum(not call.inputs.is_whole for call in before.kept) < before.count - len(before.noted):
        return say("the inputs could not be read, so only the first calls were compared. Give it fewer")
    matched = {call.inputs.digest for pair in pairs for call in (pair.old, pair.new)}
    unmatched = max(len({call.inputs.digest for call in side.kept} - matched) for side in (before, after))
    # A benchmark may warm up on noise, and then repeat one input.
    compared = len(pairs) if unmatched == 1 else len({pair.old.inputs.digest for pair in pairs})
    if compared >= max(1, COMPARED_PER_UNMATCHED * unmatched):
        is_only_warm_up = all(pair.old.inputs.is_constant for pair in pairs)
        if is_only_warm_up and unmatched:
            return say("only calls with constant inputs, such as a warm-up's, matched. Seed the other inputs")
        if is_only_warm_up and before.raised:
            return say("only calls with constant inputs, such as a warm-up's, succeeded. The others raise")
        return None
    if not all(call.inputs.is_whole for call in before.kept):
        return UNREAD_INPUTS
    return say(
        "only {count:,} of {total:,} calls had the same inputs on both sides. Seed the program's inputs",
        count=len(pairs),
        total=max(before.count, after.count),
    )
