from ort_bisect.check_names import CheckName
from ort_bisect.measure.metric import BRIEF, Figure, FigureMetric, Phrases
from ort_bisect.measure.metrics.load import LOAD
from ort_common.sentences import Template

FIGURES = (Figure("first", "to the first result", "ns"), LOAD, Figure("first_item", "first item", "ns"))
PHRASES = Phrases(Template("{bad} gives the first result of {workload} {how} than {good}"), "later", "sooner")
METRIC = FigureMetric(
    noun="time to the first result",
    check=CheckName.LOAD,
    effort=BRIEF,
    figures=FIGURES,
    phrases=PHRASES,
    times_loading=True,
    notable=20e6,
)
