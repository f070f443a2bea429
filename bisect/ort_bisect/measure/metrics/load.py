from ort_bisect.measure import causes
from ort_bisect.measure.metric import BRIEF, Figure, Metric, Phrases

LOAD = Figure("load", "load", "ns")
PHRASES = Phrases("{bad} loads {workload} {how:slower/faster} than {good}")
METRIC = Metric("load time", BRIEF, (LOAD,), phrases=PHRASES, causes=causes.LOAD, times_loading=True, notable=20e6)
