"""The verdict of `compare`."""

from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.change import Change, Goal
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metrics.output import METRIC as OUTPUT
from ort_bisect.measure.outputs import became_unstable, were_compared
from ort_bisect.search import Answer
from ort_bisect.verdict import wording
from ort_bisect.verdict.levels import candidate_levels
from ort_bisect.verdict.outcome import as_step, failure_notes
from ort_common.sentences import Sentence, joined, named, say
from ort_profiles.findings.kind import Cause
from ort_profiles.findings.kinds import kind_of
from ort_profiles.records import Result

VERDICTS_BY_WEIGHT = ("regression", "inconclusive", "improvement", "none")
VERDICTS: dict[Answer | None, str] = {Answer.STEPS: "regression", Answer.OPPOSITE: "improvement", Answer.NONE: "none"}


def ranked(changes: Sequence[Change]) -> list[Change]:
    return sorted(changes, key=lambda each: (VERDICTS_BY_WEIGHT.index(_verdict(each)), -each.magnitude))


def comparison_result(changes: Sequence[Change], log: TrialLog) -> Result:
    steps = [as_step(each) for each in ranked(changes) if _verdict(each) in ("regression", "improvement")]
    verdict, checks = _verdict(ranked(changes)[0]), _checks(changes, log)
    sentences = [_sentence(each, log) for each in ranked(changes)]
    notes = failure_notes([each.bad for each in changes if each.is_step], log)
    if verdict != "regression" and any(_are_outputs_in_doubt(each, log) for each in changes):
        verdict, sentences = "inconclusive", [*sentences, say("It is not clear whether the outputs changed.")]
    elif checks.get("outputs") == "inconclusive" and verdict in ("none", "improvement"):
        notes.append(say("The outputs could not be compared, so this says nothing of them."))
    return Result(
        verdict=verdict,
        summary=joined(sentences),
        steps=sorted(steps, key=lambda step: -(step.ratio or 0)),
        findings=[
            replace(finding, text=joined([named(each.bad), finding.text], ": ")) if len(changes) > 1 else finding
            for each in ranked(changes)
            for finding in each.findings
        ],
        notes=notes,
        candidates=candidate_levels(changes, log),
        checks=checks,
    )


def what_regressed(change: Change) -> Change:
    """The change itself, or the change in its outputs if its figure is no worse."""
    outputs = Goal(OUTPUT, change.goal.percent)
    return change if change.is_step else Change(outputs, change.good, change.bad, Answer.STEPS)


def _checks(changes: Sequence[Change], log: TrialLog) -> dict[str, str]:
    """The verdicts on the figure and on the outputs, each alone. An outcome has no such parts."""
    if not changes[0].goal.figure:
        return {}
    speeds = list(map(_verdict_on_metric, changes))
    outputs = [_verdict_on_outputs(change, log) for change in changes]
    return {name: min(each, key=VERDICTS_BY_WEIGHT.index) for name, each in (("speed", speeds), ("outputs", outputs))}


def _verdict_on_outputs(change: Change, log: TrialLog) -> str:
    if _outputs_differ_too(change):
        return "regression"
    are_known = were_compared(change.good, change.bad, log) and not _are_outputs_in_doubt(change, log)
    return "none" if are_known else "inconclusive"


def _are_outputs_in_doubt(change: Change, log: TrialLog) -> bool:
    """Whether a timed trial's outputs may have changed, although no finding says so. A note says why."""
    is_timed = change.goal.figure is not None
    return is_timed and (log.had_no_time_for_outputs(change.bad) or became_unstable(change.good, change.bad, log))


def _verdict_on_metric(change: Change) -> str:
    return VERDICTS.get(change.answer, "inconclusive")


def _verdict(change: Change) -> str:
    verdict = _verdict_on_metric(change)
    if not _outputs_differ_too(change):
        return verdict
    # A faster wrong answer is no improvement. Two workloads, though, may be meant to give different answers.
    if change.good.workload is change.bad.workload:
        return "regression"
    return "none" if verdict == "improvement" else verdict


def _sentence(change: Change, log: TrialLog) -> Sentence:
    is_changed = change.answer in (Answer.STEPS, Answer.OPPOSITE)
    sentence = wording.verdict(change, log) if is_changed else wording.no_step(change, log)
    if not _outputs_differ_too(change):
        return sentence
    if change.is_step or _verdict(change) != "regression":
        return joined([sentence, say("Its outputs differ.")])
    return joined([wording.verdict(what_regressed(change), log), sentence])


def _outputs_differ_too(change: Change) -> bool:
    return bool(change.goal.figure) and any(kind_of(each).cause is Cause.OUTPUTS for each in change.findings)
