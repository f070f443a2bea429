from ort_bisect.measure.metric import Figure, FigureMetric
from ort_bisect.measure.metrics.time import TIME
from ort_common.percentiles import fewest_for
from ort_harness.effort import Effort

EFFORT = Effort(seconds=0.5, items=500, most_seconds=15, fewest_steady_items=fewest_for(99))
METRIC = FigureMetric(
    noun="99th percentile latency",
    effort=EFFORT,
    figures=(Figure("p99", "p99 latency", "ns"), TIME),
    is_speed=True,
    notable=1e6,
)
