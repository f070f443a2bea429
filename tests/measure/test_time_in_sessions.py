from types import SimpleNamespace

import pytest

from ort_bisect.measure.log import LogWriter
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.time_in_sessions import time_in_sessions
from ort_profiles.records import Sample

TRIALS = [SimpleNamespace(label=label) for label in ("well", "ill")]


def followed(per_call, run_times):
    """The figure that is followed, where the well side has 1 for both."""
    log, metric = LogWriter(TRIALS), time_in_sessions(load_metric("time"))
    for run_time in run_times:
        log.add_sample(Sample("well", 1, "ends", 0, 1, figures={"per_call": 1, "time": 1}))
        log.add_sample(Sample("ill", 1, "ends", 0, 1, figures={"per_call": per_call, "time": run_time}))
    if other := metric.overtaken_by(*TRIALS, log, 0.05):
        assert other.stand_ins[0].overtaken_by(*TRIALS, log, 0.05) is None
    return (other or metric).key


@pytest.mark.parametrize(
    ("per_call", "run_times", "expected"),
    [
        (1.2, [3, 3], "time"),
        (1.0, [1.2] * 4, "time"),
        (1.2, [3], "per_call"),
        (1.0, [1.2] * 3, "per_call"),
        (1.0, [3, 3, 3, 1], "per_call"),
        (5.0, [2] * 4, "per_call"),
        (2.0, [2.05] * 6, "per_call"),
    ],
)
def test_the_run_time_takes_over_only_when_it_has_clearly_risen_by_more(per_call, run_times, expected):
    assert followed(per_call, run_times) == expected


def test_a_program_without_sessions_is_timed_as_a_whole():
    metric = time_in_sessions(load_metric("time"))
    assert metric.total({"time": 7}) == 7 and metric.as_seen({"time": 7}).figures[0].key == "time"
