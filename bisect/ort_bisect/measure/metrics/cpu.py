from ort_bisect.measure import causes
from ort_bisect.measure.metric import Figure, Metric, Phrases
from ort_bisect.measure.metrics.time import TIME
from ort_harness.effort import Effort

FIGURES = (Figure("cpu", "CPU time per item", "ns"), TIME)
PHRASES = Phrases("{bad} runs {workload} with {how:more/less} CPU time than {good}")
METRIC = Metric("CPU time per item", Effort(items=10), FIGURES, phrases=PHRASES, is_speed=True, causes=causes.CPU)
