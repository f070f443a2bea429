from dataclasses import replace

from ort_bisect.measure.metric import BRIEF, Figure, Metric

RESIDENT, ON_GPU = Figure("memory", "resident memory", "bytes"), Figure("gpu_memory", "GPU memory", "bytes")
KEPT = Figure("kept_memory", "kept alive by outputs", "bytes")
PEAK_EFFORT = replace(BRIEF, gpu_readings=True)
EFFORT = replace(PEAK_EFFORT, cold_libraries=True, kept_memory=True)
# What a program needs that closes a session, keeps its result, and makes the next.
WITH_KEPT = Metric(
    "peak memory plus what a closed session's outputs keep alive",
    EFFORT,
    (RESIDENT, ON_GPU, KEPT),
    3,
    is_profiled=False,
)
METRIC = Metric("peak memory", EFFORT, (RESIDENT, ON_GPU), summed=2, second=WITH_KEPT)
