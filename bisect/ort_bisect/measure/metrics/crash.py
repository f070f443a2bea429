from dataclasses import dataclass, replace

from ort_bisect.measure.metric import BRIEF, Metric, Phrases
from ort_bisect.measure.trial import Trial, TrialLog

PHRASES = Phrases(
    changed="{bad} fails to run {workload}, unlike {good}",
    fixed="{bad} runs {workload} without failing, unlike {good}",
    same="Both {good} and {bad} run {workload}: no failure in {passes} processes of {ill}. That excludes, with "
    "{confidence} confidence, a failure rate of {excluded_rate} or more.",
    noisy="{workload} fails too rarely, or on both ends, to say where that began. Make it fail reliably.",
)


@dataclass(frozen=True)
class Crash(Metric):
    ill: Trial | None = None

    def following(self, ill: Trial) -> Metric:
        return replace(self, ill=ill)

    def value_of_failure(self, trial: Trial, log: TrialLog) -> float | None:
        """Another fault may hide the one that is followed, so it says nothing."""
        return None if self.ill and log.failures[self.ill] and not log.fails_like(trial, self.ill) else 1.0


EFFORT = replace(BRIEF, most_items=20, leak_seconds=0)
METRIC = Crash("outcome", EFFORT, phrases=PHRASES, is_profiled=False, rarest_failure=0.05, least_patience=15)
