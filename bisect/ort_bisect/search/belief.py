"""The chance that each gap between measured neighbours holds a step.

Beforehand, any gap may hold a step of any size, with odds in proportion to its weight. A gap without one still
wobbles a little, as builds do. Levels are normal given the set of gaps with steps, so each set's probability has a
closed form. The empty set is "no step". Sets are summed over the likeliest one and all within a move of it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ort_bisect.search.levels import Levels
from ort_bisect.search.model import Floats, Gap, Line

EXPECTED_STEPS = 0.5
TYPICAL_STEP = 0.15
WOBBLE_PER_MIN_EFFECT = 0.15


@dataclass(frozen=True)
class Belief:
    gaps: list[Gap]
    _chances: Floats
    """By set of steps."""
    _sizes: Floats
    """By set and gap, as are `_errors` and `_holds_step`."""
    _errors: Floats
    _holds_step: NDArray[np.bool_]

    def chance_above(self, size: float) -> Floats:
        """For each gap, the chance that it holds a step larger than `size`."""
        return self._chance_positive(self._sizes - size)

    def chance_below(self, size: float) -> Floats:
        return self._chance_positive(size - self._sizes)

    def _chance_positive(self, means: Floats) -> Floats:
        normal = np.zeros(means.shape)
        normal[self._holds_step] = [math.erfc(-z / math.sqrt(2)) / 2 for z in (means / self._errors)[self._holds_step]]
        return self._chances @ normal

    def sizes(self) -> Floats:
        """For each gap, the size of its step, supposing that it has one."""
        weights = self._chances[:, None] * self._holds_step + 1e-300
        return np.asarray((weights * self._sizes).sum(axis=0) / weights.sum(axis=0))


def believe(line: Line, levels: Levels) -> Belief:
    gaps = list(zip(levels.positions, levels.positions[1:], strict=False))
    to_levels = np.tri(len(gaps) + 1, len(gaps), -1)
    precision = to_levels.T @ levels.precision @ to_levels
    changes = np.diff(levels.levels)
    pull = precision @ changes
    mass = np.diff(np.concatenate([[0], np.cumsum(line.weights)])[levels.positions]) / line.weights.sum()
    log_odds = np.log(
        [1e6 if newer in line.seams else EXPECTED_STEPS * m + 1e-12 for (_, newer), m in zip(gaps, mass, strict=True)]
    )
    wobble = (WOBBLE_PER_MIN_EFFECT * line.min_effect) ** 2
    # Widening the prior by the change that was seen gives it the heavy tail that real steps have.
    step = max(TYPICAL_STEP, 2 * line.min_effect) ** 2 + changes**2

    def evaluate(sets: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
        variances = np.where(sets, step, wobble)
        posterior = precision + np.eye(len(gaps)) / variances[:, None, :]
        covariance = np.linalg.inv(posterior)
        sizes = covariance @ pull
        fit = sizes @ pull - np.linalg.slogdet(posterior)[1] - np.log(variances).sum(axis=1)
        return fit / 2 + sets @ log_odds, sizes, np.sqrt(np.einsum("sgg->sg", covariance))

    best = np.zeros(len(gaps), bool)
    while True:
        sets = _within_a_move(best)
        scores, sizes, errors = evaluate(sets)
        if scores.max() <= scores[0] + 1e-6:
            chances = np.exp(scores - scores[0])
            return Belief(gaps, chances / chances.sum(), sizes, errors, sets)
        best = sets[scores.argmax()]


def _within_a_move(steps: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The set itself, then with one step added or removed, then with one moved."""
    single = np.eye(len(steps), dtype=bool)
    moved = steps ^ single[steps][:, None, :] ^ single[~steps]
    return np.vstack([steps, steps ^ single, moved.reshape(-1, len(steps))])
