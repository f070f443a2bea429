from ort_bisect.check_names import CheckName
from ort_bisect.measure.metric import BRIEF, Figure, FigureMetric, Phrases
from ort_common.sentences import Template

LOAD = Figure("load", "load", "ns")
PHRASES = Phrases(Template("{bad} loads {workload} {how} than {good}"), "slower", "faster")
METRIC = FigureMetric(
    noun="load time",
    check=CheckName.LOAD,
    effort=BRIEF,
    figures=(LOAD,),
    phrases=PHRASES,
    times_loading=True,
    notable=20e6,
)
