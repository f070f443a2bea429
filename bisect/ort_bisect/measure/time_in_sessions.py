"""A program's time. Its sessions' calls are followed first, since start-up would drown a change in them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from ort_bisect.measure.metric import Figure, Metric, Phrases
from ort_bisect.measure.trial import Trial, TrialLog

PER_CALL = Figure("per_call", "time per session call", "ns", row="a session's call, on average")
PHRASES = Phrases("{bad} runs the sessions of {workload} {how:slower/faster} than {good}")
FEWEST_PROCESSES, PROCESSES_FOR_A_SMALL_RISE = 2, 4
LARGE_RISE = math.log(1.5)


@dataclass(frozen=True)
class TimeInSessions(Metric):
    gives_way: bool = True
    """Whether the run time takes over as soon as that has clearly risen by more."""

    @property
    def run_time(self) -> Metric:
        return self.stand_ins[0]

    def total(self, figures: Mapping[str, float]) -> float:
        return super().total(figures) or self.run_time.total(figures)

    def as_seen(self, figures: Mapping[str, float]) -> Metric:
        return self if PER_CALL.key in figures else self.run_time


class Overtaken(Exception):
    def __init__(self, by: Metric) -> None:
        self.by = by


def time_in_sessions(whole: Metric) -> Metric:
    figures = (PER_CALL, *whole.figures)
    return TimeInSessions(PER_CALL.name, whole.effort, figures, phrases=PHRASES, is_speed=True, stand_ins=(whole,))


def raise_if_overtaken(metric: Metric, well_then_others: Sequence[Trial], log: TrialLog, min_effect: float) -> None:
    """A few noisy calls must not keep a search from a program that has become slower as a whole."""
    if not (isinstance(metric, TimeInSessions) and metric.gives_way and well_then_others):
        return
    well, *others = (
        [sample.figures for sample in log.samples if sample.candidate == trial.label and PER_CALL.key in sample.figures]
        for trial in well_then_others
    )
    for ill in others:
        if (count := min(len(well), len(ill))) >= FEWEST_PROCESSES:
            least_rise = math.log(min(map(metric.run_time.total, ill)) / max(map(metric.run_time.total, well)))
            in_calls = math.log(median(map(metric.total, ill)) / median(map(metric.total, well)))
            if least_rise > max(min_effect, in_calls, LARGE_RISE * (count < PROCESSES_FOR_A_SMALL_RISE)):
                raise Overtaken(replace(metric.run_time, stand_ins=(replace(metric, gives_way=False),)))
