"""Is B worse than A? The one comparison of a pair, given the smallest effect that counts and a risk of being wrong.

It may be asked after every round. Its two tests are in `evidence.py`.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from ort_bisect.search import evidence
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Answer, Block, Floats, Found, Gap, Line, Observations, Purpose

# The risks. Two sides that do not overlap at all need five rounds for the first, and one round less for each next.
PROOF = 1 / 100
"""For a verdict."""
SECOND_OPINION = 1 / 28
"""For a pair that other samples have already singled out."""
HINT = 1 / 8
"""For steering, where the end of the search will be proved."""
GUESS = 0.42
"""For a difference so large, or a figure so exact, that two rounds will do."""

MOST_ROUNDS = 400
"""After these, a pair that is still undecided is too noisy."""
ROUNDS_FOR_A_SIDE_QUESTION = 20
"""What is spent on a question that the verdict can do without."""
MOST_ROUNDS_TO_STAND_APART = 16
"""The precedence test is asked no more often, so that it keeps its risk."""
ROUNDS_TO_STAND_APART, ROUNDS_TO_WIN_A_BET = 5, 8
"""The fewest with which each test can give a proof."""
CLEAR_GAP = 0.05
LAST_LOOK_SHARE = 0.1
"""Of the risk."""


class Judgement(Enum):
    """Its value is the answer for two candidates that stay so judged."""

    WORSE = Answer.STEPS
    """Shown to be worse by over half of the effect, and estimated at the whole effect or more."""
    SAME = Answer.NONE
    """Shown not to be worse by the effect."""
    BETTER = Answer.OPPOSITE
    UNDECIDED = Answer.OUT_OF_BUDGET
    TOO_NOISY = Answer.NOISY


@dataclass(frozen=True, eq=False)
class PairComparison:
    """`before` and `after` hold the badness of A and of B, round by round. `effect` is a difference in badness."""

    before: Floats
    after: Floats
    effect: float
    risk: float = PROOF

    @property
    def rounds(self) -> int:
        return len(self.before)

    @cached_property
    def change(self) -> float:
        """The best estimate of B's badness minus A's. It needs a round."""
        return evidence.centre(self.after - self.before)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The changes that the tests have not ruled out. None while they rule out nothing on one side.

        The judgement is read from the same tests, so the two always agree.
        """
        if not self.rounds:
            return None
        low, high = self._lower_bound(), -self.swapped()._lower_bound()
        # A clear gap is shown in too few rounds to bet on its far end. The most distant processes bound that.
        if self.is_worse:
            high = min(high, -evidence.precedence_bound(self.after, self.before, self.risk, of_all=True))
        elif self.swapped().is_worse:
            low = max(low, evidence.precedence_bound(self.before, self.after, self.risk, of_all=True))
        return (min(low, self.change), max(high, self.change)) if math.isfinite(high - low) else None

    def found(self, gap: Gap) -> Found | None:
        return Found(gap, self.change, self.interval, rounds=self.rounds) if self.rounds else None

    def swapped(self) -> "PairComparison":
        """Is A worse than B?"""
        return PairComparison(self.after, self.before, self.effect, self.risk)

    @cached_property
    def is_worse(self) -> bool:
        if not self._is_above(self.effect / 2):
            return False
        return self.change >= self.effect or (self.rounds >= MOST_ROUNDS and not self._is_below_effect())

    @cached_property
    def is_no_worse(self) -> bool:
        """Whether B is shown not to be worse by the effect. It may be better."""
        return self._is_below_effect() and self.change < self.effect

    @cached_property
    def judgement(self) -> Judgement:
        if self.is_worse:
            return Judgement.WORSE
        if not self.is_no_worse:
            return Judgement.TOO_NOISY if self.rounds >= MOST_ROUNDS else Judgement.UNDECIDED
        if self.swapped().is_worse:
            return Judgement.BETTER
        may_be_better = self.change <= -self.effect
        return Judgement.UNDECIDED if may_be_better and self.is_worth_a_side_question else Judgement.SAME

    @property
    def final_judgement(self) -> Judgement:
        """For when there will be no more rounds. B is then the same if it is no worse, although it may be better."""
        return Judgement.SAME if self.judgement == Judgement.UNDECIDED and self.is_no_worse else self.judgement

    @property
    def is_worth_a_side_question(self) -> bool:
        """Whether a question that the verdict can do without may have another round."""
        return self.rounds < ROUNDS_FOR_A_SIDE_QUESTION

    @property
    def looks_worse(self) -> bool:
        """Whether the estimate has the effect, and every round half of it. It is no proof."""
        return self.rounds > 1 and self.change >= self.effect and (self.after - self.before).min() > self.effect / 2

    @property
    def rounds_to_add(self) -> int:
        """How many to take before asking again. Rounds that run together share the machine's ups and downs."""
        if not self.rounds:
            return ROUNDS_PER_BLOCK
        if self.rounds < ROUNDS_TO_STAND_APART and abs(self.change) >= self.effect:
            return ROUNDS_TO_STAND_APART - self.rounds
        if self.rounds < ROUNDS_TO_WIN_A_BET:
            return ROUNDS_TO_WIN_A_BET - self.rounds
        return ROUNDS_PER_BLOCK

    @property
    def looks_flat(self) -> bool:
        """Whether neither the estimate nor the fastest processes suggest the effect. It is no proof."""
        return self.rounds > 1 and self.change < self.effect / 2 and self.after.min() - self.before.min() < self.effect

    def _is_below_effect(self) -> bool:
        return self.swapped()._is_above(-self.effect)

    def _is_above(self, change: float) -> bool:
        """The same as `_lower_bound() > change`, and quicker."""
        if not self.rounds:
            return False
        return self._bound_by_ranks() > change or evidence.lies_above_zero(self.after - self.before - change, self.risk)

    def _lower_bound(self) -> float:
        return max(self._bound_by_ranks(), evidence.betting_bound(self.after - self.before, self.risk))

    def _bound_by_ranks(self) -> float:
        if self.rounds >= MOST_ROUNDS:
            # The last look comes once, at a number of rounds fixed beforehand, so an ordinary interval may serve.
            interval = evidence.interval(self.after - self.before, LAST_LOOK_SHARE * self.risk)
            return interval[0] if interval else -math.inf
        if self.rounds > MOST_ROUNDS_TO_STAND_APART:
            return -math.inf
        # The precedence test may show a clear gap, and never that there is none: a side that is slow in half of its
        # processes would pass too often.
        gap = evidence.precedence_bound(self.before, self.after, self.risk)
        return gap if gap > max(self.effect, CLEAR_GAP) else -math.inf


def as_sought(
    line: Line, seen: Observations, purpose: Purpose, pairs: tuple[int, ...], risk: float = PROOF
) -> PairComparison:
    """Compares the rounds of one purpose so that `worse` is the change that is sought, also with `--find-fix`."""
    comparison = PairComparison(*seen.by_side(purpose, pairs), line.min_effect, risk)
    return comparison.swapped() if line.find_fix else comparison


def as_measured(
    line: Line, seen: Observations, purpose: Purpose, pairs: tuple[int, ...], risk: float = PROOF
) -> Found | None:
    """The newer side minus the older, in the rounds of one purpose."""
    return PairComparison(*seen.by_side(purpose, pairs), line.min_effect, risk).found((pairs[0], pairs[-1]))


def in_shared_rounds(blocks: Iterable[Block], gap: Gap, effect: float) -> PairComparison:
    """Compares two positions in the blocks that hold both, whatever else those hold."""
    shared = [block for block in blocks if set(gap) <= set(block.positions)]
    rows = [block.values[:, [block.positions.index(position) for position in gap]] for block in shared]
    before, after = np.concatenate([np.empty((0, 2)), *rows]).T
    return PairComparison(before, after, effect)
