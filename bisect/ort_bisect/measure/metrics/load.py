from ort_bisect.measure.metric import BRIEF, Figure, FigureMetric, Phrases

LOAD = Figure("load", "load", "ns")
PHRASES = Phrases("{bad} loads {workload} {how:slower/faster} than {good}")
METRIC = FigureMetric(
    noun="load time", effort=BRIEF, figures=(LOAD,), phrases=PHRASES, times_loading=True, notable=20e6
)
