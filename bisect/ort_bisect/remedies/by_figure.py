"""Experiments on a figure, such as time or memory. Values are badness: logarithms, where higher is worse."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress

import numpy as np

from ort_bisect.change import Change
from ort_bisect.explain.experiments import Experiments
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies.checks import Claim, Effect, RemedyCheck
from ort_bisect.remedies.costs import Cost
from ort_bisect.search import Purpose, evidence
from ort_bisect.search.comparison import ROUNDS_FOR_A_SIDE_QUESTION, SECOND_OPINION, PairComparison
from ort_bisect.search.model import Floats
from ort_harness.errors import OutOfTime
from ort_profiles.records import Sample

LEAST_SHARE = 0.2
"""Of the regression, what a setting must win back to be worth pasting."""
SHARE_LEFT_BY_A_CURE = 0.1
MOST_LOOKS = 4
LEAST_NOISE = 0.02
LARGEST_SPIKE = 0.4
FEWEST_ROUNDS = 4
"""Fewer give no interval."""


class ByFigure(RemedyCheck):
    metric: FigureMetric

    def __init__(self, experiments: Experiments, change: Change) -> None:
        super().__init__(experiments, change)
        min_effect = change.goal.min_effect
        self._size = max(_size(change, self.metric, self.log), change.magnitude / 2, min_effect)
        self._noise = max(LEAST_NOISE, _noise(self.log.samples(), self.metric))
        self._tolerance = min(max(min_effect, SHARE_LEFT_BY_A_CURE * self._size), self._size / 2)
        self._least_gain = max(min_effect / 2, LEAST_SHARE * self._size)

    def promising(
        self, trials: Sequence[Trial], *, must_cure: bool = False, likely: Container[Trial] = ()
    ) -> dict[Trial, float]:
        """Noise only adds to a figure, so each is judged by its least. Only those in doubt get another look."""
        if not (self._looks(self.good) and self._looks(self.bad)):
            self.one_round([self.good, self.bad], Purpose.LOOK)
        reference, in_doubt = self.good if must_cure else self.bad, list(trials)
        slack = max(self._tolerance, min(2 * self._noise, self._size / 2))
        needed = self._size - slack if must_cure else self._least_gain
        gains: dict[Trial, float] = {}
        for looks in range(1, MOST_LOOKS + 1):
            if due := [trial for trial in in_doubt if len(self._looks(trial)) < looks]:
                self.one_round([*due, reference] if looks > 1 or len(trials) > 1 else due, Purpose.LOOK)
            bad_level = min(self._looks(reference)[-max(looks, 2) :])
            if must_cure:
                bad_level += self._size
            gains |= {trial: bad_level - min(self._looks(trial)) for trial in in_doubt}
            doubt = 1.5 * self._noise / looks
            lowest, highest = needed - doubt, needed if must_cure else needed + doubt
            if looks == 1:
                # One slow process must not hide a cure.
                lowest = min(lowest, self._size - LARGEST_SPIKE, self._size / 2)
            in_doubt = [each for each in in_doubt if (each in likely or gains[each] > lowest) and gains[each] < highest]
        best_first = sorted(gains, key=lambda trial: -self._usual_gain(trial, reference, gains[trial]))
        return {trial: gains[trial] / self._size for trial in best_first if gains[trial] >= needed}

    def _usual_gain(self, trial: Trial, reference: Trial, otherwise: float) -> float:
        """Round by round. On a busy machine, one lucky process may be the least of a trial that gains nothing."""
        rounds = [pair for pair in self.log.rounds(trial, reference) if all(map(self.metric.is_in, pair))]
        return PairComparison(*self.metric.badness_by_side(rounds), 0).change if len(rounds) > 1 else otherwise

    def helps_good_as_much(self, claim: Claim) -> bool:
        if not claim.control:
            return False
        if not self._looks(claim.control):
            self.one_round([claim.control], Purpose.LOOK)
        gain_of_bad = min(self._looks(self.bad)) - min(self._looks(claim.trial))
        gain_of_good = min(self._looks(self.good)) - min(self._looks(claim.control))
        return gain_of_bad - gain_of_good < self._least_gain / 2

    def harm(self, trial: Trial, won_back: float) -> Cost | None:
        return self.costs.harm(trial, self.metric, won_back * self._size)

    def _settle(self, claims: Sequence[Claim]) -> dict[Trial, Effect]:
        values: defaultdict[Trial, list[float]] = defaultdict(list)
        effects: dict[Trial, Effect] = {}
        with suppress(OutOfTime):
            for _ in range(ROUNDS_FOR_A_SIDE_QUESTION):
                if not (claims := [claim for claim in claims if claim.trial not in effects]):
                    break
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
        needed = self._size / 2 if claim.must_cure else self._least_gain
        # What the good side gains from the same setting is no part of the regression.
        to_beat = [PairComparison(tried, each, needed, SECOND_OPINION) for each in (bad, bad - (good - control))]
        seems_to_help = all(each.looks_worse for each in to_beat)
        self.seems_to_win_back[claim.trial] = to_beat[0].change / self._size if seems_to_help else 0
        if len(good) < FEWEST_ROUNDS:
            return None
        helps = all(each.is_worse for each in to_beat)
        if not helps and not any(each.looks_flat for each in to_beat):
            return None
        left, interval = evidence.centre(tried - good), evidence.interval_between(good, tried)
        assert interval
        # The two sides may differ in their outputs too. That is a finding, and either side's will do.
        like_good = self.same_outputs(self.change.good, claim.trial) if helps else None
        same_outputs = (like_good or self.same_outputs(self.change.bad, claim.trial)) if helps else None
        metric = self.metric
        low, high = sorted(map(metric.ratio, interval))
        return Effect(
            helps=helps and same_outputs is not False and not (claim.must_cure and interval[0] > self._tolerance),
            is_cure=left <= self._tolerance,
            won_back=1 - left / max(evidence.centre(bad - good), needed),
            ratio=metric.ratio(left),
            interval=(low, high),
            control_ratio=metric.ratio(evidence.centre(control - good)) if claim.control else None,
            same_outputs=same_outputs,
            keeps_change_of_outputs=bool(same_outputs and not like_good),
        )

    def _looks(self, trial: Trial) -> list[float]:
        """The badness of each look so far. It is infinite for a trial that does not run."""
        if self.log.is_untestable(trial):
            return [math.inf]
        return [self.metric.badness_of(sample) for sample in self.experiments.looks(trial)]


def _size(change: Change, metric: FigureMetric, log: TrialLog) -> float:
    """The change between the two ends, which may differ by more or less than the step does."""
    rounds = log.rounds(change.good, change.bad)
    return (
        PairComparison(*metric.badness_by_side(rounds), change.goal.min_effect).change if rounds else change.magnitude
    )


def _noise(samples: Sequence[Sample], metric: FigureMetric) -> float:
    """The standard deviation of the difference between two processes of one trial."""
    series: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for sample in (sample for sample in samples if sample.value is not None):
        series[sample.candidate, sample.purpose].append(metric.badness_of(sample))
    differences = [abs(difference) for values in series.values() for difference in np.diff(values)]
    # A normal distribution has half of its values within 0.67 standard deviations.
    return float(np.median(differences)) / 0.67 if differences else 0
