from ort_bisect.measure import causes
from ort_bisect.measure.metric import BRIEF, Figure, Metric, Phrases
from ort_bisect.measure.metrics.load import LOAD

FIGURES = (Figure("first", "to the first result", "ns"), LOAD, Figure("first_item", "first item", "ns"))
PHRASES = Phrases("{bad} gives the first result of {workload} {how:later/sooner} than {good}")
METRIC = Metric(
    "time to the first result", BRIEF, FIGURES, phrases=PHRASES, causes=causes.FIRST, times_loading=True, notable=20e6
)
