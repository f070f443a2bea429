"""Sorts out which outputs each step changed for good."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from ort_bisect.change import Change
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.outputs import differing_outputs
from ort_common.sentences import Template


def lasting_and_undone(steps: Sequence[Change], log: TrialLog) -> tuple[list[Change], list[Change]]:
    """The steps that change an output for good, oldest first, and the first one that is undone later."""
    steps = sorted(steps, key=lambda step: [trial.label for trial in log.laid_out()].index(step.good.label))
    followed = [step.goal.followed_outputs or frozenset() for step in steps]
    # Where the tolerance is passed little by little, no output differs between the two neighbours.
    changed = [differing_outputs(s.good, s.bad, log) & each or each for s, each in zip(steps, followed, strict=True)]
    for first, last in combinations(range(len(steps)), 2):
        returned = changed[first] - differing_outputs(steps[first].good, steps[last].bad, log)
        changed[first : last + 1] = [each - returned for each in changed[first : last + 1]]
    lasting = [_worded(step.following_outputs(each), log) for step, each in zip(steps, changed, strict=True) if each]
    return lasting, [step for step, each in zip(steps, changed, strict=True) if not each][:1]


def _worded(step: Change, log: TrialLog) -> Change:
    metric, followed = step.goal.metric, step.goal.followed_outputs
    if not (followed and followed <= log.unstable_outputs(step.sides.ill)):
        return step
    phrases = metric.phrases._replace(
        changed=Template("{bad} gives outputs for {workload} that change from run to run, unlike {good}"),
        fixed=Template("{bad} gives the same outputs for {workload} on every run, unlike {good}"),
    )
    return step.with_metric(replace(metric, phrases=phrases))
