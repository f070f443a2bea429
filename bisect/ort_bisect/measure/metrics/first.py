from ort_bisect.measure.metric import BRIEF, Figure, FigureMetric, Phrases
from ort_bisect.measure.metrics.load import LOAD

FIGURES = (Figure("first", "to the first result", "ns"), LOAD, Figure("first_item", "first item", "ns"))
PHRASES = Phrases("{bad} gives the first result of {workload} {how:later/sooner} than {good}")
METRIC = FigureMetric(
    noun="time to the first result", effort=BRIEF, figures=FIGURES, phrases=PHRASES, times_loading=True, notable=20e6
)
