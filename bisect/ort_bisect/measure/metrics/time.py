from ort_bisect.measure.metric import Figure, Metric
from ort_harness.effort import Effort

TIME = Figure("time", "time per item", "ns", row="end to end")
METRIC = Metric("time per item", Effort(alone=True), (TIME,), is_speed=True)
