"""A decoder's steps at lengths that its session has not met.

What a kernel prepares for each shape costs a real text time at every token, and costs repeated items none. A process
has only a few such steps, and they come while it is cold. So only a large rise counts, and nothing passes by them.
"""

import math
from dataclasses import dataclass

from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import Figure, FigureMetric, Metric, Phrases
from ort_bisect.measure.phases import PhaseTime, phase_of
from ort_bisect.measure.trial import Sides
from ort_common.sentences import Template
from ort_harness.runner.common.decoders import AT_NEW_LENGTHS, NEXT_TOKEN

LEAST_PERCENT = 100
"""Beyond the rise of the next token."""
FIGURE = Figure(AT_NEW_LENGTHS, "time for a token at a new length", "ns", row="token at a new length")
PHRASES = Phrases(
    Template(
        "At each length of text that it meets for the first time, {bad} gives a token of {workload} {how} than {good}"
    ),
    "slower",
    "faster",
)


@dataclass(frozen=True, kw_only=True)
class TimeAtNewLengths(FigureMetric):
    pass


def risen_at_new_lengths(asked: Metric, sides: Sides, log: TrialLog) -> TimeAtNewLengths | None:
    """That metric, if the rounds so far suggest a large rise. Whoever asked for one phase alone gets none."""
    if not (isinstance(asked, PhaseTime) and asked.key == NEXT_TOKEN and asked.stand_ins):
        return None
    metric = TimeAtNewLengths(
        noun=FIGURE.name, effort=asked.effort, figures=(FIGURE, *asked.figures), phrases=PHRASES, times_loading=True
    )
    return metric if metric.has_risen_beyond(asked, log.rounds(*sides), math.log1p(LEAST_PERCENT / 100)) else None


def profiled_phase(metric: Metric) -> str | None:
    """The steps at new lengths are the warm-up of a profile of the next token."""
    return NEXT_TOKEN if isinstance(metric, TimeAtNewLengths) else phase_of(metric)
