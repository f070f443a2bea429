"""Experiments on a figure, such as time or memory. Values are badness: logarithms, where higher is worse."""

from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ort_bisect.change import Change
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies.experiments import Claim, Effect, Experiments
from ort_bisect.search import Purpose, evidence
from ort_bisect.search.model import Floats
from ort_bisect.verdict.tables import paired
from ort_harness.errors import OutOfTime
from ort_profiles.records import Sample

LEAST_SHARE = 0.2
"""Of the regression, what a setting must win back to be worth pasting."""
SHARE_LEFT_BY_A_CURE = 0.1
MOST_LOOKS = 4
LEAST_NOISE = 0.02
LARGEST_SPIKE = 0.4
SECONDS_FOR_A_LARGE_STEP = 0.1
FEWEST_ROUNDS, MOST_ROUNDS = 4, 30
RISK_OF_STANDING_APART = 1 / 70
"""Four rounds without overlap. The trial has already passed a look, on other samples."""


class ByFigure(Experiments):
    def __init__(self, sampler: Sampler, change: Change) -> None:
        super().__init__(sampler, change)
        min_effect = change.goal.min_effect
        self._size = max(_size(self.log.samples, change), change.magnitude / 2, min_effect)
        self._noise = max(LEAST_NOISE, _noise(self.log.samples, self.metric))
        self._tolerance = min(max(min_effect, SHARE_LEFT_BY_A_CURE * self._size), self._size / 2)
        self._least_gain = max(min_effect / 2, LEAST_SHARE * self._size)
        self._looks: defaultdict[Trial, list[float]] = defaultdict(list)

    def promising(
        self, trials: Sequence[Trial], *, must_cure: bool = False, likely: Container[Trial] = ()
    ) -> dict[Trial, float]:
        """Noise only adds to a figure, so each is judged by its least. Only those in doubt get another look."""
        if not self._looks:
            self._look_at_the_sides()
        reference, in_doubt = self.good if must_cure else self.bad, list(trials)
        slack = max(self._tolerance, min(2 * self._noise, self._size / 2))
        needed = self._size - slack if must_cure else self._least_gain
        gains: dict[Trial, float] = {}
        for looks in range(1, MOST_LOOKS + 1):
            if not in_doubt:
                break
            self._look([*in_doubt, reference] if looks > 1 or len(trials) > 1 else in_doubt)
            start = min(self._looks[reference][-max(looks, 2) :]) + self._size * must_cure
            gains |= {trial: start - min(self._looks[trial]) for trial in in_doubt}
            doubt = 1.5 * self._noise / looks
            # One slow process must not hide a cure.
            lowest = min(needed - doubt, self._size - LARGEST_SPIKE, self._size / 2) if looks == 1 else needed - doubt
            in_doubt = [
                trial
                for trial in in_doubt
                if (trial in likely or lowest < gains[trial]) and gains[trial] < needed + doubt * (not must_cure)
            ]
        best_first = sorted(gains, key=lambda trial: -gains[trial])
        return {trial: gains[trial] / self._size for trial in best_first if gains[trial] >= needed}

    def helps_good_as_much(self, claim: Claim) -> bool:
        if not claim.control:
            return False
        gain = min(self._looks[self.bad]) - min(self._looks[claim.trial])
        self._look([claim.control])
        return gain - (min(self._looks[self.good]) - min(self._looks[claim.control])) < self._least_gain / 2

    def confirm(self, claims: Sequence[Claim]) -> dict[Trial, Effect]:
        values: defaultdict[Trial, list[float]] = defaultdict(list)
        effects: dict[Trial, Effect] = {}
        with suppress(OutOfTime):
            while (claims := [c for c in claims if c.trial not in effects]) and len(values[self.good]) < MOST_ROUNDS:
                trials = [self.good, *([] if all(claim.must_cure for claim in claims) else [self.bad])]
                trials += [each for claim in claims for each in (claim.trial, claim.control) if each]
                for trial, value in self.one_round(trials, Purpose.REMEDY).items():
                    values[trial].append(value)
                rounds = {trial: np.array(values[trial]) for trial in trials}
                effects |= {claim.trial: effect for claim in claims if (effect := self._judge(claim, rounds))}
        return effects

    def _judge(self, claim: Claim, rounds: dict[Trial, Floats]) -> Effect | None:
        """None while it is unsettled."""
        good, tried = rounds[self.good], rounds[claim.trial]
        bad = good + self._size if claim.must_cure else rounds[self.bad]
        control = rounds[claim.control] if claim.control else good
        if not np.isfinite([good, tried, bad, control]).all():
            return Effect(helps=False)
        if len(good) < FEWEST_ROUNDS:
            return None
        needed = self._size / 2 if claim.must_cure else self._least_gain
        to_beat = [bad, bad - (good - control)]
        helps = all(_is_shown_below(tried, each, needed) for each in to_beat)
        gains = [max(evidence.centre(each - tried), (each.min() - tried.min()) / 2) for each in to_beat]
        if not helps and min(gains) > needed / 2:
            return None
        left, interval = evidence.centre(tried - good), evidence.interval_between(good, tried)
        assert interval
        metric, same_outputs = self.metric, self._has_outputs_of_a_side(claim.trial) if helps else None
        low, high = sorted(map(metric.ratio, interval))
        return Effect(
            helps=helps and same_outputs is not False and not (claim.must_cure and interval[0] > self._tolerance),
            is_cure=left <= self._tolerance,
            won_back=1 - left / max(evidence.centre(bad - good), needed),
            ratio=metric.ratio(left),
            interval=(low, high),
            control_ratio=metric.ratio(evidence.centre(control - good)) if claim.control else None,
            same_outputs=same_outputs,
        )

    def _has_outputs_of_a_side(self, trial: Trial) -> bool | None:
        """The two sides may differ in their outputs too. That is a finding, and either side's will do."""
        return self.same_outputs(self.change.good, trial) or self.same_outputs(self.change.bad, trial)

    def _look_at_the_sides(self) -> None:
        """A large regression of one stage can be confirmed in shorter processes. A pipeline needs time to fill."""
        self._look([self.good, self.bad])
        is_plain = self._looks[self.bad][0] - self._looks[self.good][0] > max(LARGEST_SPIKE, self._size / 2)
        if is_plain and self.metric.glimpse_effort and len(self.bad.workload.plan.stages) == 1:
            self.metric = replace(self.metric, effort=replace(self.metric.effort, seconds=SECONDS_FOR_A_LARGE_STEP))

    def _look(self, trials: Sequence[Trial]) -> None:
        for trial, value in self.one_round(trials, Purpose.GLIMPSE).items():
            self._looks[trial].append(value)


def _size(samples: Sequence[Sample], change: Change) -> float:
    """Between the two ends, which may differ by more or less than the step does."""
    metric, pairs = change.goal.metric, paired(samples, change.good.label, change.bad.label)
    pairs = [pair for pair in pairs if pair[0].purpose != Purpose.GLIMPSE] or pairs
    values = np.array([[metric.badness(metric.total(sample.figures)) for sample in pair] for pair in pairs])
    return evidence.centre(values[:, 1] - values[:, 0]) if pairs else change.magnitude


def _noise(samples: Sequence[Sample], metric: Metric) -> float:
    """The standard deviation of the difference between two processes of one trial."""
    series: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for sample in (sample for sample in samples if sample.value is not None):
        series[sample.candidate, sample.purpose].append(metric.badness(metric.total(sample.figures)))
    differences = [abs(difference) for values in series.values() for difference in np.diff(values)]
    # A normal distribution has half of its values within 0.67 standard deviations.
    return float(np.median(differences)) / 0.67 if differences else 0


def _is_shown_below(tried: Floats, bad: Floats, by: float) -> bool:
    is_apart = evidence.stands_apart(tried, bad, by, RISK_OF_STANDING_APART)
    return is_apart or evidence.judge(bad - tried, by) == evidence.Judgement.WORSE
