"""What a process says of its figure when it is stopped while still computing: a lower bound."""

import math
from dataclasses import dataclass
from statistics import median

from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import FigureMetric, Metric
from ort_bisect.measure.trial import Trial
from ort_common.sentences import named, public, say
from ort_harness.errors import StillComputing

LEAST_RATIO = 2
"""A bound that is closer than this to the figure of a trial that ended shows only that the limit was tight."""


@dataclass(frozen=True)
class Bound:
    metric: FigureMetric
    stopped: StillComputing

    @classmethod
    def of(cls, metric: Metric, stopped: StillComputing) -> "Bound | None":
        """None if the time that it ran says nothing of this metric."""
        seen = metric.as_seen(stopped.at_least)
        return cls(seen, stopped) if isinstance(seen, FigureMetric) and seen.key in stopped.at_least else None

    @property
    def value(self) -> float:
        return self.metric.total(self.stopped.at_least)

    def over(self, other: Trial, log: TrialLog) -> float | None:
        """The least ratio to another trial's median. None if that has no sample."""
        values = self.metric.values_of(other, log)
        if not values:
            return None
        level = median(values)
        if self.metric.is_speed and "first" in self.stopped.at_least:
            # What was stopped is a first item, which pays for warming up.
            level = max(level, log.typical(other, lambda sample: sample.figures.get("first_item")))
        return self.value / (level + self.metric.offset)

    def closest(self, log: TrialLog) -> tuple[Trial, float] | None:
        """The slowest trial that has ended, and the least ratio to it."""
        ratios = [(trial, ratio) for trial, _ in log.first_processes() if (ratio := self.over(trial, log))]
        return min(ratios, key=lambda each: each[1], default=None)


class TooSlow(Exception):
    """Why a release has no rank in a trend."""

    def __init__(self, bound: Bound, other: Trial, ratio: float) -> None:
        text = say(
            "{stopped}, so its {noun} is {over} that of {other}. To measure it, raise --timeout",
            stopped=bound.stopped.what,
            noun=public(bound.metric.noun),
            over=public(over_times(ratio)),
            other=named(other),
        )
        super().__init__(text)
        self.mark = f"{over_times(ratio)} slower"


def over_times(ratio: float) -> str:
    """Such as `over 100 times`. It is rounded down to one digit, since the true ratio may be any higher."""
    unit = 10 ** math.floor(math.log10(ratio))
    return f"over {ratio // unit * unit:,.0f} times"
