from ort_bisect.measure.metric import Metric, Phrases
from ort_bisect.measure.outputs import changed_outputs, outputs_to_follow
from ort_bisect.measure.trial import Sides, Trial, TrialLog
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.process.measure import Measurement

PHRASES = Phrases(
    changed="{bad} gives other outputs for {workload} than {good}",
    same="{bad} gives the same outputs for {workload} as {good}, within {bar}.",
    noisy="The outputs of {workload} change from run to run on one candidate. Seed the workload, or raise --tolerance.",
)


class Output(Metric):
    def value(self, trial: Trial, measurement: Measurement, sides: Sides, log: TrialLog) -> float:
        """Bad is what has every followed output as the ill side has it. An unstable one need only differ."""
        well, ill = ((side, log.first[side]) for side in sides)
        changed, followed = changed_outputs(well, (trial, measurement)), outputs_to_follow(sides, self.outputs, log)
        if not followed:
            return float(bool(changed if self.outputs is None else changed & self.outputs))
        if trial == sides.ill:
            return float(bool(changed & followed))
        steady = followed - log.unstable_outputs[sides.ill]
        return float(followed <= changed and not steady & changed_outputs(ill, (trial, measurement)))


METRIC = Output("output", OUTPUTS_EFFORT, phrases=PHRASES, is_about_outputs=True)
