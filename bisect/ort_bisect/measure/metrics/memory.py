from dataclasses import replace

from ort_bisect.measure.metric import BRIEF, Figure, Metric
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.trial_log import TrialLog
from ort_harness.measure import Measurement

RESIDENT, ON_GPU = Figure("memory", "resident memory", "bytes"), Figure("gpu_memory", "GPU memory", "bytes")


class Memory(Metric):
    def value(self, trial: Trial, measurement: Measurement, reference: Trial, log: TrialLog) -> float:
        return measurement.figures[RESIDENT.key] + measurement.figures.get(ON_GPU.key, 0)


METRIC = Memory("peak memory", replace(BRIEF, gpu_readings=True), (RESIDENT, ON_GPU))
