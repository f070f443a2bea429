"""The verdict of `compare`, and of a `run` that found no step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ort_bisect.change import Change, Goal
from ort_bisect.check_names import CheckName
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metrics.crash import METRIC as CRASH
from ort_bisect.measure.metrics.output import METRIC as OUTPUT
from ort_bisect.search import Answer
from ort_bisect.verdict import wording
from ort_bisect.verdict.checks import VERDICT_OF_STATUS, check_results, unchecked_sentence, worst
from ort_bisect.verdict.levels import candidate_levels
from ort_bisect.verdict.outcome import as_step, failure_notes
from ort_common.sentences import Sentence, joined, named, say
from ort_profiles.records import CheckResult, CheckStatus, Result

VERDICTS_BY_WEIGHT = ("regression", "inconclusive", "improvement", "none")


@dataclass(frozen=True)
class Upgrade:
    """One candidate against the first, with all of its checks."""

    change: Change
    further: Sequence[Change]
    """Its changes in the other metrics that `--fail-on` asked for."""
    results: Sequence[CheckResult]

    @classmethod
    def checked(cls, change: Change, log: TrialLog, further: Sequence[Change] = ()) -> "Upgrade":
        """The changes have their findings."""
        return cls(change, further, check_results(change, further, log))

    def result_of(self, name: CheckName) -> CheckResult:
        return next(each for each in self.results if each.name == name)

    @property
    def has_other_outputs(self) -> bool:
        """Whether they changed beside a figure."""
        return bool(self.change.goal.figure) and self.result_of(CheckName.OUTPUTS).status == CheckStatus.FAILED

    @property
    def regressions(self) -> list[Change]:
        """What got worse, the metric first. A faster wrong answer is a regression, unless the workloads differ."""
        change, goal = self.change, self.change.goal
        worse = [each for each in (change, *self.further) if each.is_step]
        is_meant = change.good.workload is not change.bad.workload and CheckName.OUTPUTS not in goal.required
        if self.has_other_outputs and not is_meant:
            worse.append(Change(Goal(OUTPUT, goal.percent), change.good, change.bad, Answer.STEPS))
        if any(each.name == CheckName.FAILURES and each.status == CheckStatus.FAILED for each in self.results):
            worse = worse or [Change(Goal(CRASH, goal.percent), change.good, change.bad, Answer.STEPS)]
        return worse

    @property
    def unchecked(self) -> list[CheckResult]:
        """Those that the verdict needs."""
        needed = [each for each in self.results if each.is_required or each.name == self.change.goal.metric.check]
        return [each for each in needed if each.status == CheckStatus.UNCHECKED]

    @property
    def verdict(self) -> str:
        if self.regressions:
            return "regression"
        if self.unchecked:
            return "inconclusive"
        return "improvement" if self.change.answer == Answer.OPPOSITE and not self.has_other_outputs else "none"

    def summary(self, on_the_metric: Sentence, log: TrialLog) -> Sentence:
        """The sentence on the metric, with what the other checks add to it."""
        change = self.change
        if change.is_step:
            others = [wording.verdict(each, log) for each in self.further if each.is_step]
            return joined([on_the_metric, *others, *self._about_other_outputs()])
        if self.regressions:
            return joined([*(wording.verdict(each, log) for each in self.regressions), on_the_metric])
        # The sentence on the metric says itself what is not settled, unless it claims too much.
        is_said = change.answer != Answer.NONE
        doubts = [each for each in self.unchecked if not (is_said and each.name == change.goal.metric.check)]
        claims_too_much = any(each.name == change.goal.metric.check for each in doubts)
        sentences = [unchecked_sentence(each, change.bad) for each in doubts]
        return joined(sentences if claims_too_much else [on_the_metric, *sentences, *self._about_other_outputs()])

    def _about_other_outputs(self) -> Iterator[Sentence]:
        if self.has_other_outputs:
            yield say("Its outputs differ.")


def ranked(upgrades: Sequence[Upgrade]) -> list[Upgrade]:
    return sorted(upgrades, key=lambda each: (VERDICTS_BY_WEIGHT.index(each.verdict), -each.change.magnitude))


def comparison_result(upgrades: Sequence[Upgrade], log: TrialLog) -> Result:
    worst_first, changes = ranked(upgrades), [each.change for each in upgrades]
    steps = [as_step(each.change) for each in worst_first if each.verdict in ("regression", "improvement")]
    findings = [
        replace(finding, text=joined([named(change.bad), finding.text], ": ")) if len(upgrades) > 1 else finding
        for upgrade in worst_first
        for change in (upgrade.change, *upgrade.further)
        for finding in change.findings
    ]
    results = [result for each in upgrades for result in each.results]
    return Result(
        verdict=worst_first[0].verdict,
        summary=joined(each.summary(_on_the_metric(each.change, log), log) for each in worst_first),
        steps=sorted(steps, key=lambda step: -(step.ratio or 0)),
        findings=findings,
        notes=failure_notes([each.bad for each in changes if each.is_step], log),
        candidates=candidate_levels(changes, log),
        checks=_as_verdicts(results, changes),
        check_results=results,
    )


def with_checks(result: Result, upgrade: Upgrade, log: TrialLog) -> Result:
    """The result of a search that found no step. It is `none` only if the ends pass the required checks."""
    status = worst([each for each in upgrade.results if each.is_required])
    return replace(
        result,
        verdict=VERDICT_OF_STATUS[status],
        summary=upgrade.summary(result.summary, log),
        findings=[*result.findings, *(finding for each in upgrade.further for finding in each.findings)],
        check_results=list(upgrade.results),
    )


def _on_the_metric(change: Change, log: TrialLog) -> Sentence:
    is_changed = change.answer in (Answer.STEPS, Answer.OPPOSITE)
    return wording.verdict(change, log) if is_changed else wording.no_step(change, log)


def with_unchecked(result: Result, change: Change, why: Sentence) -> Result:
    """The result with the check of the change's metric made doubtful."""
    name = change.goal.metric.check
    results = [
        replace(each, status=CheckStatus.UNCHECKED, text=why)
        if (each.name, each.candidate) == (name, change.bad.label)
        else each
        for each in result.check_results
    ]
    return replace(result, check_results=results, checks=result.checks and _as_verdicts(results, [change]))


def _as_verdicts(results: Sequence[CheckResult], changes: Sequence[Change]) -> dict[str, str]:
    """The verdicts on the figure and on the outputs, each alone. An outcome metric has only its own verdict."""
    if not changes[0].goal.figure:
        return {}
    improved = {each.bad.label for each in changes if each.answer == Answer.OPPOSITE}
    figure = changes[0].goal.metric.check

    def verdict(result: CheckResult) -> str:
        is_gain = result.name == figure and result.status == CheckStatus.PASSED and result.candidate in improved
        return "improvement" if is_gain else VERDICT_OF_STATUS[result.status]

    return {
        key.value: min((verdict(each) for each in results if each.name == name), key=VERDICTS_BY_WEIGHT.index)
        for key, name in ((CheckName.SPEED, figure), (CheckName.OUTPUTS, CheckName.OUTPUTS))
    }
