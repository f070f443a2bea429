import math
from collections.abc import Sequence
from dataclasses import dataclass

from ort_bisect.check_names import CheckName
from ort_bisect.measure.differences import Process, changed_outputs
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import OutcomeMetric, Phrases
from ort_bisect.measure.outputs import outputs_to_follow
from ort_bisect.measure.trial import Sides, Trial
from ort_common.sentences import Template
from ort_harness.effort import OUTPUTS_EFFORT

PHRASES = Phrases(
    changed=Template("{bad} gives other outputs for {workload} than {good}"),
    same=Template("{bad} gives the same outputs for {workload} as {good}, within {bar}."),
    noisy=Template(
        "The outputs of {workload} change from run to run on one candidate. Seed the workload, or raise --tolerance."
    ),
)


@dataclass(frozen=True, kw_only=True)
class OutputMetric(OutcomeMetric):
    followed: frozenset[str] | None = None
    """The only outputs that count, once that is known."""

    inspected_processes = math.inf

    def references(self, sides: Sides) -> Sequence[Trial]:
        return list(dict.fromkeys(sides))

    def value(self, process: Process, sides: Sides, log: TrialLog) -> float:
        """Bad is what has every followed output as the ill side has it. An unstable one need only differ."""
        changed = changed_outputs(log.first_process(sides.well), process)
        followed = outputs_to_follow(sides, self.followed, log)
        if not followed:
            return float(bool(changed if self.followed is None else changed & self.followed))
        if process.trial == sides.ill:
            return float(bool(changed & followed))
        steady = followed - log.unstable_outputs(sides.ill)
        unlike_the_ill_side = steady & changed_outputs(log.first_process(sides.ill), process)
        return float(followed <= changed and not unlike_the_ill_side)


METRIC = OutputMetric(noun="output", check=CheckName.OUTPUTS, effort=OUTPUTS_EFFORT, phrases=PHRASES)
