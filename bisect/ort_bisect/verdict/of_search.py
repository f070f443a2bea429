"""The verdict of `run`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ort_bisect.change import Change, Stop
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Answer
from ort_bisect.verdict import wording
from ort_bisect.verdict.levels import candidate_levels
from ort_bisect.verdict.outcome import as_step, failure_notes
from ort_common.sentences import NOTHING, Sentence, joined, listed, named, public, reason, say
from ort_profiles.records import CandidateLevel, Result


def search_result(changes: Sequence[Change], asides: Sequence[Change], log: TrialLog) -> Result:
    """`changes` are the steps that last, largest first, or else the one change that says why there is none."""
    first, *others = changes
    findings, notes, levels = list(first.findings), list(wording.asides(asides, log)), candidate_levels(changes, log)
    notes += [each.next_builds for each in changes if each.next_builds and not each.culprit]
    if first.answer not in (Answer.STEPS, Answer.CREEP):
        verdict = "none" if first.answer in (Answer.NONE, Answer.OPPOSITE) else "inconclusive"
        return Result(verdict, wording.no_step(first, log), findings=findings, notes=notes, candidates=levels)
    for step in others:
        where = say("From {good} to {bad}:", good=named(step.good), bad=named(step.bad))
        findings += [replace(each, text=joined([where, each.text])) for each in step.findings]
    return Result(
        verdict="culprit" if first.culprit else "range",
        summary=joined([*(wording.step(each, log) for each in changes), *_remainder(changes, levels, log)]),
        steps=[as_step(step, wording.step_note(step)) for step in changes],
        findings=findings,
        notes=[*notes, *_step_notes(changes, log), *_skipped(log)],
        candidates=levels,
    )


def _remainder(steps: Sequence[Change], levels: Sequence[CandidateLevel], log: TrialLog) -> Iterator[Sentence]:
    """What is left of the ends' ratio, where the steps clearly do not account for it."""
    (good, bad), ratios = log.named(), [step.ratio for step in steps if step.ratio]
    whole = next((level for level in levels if level.name == bad.label), None)
    if not (ratios and whole and whole.ratio) or not all(map(steps[0].goal.is_told_by_ratio, ratios)):
        return
    intervals = [each for each in (whole.interval, *(step.interval for step in steps)) if each]
    left, doubt = whole.ratio / math.prod(ratios), math.hypot(*(math.log(high / low) / 2 for low, high in intervals))
    if abs(math.log(left)) > max(steps[0].goal.min_effect, doubt):
        is_more = (left > 1) == (ratios[0] > 1)
        places = [say("in smaller changes") if is_more else say("in changes the other way")]
        if good.python != bad.python:
            places.append(say("in the Python version"))
        if len({bool(each.candidate.commit) for each in (good, bad, *(step.bad for step in steps))}) > 1:
            places.append(say("in how the wheels were built"))
        yield say(
            "From {good} to {bad} it is {whole}x in all, which leaves {left}x {places}.",
            good=named(good),
            bad=named(bad),
            whole=public(wording.rounded(whole.ratio)),
            left=public(wording.rounded(left)),
            places=joined(places, " or "),
        )


def _step_notes(steps: Sequence[Change], log: TrialLog) -> Iterator[Sentence]:
    for step in steps:
        if step.problem and not step.culprit:
            yield say("To go on to the commits, mend this: {problem}.", problem=step.problem)
        yield from failure_notes([step.sides.ill], log)
    if steps[0].stop == Stop.RELEASES_ONLY:
        yield say("To search the commits in between, leave out --releases-only.")


def _skipped(log: TrialLog) -> Iterator[Sentence]:
    """Notes on the skipped trials, one for those that fail alike. Failed builds are in their step's note."""
    groups: list[list[Trial]] = []
    for trial in (trial for trial in log.laid_out() if log.is_untestable(trial)):
        if alike := [group for group in groups if log.fails_like(trial, group[0])]:
            alike[0].append(trial)
        elif log.failures(trial) or not trial.candidate.commit:
            groups.append([trial])
    for group in groups:
        error = log.why_untestable(group[0])
        assert error
        yield say(
            "{trials} {was} skipped{why}: {error}.",
            trials=listed(map(named, group)),
            was=public("were" if len(group) > 1 else "was"),
            why=say(" for another fault") if log.failures(group[0]) else NOTHING,
            error=reason(error),
        )
