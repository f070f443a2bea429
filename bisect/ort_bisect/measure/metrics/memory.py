from dataclasses import replace

from ort_bisect.check_names import CheckName
from ort_bisect.measure.metric import BRIEF, Figure, FigureMetric, Phrases
from ort_bisect.measure.metrics.leak import GROWTH
from ort_common.sentences import Template

RESIDENT, ON_GPU = Figure("memory", "resident memory", "bytes"), Figure("gpu_memory", "GPU memory", "bytes")
KEPT = Figure("kept_memory", "kept alive by outputs", "bytes")
PEAK_EFFORT = replace(BRIEF, gpu_readings=True)
EFFORT = replace(PEAK_EFFORT, cold_libraries=True, kept_memory=True, leak_seconds=2, leak_if_slow=True)
# What a program needs that closes a session, keeps its result, and makes the next.
WITH_KEPT = FigureMetric(
    noun="peak memory plus what a closed session's outputs keep alive",
    check=CheckName.MEMORY,
    effort=EFFORT,
    figures=(RESIDENT, ON_GPU, KEPT),
    summed=3,
    phrases=Phrases(
        Template(
            "{bad} runs {workload} with {how} memory, counting what a closed session's outputs keep alive, than {good}"
        ),
        "more",
        "less",
    ),
    is_profiled=False,
)
METRIC = FigureMetric(
    noun="peak memory",
    check=CheckName.MEMORY,
    effort=EFFORT,
    figures=(RESIDENT, ON_GPU),
    summed=2,
    phrases=Phrases(Template("{bad} runs {workload} with {how} memory than {good}"), "more", "less"),
    stand_ins=(WITH_KEPT, GROWTH),
    # Other metrics' processes find their libraries in the page cache, which moves this by up to 16 MB.
    notable=20e6,
)
