from ort_bisect.measure.metric import BRIEF, Figure, Metric

METRIC = Metric("load time", BRIEF, (Figure("load", "load", "ns"),), times_loading=True)
