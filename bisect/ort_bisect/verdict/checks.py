"""The checks of an upgrade. Each ends as passed, failed or unchecked, and says how much it covered."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ort_bisect.change import Change
from ort_bisect.check_names import METRIC_OF_CHECK, CheckName
from ort_bisect.measure.coverage import output_coverage
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.phases import PhaseTime
from ort_bisect.search import Answer
from ort_bisect.search.comparison import PairComparison
from ort_bisect.verdict import wording
from ort_common.sentences import Sentence, joined, listed, named, public, reason, say
from ort_harness.errors import ProcessFailed
from ort_profiles.findings.kind import Cause
from ort_profiles.findings.kinds import kind_of
from ort_profiles.records import CheckResult, CheckStatus, Finding
from ort_profiles.units import in_unit

NAMED_OUTPUTS = 3
NOT_MEASURED = say("not measured")
VERDICT_OF_STATUS = {
    CheckStatus.FAILED: "regression",
    CheckStatus.UNCHECKED: "inconclusive",
    CheckStatus.PASSED: "none",
}


def check_results(change: Change, further: Sequence[Change], log: TrialLog) -> list[CheckResult]:
    """Every check of one candidate. `further` are its changes in the other metrics that `--fail-on` asked for."""
    measured = {each.goal.metric.check: each for each in (*further, change)}
    results = []
    for name in dict.fromkeys([*METRIC_OF_CHECK, change.goal.metric.check]):
        if name == CheckName.OUTPUTS:
            result = _of_outputs(change, log)
        elif name in measured:
            result = _of_metric(measured[name])
        else:
            result = _from_samples_at_hand(name, change, log)
        results.append(replace(result, candidate=change.bad.label, is_required=name in change.goal.required))
    failures = [failure for each in (*further, change) for failure in log.new_failures(each.good, each.bad)]
    if failures and change.goal.metric.check != CheckName.FAILURES:
        results.append(_of_new_failures(change, failures, log))
    return [*results, *_of_lost_providers(change, log)]


def _of_new_failures(change: Change, failures: Sequence[ProcessFailed], log: TrialLog) -> CheckResult:
    """A process that fails is taken again, and must not be forgotten. One that always fails so is a regression."""
    always = log.why_no_outputs(change.bad) in failures
    text = say(
        "{count} failed: {failure}", count=_count(len(failures), "process", "processes"), failure=reason(failures[-1])
    )
    result = _result(CheckName.FAILURES, CheckStatus.FAILED if always else CheckStatus.UNCHECKED, text, len(failures))
    is_required = bool(change.goal.required) and (not always or CheckName.OUTPUTS in change.goal.required)
    return replace(result, candidate=change.bad.label, is_required=is_required)


def _of_lost_providers(change: Change, log: TrialLog) -> list[CheckResult]:
    """What passes on the CPU says nothing of the device that was asked for."""
    losses = [
        say(
            "stage '{stage}' did not get {provider} on {side}",
            stage=named(stage),
            provider=named(lost),
            side=named(side),
        )
        for side in filter(log.have_run, (change.good, change.bad))
        for stage, lost, is_essential in side.workload.lost_providers(log.first_process(side).measurement)
        if is_essential
    ]
    if not losses:
        return []
    result = _result(CheckName.PROVIDERS, CheckStatus.UNCHECKED, losses[-1])
    return [replace(result, candidate=change.bad.label, is_required=bool(change.goal.required))]


def worst(results: Sequence[CheckResult]) -> CheckStatus:
    return min((each.status for each in results), key=list(CheckStatus).index, default=CheckStatus.PASSED)


def changed_outputs(change: Change) -> list[Finding]:
    return [finding for finding in change.findings if kind_of(finding).cause is Cause.OUTPUTS]


def check_lines(results: Sequence[CheckResult]) -> Iterator[tuple[CheckStatus, str]]:
    """One line for each check, as the terminal and reports show it, with its worst status."""
    for name in dict.fromkeys(each.name for each in results):
        own = [each for each in results if each.name == name]
        texts = [each.text if each.status == CheckStatus.PASSED else f"{each.status}: {each.text}" for each in own]
        if len(own) > 1 and len(set(texts)) > 1:
            texts = [f"{each.candidate}: {text}" for each, text in zip(own, texts, strict=True)]
        line = f"{name}: {'; '.join(dict.fromkeys(texts))}"
        is_overlooked = worst(own) != CheckStatus.PASSED and not own[0].is_required
        yield worst(own), f"{line} (not in --fail-on)" if is_overlooked else line


def _result(
    name: CheckName, status: CheckStatus, text: Sentence, covered: int = 0, total: int | None = None
) -> CheckResult:
    return CheckResult(name=name.value, candidate="", status=status, text=text, covered=covered, total=total)


def _status(change: Change) -> CheckStatus:
    if change.is_step:
        return CheckStatus.FAILED
    # A bound on the good side may be its warm-up alone, which says nothing of the other side's usual item.
    is_shown = change.answer in (Answer.NONE, Answer.OPPOSITE) and not change.is_bound
    return CheckStatus.PASSED if is_shown else CheckStatus.UNCHECKED


def _of_metric(change: Change, margin: Sentence | None = None) -> CheckResult:
    """`margin` is what counts as a change, if that is not `--min-effect`."""
    metric, status, size = change.goal.metric, _status(change), change.size
    if not change.goal.figure:
        return _of_failures(change, status)
    if not (size and size.rounds):
        return _result(metric.check, CheckStatus.UNCHECKED, NOT_MEASURED)
    margin = margin or public(f"{change.goal.percent:g}%")
    if change.answer == Answer.NONE:
        judged = say("no worse, to within {margin}", margin=margin)
    elif status == CheckStatus.UNCHECKED:
        judged = say("not settled to within {margin}", margin=margin)
    else:
        judged = say("worse") if status == CheckStatus.FAILED else say("better")
    text = say(
        "{noun} is {judged}, in {rounds}",
        noun=public(metric.noun),
        judged=judged,
        rounds=_count(size.rounds, "round", "rounds"),
    )
    if change.goal.is_told_by_ratio(change.ratio):
        text = joined([text, wording.size(change)], ": ")
    if status == CheckStatus.PASSED and isinstance(metric, PhaseTime) and metric.other_phase:
        text = say("{text}; {other} is no worse", text=text, other=public(metric.other_phase.noun))
    return _result(metric.check, status, text, size.rounds)


def _of_failures(change: Change, status: CheckStatus) -> CheckResult:
    passes = change.size.passes if change.size else 0
    if status == CheckStatus.PASSED:
        return _result(CheckName.FAILURES, status, say("none in {processes} processes", processes=passes), passes)
    text = say("it fails to run") if status == CheckStatus.FAILED else say("not settled")
    return _result(CheckName.FAILURES, status, text, passes)


def _from_samples_at_hand(name: CheckName, change: Change, log: TrialLog) -> CheckResult:
    """Every timed process yields its load time and memory too, if more roughly than one that is there for them."""
    metric = load_metric(METRIC_OF_CHECK[name])
    assert isinstance(metric, FigureMetric)
    rounds = [pair for pair in log.rounds(change.good, change.bad) if all(map(metric.is_in, pair))]
    if not (rounds and change.goal.figure) or metric.is_speed:
        return _result(name, CheckStatus.UNCHECKED, NOT_MEASURED)
    level = float(np.median([metric.total(before.figures) for before, _ in rounds]))
    rough = math.log1p(metric.notable / max(level, metric.offset))
    comparison = PairComparison(*metric.badness_by_side(rounds), max(change.goal.min_effect, rough))
    goal = replace(change.goal, metric=metric)
    seen = Change(goal, change.good, change.bad, comparison.final_judgement.value, comparison.found((0, 1)))
    return _of_metric(seen, public(in_unit(metric.notable, metric.unit)) if rough > goal.min_effect else None)


def _of_outputs(change: Change, log: TrialLog) -> CheckResult:
    goal = change.goal
    if not (goal.figure or goal.is_about_outputs):
        return _result(CheckName.OUTPUTS, CheckStatus.UNCHECKED, say("not compared"))
    coverage = output_coverage(change.good, change.bad, log)
    extent = say(
        "{compared:,} of {total:,} {unit}", compared=coverage.compared, total=coverage.total, unit=coverage.unit
    )
    gaps = list(coverage.gaps)
    if goal.is_about_outputs and _status(change) == CheckStatus.UNCHECKED and not gaps:
        is_noisy = change.answer == Answer.NOISY
        gaps.append(say("they change from run to run") if is_noisy else say("the budget ran out"))
    findings = changed_outputs(change)
    # Where outputs are the metric, the search has weighed all processes, and findings describe only the first.
    if change.is_step if goal.is_about_outputs else findings:
        names = listed((say("'{name}'", name=each.subject) for each in findings), NAMED_OUTPUTS) or say("they")
        status, text = CheckStatus.FAILED, say("{names} changed, with {extent} compared", names=names, extent=extent)
    elif gaps:
        status, text = CheckStatus.UNCHECKED, joined([*gaps, coverage.tokens], "; ")
    elif coverage.tokens:
        status = CheckStatus.PASSED
        text = say("the same within rounding in {extent}: {tokens}", extent=extent, tokens=coverage.tokens)
    else:
        status, text = CheckStatus.PASSED, say("the same in {extent}", extent=extent)
    return _result(CheckName.OUTPUTS, status, text, coverage.compared, coverage.total)


def _count(number: int, one: str, several: str) -> Sentence:
    return public(f"{number} {one if number == 1 else several}")


def unchecked_sentence(result: CheckResult, bad: object) -> Sentence:
    if result.name == CheckName.FAILURES:
        return say("On {bad}, {why}. --metric crash tells whether that is new.", bad=named(bad), why=result.text)
    if result.name == CheckName.PROVIDERS:
        return say("But {why}. Mend that, or take that provider out of the workload.", why=result.text)
    return say(
        "The {name} of {bad} could not be checked: {why}. If that is expected, leave it out of --fail-on.",
        name=public(result.name),
        bad=named(bad),
        why=result.text,
    )
