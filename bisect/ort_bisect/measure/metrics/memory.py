from dataclasses import replace

from ort_bisect.measure.metric import BRIEF, Figure, Metric

RESIDENT, ON_GPU = Figure("memory", "resident memory", "bytes"), Figure("gpu_memory", "GPU memory", "bytes")
METRIC = Metric("peak memory", replace(BRIEF, gpu_readings=True), (RESIDENT, ON_GPU), summed=2)
