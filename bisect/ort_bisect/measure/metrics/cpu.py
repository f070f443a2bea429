from ort_bisect.measure.metric import Figure, FigureMetric, Phrases
from ort_bisect.measure.metrics.time import TIME
from ort_common.sentences import Template
from ort_harness.effort import Effort

FIGURES = (Figure("cpu", "CPU time per item", "ns"), TIME)
PHRASES = Phrases(Template("{bad} runs {workload} with {how} CPU time than {good}"), "more", "less")
METRIC = FigureMetric(
    noun="CPU time per item", effort=Effort(items=10, in_turns=True), figures=FIGURES, phrases=PHRASES, is_speed=True
)
