"""A program's time. Its sessions' calls are followed first, since start-up would drown a change in them."""

from collections.abc import Mapping
from dataclasses import dataclass

from ort_bisect.measure.metric import Figure, Metric, Phrases

PER_CALL = Figure("per_call", "time per session call", "ns", row="a session's call, on average")
PARTS = (
    Figure("in_calls", "in sessions' calls", "ns"),
    Figure("load", "making sessions", "ns"),
    Figure("outside", "outside ONNX Runtime", "ns"),
)
PHRASES = Phrases("{bad} runs the sessions of {workload} {how:slower/faster} than {good}")


@dataclass(frozen=True)
class TimeInSessions(Metric):
    def total(self, figures: Mapping[str, float]) -> float:
        return super().total(figures) or self.stand_ins[0].total(figures)

    def as_seen(self, figures: Mapping[str, float]) -> Metric:
        return self if PER_CALL.key in figures else self.stand_ins[0]


def time_in_sessions(time: Metric) -> Metric:
    run_time = time.figures[0]
    whole = Metric(time.noun, time.effort, (run_time, *PARTS), phrases=time.phrases, is_speed=True)
    figures = (PER_CALL, run_time, *PARTS)
    return TimeInSessions(PER_CALL.name, time.effort, figures, phrases=PHRASES, is_speed=True, stand_ins=(whole,))
