from ort_bisect.measure.metric import Figure, Metric, Phrases
from ort_harness.effort import Effort

TIME = Figure("time", "time per item", "ns", row="end to end")
METRIC = Metric(
    "time per item",
    Effort(alone=True),
    (TIME, Figure("reload", "making a session anew", "ns")),
    phrases=Phrases("{bad} runs {workload} {how:slower/faster} than {good}"),
    is_speed=True,
    glimpse_effort=Effort(seconds=0.05, items=5, most_seconds=0.5, leak_seconds=0),
)
