from ort_bisect.measure.metric import BRIEF, Metric, Phrases
from ort_bisect.measure.outputs import changed_outputs
from ort_bisect.measure.trial import Trial, TrialLog
from ort_harness.measure import Measurement

PHRASES = Phrases(
    changed="output changed",
    fixed="output changed",
    worse="The outputs of {bad} differ from those of {good}.",
    same="The outputs of {good} and {bad} agree within rounding.",
    noisy="The outputs change from run to run on one candidate. Seed the workload, or raise its `tolerance`.",
)


class Output(Metric):
    def value(self, trial: Trial, measurement: Measurement, reference: Trial, log: TrialLog) -> float:
        return float(bool(changed_outputs((reference, log.first[reference]), (trial, measurement))))


METRIC = Output("output", BRIEF, phrases=PHRASES, is_about_outputs=True)
