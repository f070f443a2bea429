from ort_bisect.measure.metric import Figure, Metric
from ort_bisect.measure.metrics.time import TIME
from ort_harness.effort import Effort

EFFORT = Effort(seconds=0.5, items=500, most_seconds=15)
METRIC = Metric(
    "99th percentile latency", EFFORT, (Figure("p99", "p99 latency", "ns"), TIME), is_speed=True, notable=1e6
)
