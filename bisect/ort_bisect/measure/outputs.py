"""Which outputs differ between two trials, given all that their processes have shown."""

from ort_bisect.measure.differences import changed_outputs, paired_outputs
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.trial import Sides, Trial
from ort_harness.outputs.comparing import require_comparable
from ort_harness.outputs.responses import RESPONSES


def differing_outputs(one: Trial, other: Trial, log: TrialLog) -> frozenset[str]:
    """The outputs that differ. One that is unstable on one side alone differs, whatever its first process gave."""
    changed = changed_outputs(log.first_process(one), log.first_process(other))
    unstable_on_one, unstable_on_other = log.unstable_outputs(one), log.unstable_outputs(other)
    return (changed | unstable_on_one | unstable_on_other) - (unstable_on_one & unstable_on_other)


def outputs_to_follow(sides: Sides, among: frozenset[str] | None, log: TrialLog) -> frozenset[str]:
    differing = differing_outputs(*sides, log) - log.unstable_outputs(sides.well)
    if among is not None:
        differing &= among
    # A session's results say more than the text that is made from them.
    printed = printed_outputs(sides.well, log) | printed_outputs(sides.ill, log)
    return (differing - printed) or differing


def printed_outputs(trial: Trial, log: TrialLog) -> frozenset[str]:
    """The outputs that are a program's printed text or its responses, and not a session's results."""
    if trial.workload.plan.requests:
        return frozenset([RESPONSES])
    return frozenset(name for name, output in log.outputs(trial).items() if output.lines)


def became_unstable(good: Trial, bad: Trial, log: TrialLog) -> bool:
    """Whether an output of one workload varies from run to run on `bad`, and not on `good`."""
    return good.workload is bad.workload and bool(log.unstable_outputs(bad) - log.unstable_outputs(good))


def require_comparable_outputs(good: Trial, bad: Trial, log: TrialLog) -> None:
    """What keeps a program's sessions from being compared is a gap in the coverage, and no error."""
    sides = log.first_process(good), log.first_process(bad)
    if not any(measurement.calls for _, measurement in sides):
        require_comparable(*paired_outputs(*sides))
