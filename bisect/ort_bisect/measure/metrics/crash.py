from dataclasses import dataclass, replace

from ort_bisect.check_names import CheckName
from ort_bisect.measure.differences import Process
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import BRIEF, Metric, OutcomeMetric, Phrases
from ort_bisect.measure.trial import Sides, Trial
from ort_common.sentences import Template

PHRASES = Phrases(
    changed=Template("{bad} fails to run {workload}, unlike {good}"),
    fixed=Template("{bad} runs {workload} without failing, unlike {good}"),
    same=Template(
        "Both {good} and {bad} run {workload}: no failure in {passes} processes of {ill}. That excludes, with "
        "{confidence} confidence, a failure rate of {excluded_rate} or more."
    ),
    noisy=Template("{workload} fails too rarely, or on both ends, to say where that began. Make it fail reliably."),
)


@dataclass(frozen=True, kw_only=True)
class Crash(OutcomeMetric):
    ill: Trial | None = None

    checks_stability = False

    def following(self, ill: Trial) -> Metric:
        return replace(self, ill=ill)

    def value(self, process: Process, sides: Sides, log: TrialLog) -> float:
        return 0

    def value_of_failure(self, trial: Trial, log: TrialLog) -> float | None:
        """Another fault may hide the one that is followed, so it says nothing."""
        return None if self.ill and log.failures(self.ill) and not log.fails_like(trial, self.ill) else 1.0


EFFORT = replace(BRIEF, most_items=20, leak_seconds=0)
METRIC = Crash(
    noun="outcome",
    check=CheckName.FAILURES,
    effort=EFFORT,
    phrases=PHRASES,
    is_profiled=False,
    rarest_failure=0.05,
    least_patience=15,
)
