"""The verdict of `run`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ort_bisect.measure.change import Change, Stop
from ort_bisect.measure.trial import TrialLog
from ort_bisect.search import Answer
from ort_bisect.verdict import wording
from ort_bisect.verdict.outcome import as_step, failure_notes
from ort_profiles.records import Result


def search_result(changes: Sequence[Change], asides: Sequence[Change], log: TrialLog) -> Result:
    """`changes` are steps, largest first, or else the one change that says why there is none."""
    first, *others = changes
    findings, notes = list(first.findings), list(wording.asides(asides))
    notes += [each.next_builds for each in changes if each.next_builds and not each.culprit]
    if first.answer not in (Answer.STEPS, Answer.CREEP):
        verdict = "none" if first.answer in (Answer.NONE, Answer.OPPOSITE) else "inconclusive"
        return Result(verdict, wording.no_step(first), findings=findings, notes=notes)
    for step in others:
        findings += [replace(each, text=f"From {step.good} to {step.bad}: {each.text}") for each in step.findings]
    return Result(
        verdict="culprit" if first.culprit else "range",
        summary=" ".join(map(wording.step, changes)),
        steps=[as_step(step, wording.step_note(step)) for step in changes],
        findings=findings,
        notes=[*notes, *_remainders(changes), *_step_notes(changes, log)],
    )


def _remainders(steps: Sequence[Change]) -> Iterator[str]:
    """Where the steps that local builds show come to clearly less than the wheels around them."""

    def bounds(change: Change) -> list[float]:
        return [abs(end) for end in (change.size and change.size.interval) or [0]]

    for wider in dict.fromkeys(step.within for step in steps if step.within and step.is_between_commits):
        explained = sum(max(bounds(step)) for step in steps if step.within is wider)
        if min(bounds(wider)) - explained > wider.goal.min_effect:
            yield (
                f"From {wider.good} to {wider.bad} the wheels differ by more, {wording.size(wider)}. "
                "The rest is in smaller changes, or in how those wheels were built."
            )


def _step_notes(steps: Sequence[Change], log: TrialLog) -> Iterator[str]:
    for step in steps:
        if step.problem and not step.culprit:
            yield f"To go on to the commits, mend this: {step.problem}."
        failing, end = (step.good, log.named[0]) if step.goal.find_fix else (step.bad, log.named[-1])
        fail_alike = log.last_failure.get(failing) == log.last_failure.get(end)
        yield from failure_notes([failing] if fail_alike else [failing, end], log)
    for trial in log.laid_out:
        if trial in log.untestable and not trial.candidate.commit:
            yield f"{trial} was skipped: {log.untestable[trial]}."
    if steps[0].stop == Stop.RELEASES_ONLY:
        yield "To search the commits in between, leave out --releases-only."
