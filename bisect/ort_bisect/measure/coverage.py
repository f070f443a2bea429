"""How much of two trials' outputs was compared, and what keeps that from being enough for a pass."""

from collections.abc import Iterator
from dataclasses import dataclass

from ort_bisect.measure.differences import paired_outputs
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.trial import Trial
from ort_common.sentences import Sentence, listed, node_name, reason, say
from ort_harness.errors import BadWorkload
from ort_harness.outputs.comparing import require_comparable

NAMED_OUTPUTS = 5


@dataclass(frozen=True)
class Coverage:
    compared: int
    total: int
    unit: Sentence
    """`items` or `calls`."""
    gaps: list[Sentence]
    """Why a change could have gone unseen. Each is a clause. Outputs pass only if there is none."""


def output_coverage(good: Trial, bad: Trial, log: TrialLog) -> Coverage:
    unit = say("calls") if bad.workload.plan.command else say("items")
    counts = [max((len(each.items) for each in log.outputs(side).values()), default=0) for side in (good, bad)]
    return Coverage(min(counts), max(counts), unit, list(_gaps(good, bad, log)))


def _gaps(good: Trial, bad: Trial, log: TrialLog) -> Iterator[Sentence]:
    if log.had_no_time_for_outputs(bad) or not log.have_run(good, bad):
        yield say("the time ran out before they were compared")
    elif not (log.outputs(good) and log.outputs(bad)):
        yield say("none could be seen")
    elif unstable := log.unstable_outputs(good) | log.unstable_outputs(bad):
        yield say(
            "these change from run to run: {names}", names=listed(map(node_name, sorted(unstable)), NAMED_OUTPUTS)
        )
    else:
        try:
            require_comparable(*paired_outputs(log.first_process(good), log.first_process(bad)))
        except BadWorkload as error:
            yield reason(error)
