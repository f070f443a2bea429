"""A program's time. Its sessions' calls are followed first, since start-up would drown a change in them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import Figure, FigureMetric, Phrases
from ort_bisect.measure.trial import Trial
from ort_bisect.search.comparison import GUESS, SECOND_OPINION, PairComparison
from ort_common.sentences import Template

PER_CALL = Figure("per_call", "time per session call", "ns", row="a session's call, on average")
PHRASES = Phrases(Template("{bad} runs the sessions of {workload} {how} than {good}"), "slower", "faster")
LARGE_RISE = math.log(1.5)


@dataclass(frozen=True, kw_only=True)
class TimeInSessions(FigureMetric):
    gives_way: bool = True
    """Whether the run time takes over as soon as that has clearly risen by more."""

    @property
    def run_time(self) -> FigureMetric:
        return self.stand_ins[0]

    def total(self, figures: Mapping[str, float]) -> float:
        return super().total(figures) or self.run_time.total(figures)

    def as_seen(self, figures: Mapping[str, float]) -> FigureMetric:
        return self if PER_CALL.key in figures else self.run_time

    def overtaken_by(self, well: Trial, ill: Trial, log: TrialLog, min_effect: float) -> FigureMetric | None:
        """A few noisy calls must not keep a search from a program that has become slower as a whole."""
        rounds = [pair for pair in log.rounds(well, ill) if all(map(self.is_in, pair))]
        if not (self.gives_way and rounds):
            return None
        rise_in_calls = PairComparison(*self.badness_by_side(rounds), min_effect).change
        before, after = self.run_time.badness_by_side(rounds)
        beyond_calls = after - max(rise_in_calls, 0)
        if any(
            PairComparison(before, beyond_calls, max(least, min_effect), risk).is_worse
            for least, risk in ((LARGE_RISE, GUESS), (0, SECOND_OPINION))
        ):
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
