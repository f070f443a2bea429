"""A program's time. Its sessions' calls are followed first, since start-up would drown a change in them."""

from collections.abc import Mapping
from dataclasses import dataclass

from ort_bisect.measure.metric import Figure, Metric, Phrases

PER_CALL = Figure("per_call", "time per session call", "ns", row="a session's call, on average")
PHRASES = Phrases("{bad} runs the sessions of {workload} {how:slower/faster} than {good}")


@dataclass(frozen=True)
class TimeInSessions(Metric):
    def total(self, figures: Mapping[str, float]) -> float:
        return super().total(figures) or self.stand_ins[0].total(figures)

    def as_seen(self, figures: Mapping[str, float]) -> Metric:
        return self if PER_CALL.key in figures else self.stand_ins[0]


def time_in_sessions(whole: Metric) -> Metric:
    figures = (PER_CALL, *whole.figures)
    return TimeInSessions(PER_CALL.name, whole.effort, figures, phrases=PHRASES, is_speed=True, stand_ins=(whole,))
