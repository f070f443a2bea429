"""A program's time. Its sessions' calls are followed first, since start-up would drown a change in them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import Figure, FigureMetric, Phrases
from ort_bisect.measure.phases import PhaseTime, by_phase
from ort_bisect.measure.trial import Trial
from ort_common.sentences import Template
from ort_harness.runner.common.decoders import PHASES

PER_CALL = Figure("per_call", "time per session call", "ns", row="a session's call, on average")
PHRASES = Phrases(Template("{bad} runs the sessions of {workload} {how} than {good}"), "slower", "faster")


@dataclass(frozen=True, kw_only=True)
class TimeInSessions(FigureMetric):
    gives_way: bool = True
    """Whether the run time takes over as soon as that has clearly risen by more."""
    splits_phases: bool = True
    """Whether a decoder's phases take the place of the average call."""

    @property
    def run_time(self) -> FigureMetric:
        return self.stand_ins[0]

    def total(self, figures: Mapping[str, float]) -> float:
        seen = self.as_seen(figures)
        return super().total(figures) if seen is self else seen.total(figures)

    def as_seen(self, figures: Mapping[str, float]) -> FigureMetric:
        if self.splits_phases and (phases := figures.keys() & PHASES):
            all_calls = replace(self, splits_phases=False, gives_way=False)
            return by_phase(phases, self.run_time, all_calls, self.run_time)
        return self if PER_CALL.key in figures else self.run_time

    def overtaken_by(self, well: Trial, ill: Trial, log: TrialLog, min_effect: float) -> FigureMetric | None:
        """A few noisy calls must not keep a search from a program that has become slower as a whole."""
        rounds = log.rounds(well, ill)
        if rounds and isinstance(seen := self.as_seen(rounds[0][0].figures), PhaseTime):
            return seen.overtaken_by(well, ill, log, min_effect)
        if self.gives_way and self.run_time.has_risen_beyond(self, rounds, min_effect):
            return replace(self.run_time, stand_ins=(replace(self, gives_way=False),))
        return None


def time_in_sessions(whole: FigureMetric) -> FigureMetric:
    return TimeInSessions(
        noun=PER_CALL.name,
        effort=replace(whole.effort, in_turns=True),
        figures=(PER_CALL, *whole.figures),
        phrases=PHRASES,
        is_speed=True,
        stand_ins=(whole,),
    )
