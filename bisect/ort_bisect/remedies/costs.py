"""What a remedy costs in the metrics that were not asked about, and whether that is more than it wins."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ort_bisect.change import Change
from ort_bisect.explain.experiments import Experiments
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.metrics import cpu, first_token, load, memory, time
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Purpose
from ort_bisect.search.comparison import HINT, PairComparison
from ort_profiles.records import Sample

METRICS = {"time": time.METRIC, "cpu": cpu.METRIC, "load": load.METRIC, "memory": memory.METRIC}
FEWEST_ROUNDS, MOST_ROUNDS = 2, 6
ITEMS_OF_A_RUN = 1000
"""Loading is paid once, and is weighed against so many items."""


@dataclass(frozen=True)
class Cost:
    """One metric with a remedy, against the same without it."""

    metric: FigureMetric
    before: float
    ratio: float
    has_risen: bool
    is_sure: bool
    """Whether the rounds were enough to show that rise."""

    @property
    def added(self) -> float:
        return self.before * (self.ratio - 1)


Costs = Mapping[str, Cost]
"""By the metric's name. Empty if they could not be measured."""


class CostMeter:
    def __init__(self, experiments: Experiments, change: Change) -> None:
        self._experiments, self._log, self._change = experiments, experiments.sampler.log, change
        self.baseline = change.bad if change.goal.figure or change.goal.is_about_outputs else change.good
        """What the user has without a remedy, if that runs."""
        workload = change.bad.workload
        on_gpu = experiments.sampler.installer.device.is_gpu or workload.plan.uses_gpu
        unprinted = workload.without_printed_figure()
        self._metrics = {name: metric.suited_to(unprinted, on_gpu=on_gpu) for name, metric in METRICS.items()}
        if len(workload.plan.phases) > 1:
            # A decoder's `time` is that of its next token.
            self._metrics["first-token"] = first_token.METRIC
        timed = self._metrics["time"]
        # A GPU's memory can be read only while one process has it.
        effort = replace(timed.effort, in_turns=False, gpu_readings=True) if on_gpu else timed.effort
        self._of_all = replace(timed, effort=effort, quick_effort=None, times_loading=True)
        self._known: dict[Trial, Costs] = {}

    def of(self, trial: Trial) -> Costs:
        return self._known.get(trial, {})

    def measure(self, trials: Sequence[Trial]) -> None:
        """Takes further rounds only where a metric seems to have risen. Raises `OutOfTime`."""
        waiting = [trial for trial in trials if trial not in self._known]
        for taken in range(1, MOST_ROUNDS + 1):
            if not waiting:
                return
            apart = [_apart(each) for each in (self.baseline, *waiting)]
            self._experiments.one_round(self._of_all, apart, Purpose.REMEDY, self._change.sides)
            if taken >= FEWEST_ROUNDS:
                self._known |= {trial: self._costs(trial) for trial in waiting}
                waiting = [
                    t for t in waiting if any(each.has_risen and not each.is_sure for each in self.of(t).values())
                ]

    def fails_anew(self, trial: Trial) -> bool:
        """Whether any of its processes, even one that a second try made up for, failed as the baseline's never did."""
        pairs = (self.baseline, trial), (_apart(self.baseline), _apart(trial))
        return any(self._log.new_failures(*pair) for pair in pairs)

    def harm(self, trial: Trial, asked: FigureMetric, gain: float) -> Cost | None:
        """A cost that is more than the `gain` in the badness of the metric that was asked."""
        costs = self.of(trial)
        return next(
            (each for each in costs.values() if each.has_risen and self._outweighs(each, asked, gain, costs)), None
        )

    def _outweighs(self, cost: Cost, asked: FigureMetric, gain: float, costs: Costs) -> bool:
        level = self._log.typical(self._change.bad, lambda sample: asked.total(sample.figures))
        if asked.check == load.METRIC.check and not asked.is_printed and cost is costs.get("time"):
            return ITEMS_OF_A_RUN * cost.added > -level * math.expm1(-gain)
        if cost is costs.get("load"):
            running = ITEMS_OF_A_RUN * self._log.typical(_apart(self.baseline), lambda sample: sample.value)
            return math.log1p(cost.added / (cost.before + running)) > gain
        return math.log(cost.ratio) > gain

    def _costs(self, trial: Trial) -> Costs:
        rounds, asked = self._log.rounds(_apart(self.baseline), _apart(trial)), self._change.goal.figure
        costs = {}
        for name, metric in self._metrics.items():
            known = [pair for pair in rounds if all(map(metric.is_in, pair))]
            if len(known) >= FEWEST_ROUNDS and not (asked and asked.key == metric.key):
                costs[name] = _cost(metric, known, self._change.goal.min_effect)
        return costs


def _cost(metric: FigureMetric, rounds: Sequence[tuple[Sample, Sample]], min_effect: float) -> Cost:
    comparison = PairComparison(*metric.badness_by_side(rounds), min_effect, HINT)
    before, ratio = (
        float(np.median([metric.total(each.figures) for each, _ in rounds])),
        metric.ratio(comparison.change),
    )
    # Noise only ever adds, so a true rise shows in the best processes too.
    least = min(comparison.change, comparison.after.min() - comparison.before.min())
    has_risen = bool(least >= min_effect and before * (ratio - 1) > metric.notable)
    return Cost(metric, before, ratio, has_risen, comparison.is_worse)


def _apart(trial: Trial) -> Trial:
    """Its own label keeps these samples apart from those of the metric that was asked."""
    return replace(trial, suffix=f"{trial.suffix} (cost)")
