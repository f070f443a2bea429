"""A decoder's time. Its next token is followed, unless its first token is what has changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ort_bisect.errors import BadRequest
from ort_bisect.measure.differences import Process
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import Figure, FigureMetric, Phrases
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.measure.workload import Workload
from ort_bisect.search.comparison import SECOND_OPINION, PairComparison
from ort_common.sentences import Template
from ort_harness.runner.common.decoders import FIRST_TOKEN, NEXT_TOKEN

STEADY_ITEMS = 4
"""Each is a prompt and its steps."""
FIGURES = {
    NEXT_TOKEN: Figure(NEXT_TOKEN, "time for the next token", "ns", row="next token"),
    FIRST_TOKEN: Figure(FIRST_TOKEN, "time for the first token", "ns", row="first token"),
}
PHRASES = {
    NEXT_TOKEN: Phrases(Template("{bad} gives the next token of {workload} {how} than {good}"), "slower", "faster"),
    FIRST_TOKEN: Phrases(Template("{bad} gives the first token of {workload} {how} than {good}"), "slower", "faster"),
}


@dataclass(frozen=True, kw_only=True)
class PhaseTime(FigureMetric):
    whole: FigureMetric
    """The time of all the work, whatever its phase."""
    other_phase: "PhaseTime | None" = None
    """It must be no worse either."""
    gives_way: bool = True
    """Whether the other phase takes over as soon as that has clearly risen by more."""

    def as_seen(self, figures: Mapping[str, float]) -> FigureMetric:
        return self if self.key in figures or not figures else self.whole

    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> FigureMetric:
        if workload.plan.stages and self.key not in workload.plan.phases:
            raise BadRequest(f"no stage is a decoder that gives a {self.figures[0].row}. Use --metric time.")
        suited = super().suited_to(workload, on_gpu=on_gpu, figure_given=figure_given)
        return suited if suited.is_printed else replace(suited, effort=self.effort)

    def value(self, process: Process, sides: Sides, log: TrialLog) -> float:
        if self.key not in process.measurement.figures:
            raise BadRequest(
                f"on {process.trial}, no decoder was seen to give a {self.figures[0].row}. Give the program a prompt "
                "and several tokens to make, or use another --metric."
            )
        return super().value(process, sides, log)

    def overtaken_by(self, well: Trial, ill: Trial, log: TrialLog, min_effect: float) -> FigureMetric | None:
        """A slower stage beside the decoder slows that a little too, and must not be blamed on it."""
        other, rounds = self.other_phase, log.rounds(well, ill)
        phases = [replace(each, stand_ins=(), other_phase=None) for each in (self, other) if each]
        for whole in self.stand_ins:
            if all(whole.has_risen_beyond(phase, rounds, min_effect) for phase in phases):
                return replace(whole, stand_ins=(*phases, *whole.stand_ins))
        if other and self.gives_way and other.has_risen_beyond(self, rounds, min_effect):
            return replace(other, other_phase=replace(self, other_phase=None), gives_way=False)
        return None

    def stand_in(self, sides: Sides, log: TrialLog, min_effect: float) -> FigureMetric | None:
        """The other phase, or the work of all stages, unless the samples at hand show that it is no worse."""
        rounds = log.rounds(*sides)
        has_other_stages = any(len(sample.stages) > 1 for sample, _ in rounds)
        for other in filter(None, [self.other_phase, *(self.stand_ins[:1] if has_other_stages else ())]):
            known = [pair for pair in rounds if all(map(other.is_in, pair))]
            if not PairComparison(*other.badness_by_side(known), min_effect, SECOND_OPINION).is_no_worse:
                return other
        return super().stand_in(sides, log, min_effect)


def phase_time(phase: str, whole: FigureMetric) -> PhaseTime:
    """That phase alone. Its table has the other phase too, and then the rows of `whole`."""
    return PhaseTime(
        noun=FIGURES[phase].name,
        effort=replace(whole.effort, items=STEADY_ITEMS),
        quick_effort=whole.quick_effort,
        figures=(FIGURES[phase], *(FIGURES[other] for other in FIGURES if other != phase), *whole.figures),
        phrases=PHRASES[phase],
        is_speed=True,
        whole=whole,
    )


def by_phase(phases: Collection[str], whole: FigureMetric, *stand_ins: FigureMetric) -> PhaseTime:
    """A regression in any of the phases is one. So is one in a stand-in, which holds the work that is of no phase."""
    followed, *others = (replace(phase_time(each, whole), stand_ins=stand_ins) for each in FIGURES if each in phases)
    return replace(followed, other_phase=next(iter(others), None))


def phase_of(metric: object) -> str | None:
    return metric.key if isinstance(metric, PhaseTime) else None
