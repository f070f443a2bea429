from ort_bisect.measure.metrics import time
from ort_bisect.measure.phases import phase_time
from ort_harness.runner.common.decoders import FIRST_TOKEN

METRIC = phase_time(FIRST_TOKEN, time.METRIC)
