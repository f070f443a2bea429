from ort_bisect.measure.metrics import time
from ort_bisect.measure.phases import phase_time
from ort_harness.runner.common.decoders import NEXT_TOKEN

METRIC = phase_time(NEXT_TOKEN, time.METRIC)
