from dataclasses import replace

from ort_bisect.check_names import CheckName
from ort_bisect.measure.metric import BRIEF, Figure, FigureMetric, Phrases
from ort_common.sentences import Template

LEAK = Figure("leak", "leaked per item", "bytes")
KEPT = Figure("kept_leak", "kept alive by outputs, per item", "bytes")
PAGE = 4096
GROWTH = FigureMetric(
    noun="memory leaked per item",
    check=CheckName.MEMORY,
    effort=replace(BRIEF, leak_seconds=2, leak_if_slow=True, leak_always=True),
    figures=(LEAK,),
    phrases=Phrases(Template("{bad} leaks {how} memory for each item of {workload} than {good}"), "more", "less"),
    offset=PAGE,
    is_growth=True,
    notable=PAGE,
)
# What a program loses that makes session after session, and keeps a result of each.
WITH_KEPT = replace(
    GROWTH,
    noun="memory leaked per item, with what closed sessions' outputs keep alive",
    effort=replace(GROWTH.effort, kept_memory=True),
    figures=(LEAK, KEPT),
    summed=2,
    phrases=Phrases(
        Template(
            "{bad} leaks {how} memory for each item of {workload}, counting what a closed session's outputs "
            "keep alive, than {good}"
        ),
        "more",
        "less",
    ),
    is_profiled=False,
)
METRIC = replace(GROWTH, effort=WITH_KEPT.effort, stand_ins=(WITH_KEPT,))
