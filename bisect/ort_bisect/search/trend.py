"""Where every candidate of a line stands, and what to measure next to be sure of its steps and of the best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ort_bisect.search.belief import believe
from ort_bisect.search.comparison import ROUNDS_FOR_A_SIDE_QUESTION, Judgement, PairComparison, in_shared_rounds
from ort_bisect.search.levels import FEWEST_SAMPLES, Levels, fit_levels
from ort_bisect.search.model import Block, Found, Gap, Line, Measure, Purpose

WORTH_CONFIRMING = 0.5
STANDARD_ERRORS = 1.96
ERRORS_BETWEEN_RANKS = 3
"""More, because the first of a rank is the luckiest of many."""


@dataclass(frozen=True)
class Standings:
    """One decision. At a seam of `bridges`, both sides are one release, so what changes there is taken out."""

    line: Line
    blocks: Sequence[Block]
    positions: list[int]
    bridges: Sequence[Gap]
    ranked: Sequence[int]
    """Those that may be the best, the most welcome first."""

    def next_round(self) -> Measure | None:
        if in_doubt := [gap for gap in self.unsettled if self._confirmation(gap).is_worth_a_side_question]:
            return Measure(Purpose.CONFIRM, tuple(sorted({at for gap in in_doubt for at in gap})), rounds=1)
        if not self.ranked or self.best == self._leader:
            return None
        behind, error = self.difference(self._leader, self.best)
        crossed = [gap for gap in self.bridges if (gap[0] < self._leader) != (gap[0] < self.best)]
        rivals = sorted({self._leader, self.best, *(at for gap in crossed for at in gap)})
        samples = min(self._levels.samples[self.positions.index(at)] for at in rivals)
        is_open = behind + STANDARD_ERRORS * error > self.line.min_effect and samples < ROUNDS_FOR_A_SIDE_QUESTION
        return Measure(Purpose.TREND, tuple(rivals), rounds=1) if is_open else None

    @cached_property
    def steps(self) -> list[Found]:
        """Up and down, each shown on rounds that were taken for it."""
        shown = [gap for gap, judgement in self._judgements.items() if judgement in (Judgement.WORSE, Judgement.BETTER)]
        return [found for gap in shown if (found := self._confirmation(gap).found(gap))]

    @cached_property
    def unsettled(self) -> list[Gap]:
        """Gaps that seem to hold a step, which has not been shown."""
        belief, effect = believe(self.line, self._levels), self.line.min_effect
        chances = np.maximum(belief.chance_above(effect), belief.chance_below(-effect))
        likely = [gap for gap, chance in zip(belief.gaps, chances, strict=True) if chance > WORTH_CONFIRMING]
        return [gap for gap in likely if self._judgements.get(gap) == Judgement.UNDECIDED]

    @cached_property
    def ranks(self) -> dict[int, int]:
        """A rank is shared by all that are not shown to be worse than its first by the smallest effect."""
        ranks, rank, first = {}, 1, self._leader
        for position in sorted(self.ranked, key=self._standing):
            behind, error = self.difference(first, position)
            if behind >= max(self.line.min_effect, ERRORS_BETWEEN_RANKS * error):
                rank, first = rank + 1, position
            ranks[position] = rank
        return ranks

    @property
    def resolution(self) -> float:
        """How far behind the first a typical candidate must be, for noise not to explain it."""
        errors = [self.difference(self._leader, at)[1] for at in self.ranked if at != self._leader]
        return ERRORS_BETWEEN_RANKS * float(np.median(errors or [0]))

    @property
    def best(self) -> int:
        return min(self.ranked, key=self.ranks.__getitem__)

    def between(self, one: int, other: int) -> Found:
        return self._found((one, other), *self.difference(one, other))

    def across(self, position: int) -> Found:
        """What the bridge that starts there changes."""
        return self._found((position, position + 1), *self._levels.difference(position, position + 1))

    def _found(self, gap: Gap, change: float, error: float) -> Found:
        has_enough = all(self._levels.samples[self.positions.index(at)] >= FEWEST_SAMPLES for at in gap)
        margin = STANDARD_ERRORS * error
        return Found(gap, change, (change - margin, change + margin) if has_enough else None, confirmed=False)

    def difference(self, one: int, other: int) -> tuple[float, float]:
        """From `one` to `other`, and its standard error."""
        low, high = sorted((one, other))
        edges = [low, *(at for gap in self.bridges if low <= gap[0] < high for at in gap), high]
        changes, errors = zip(*map(self._levels.difference, edges[::2], edges[1::2]), strict=True)
        return sum(changes) * (1 if one <= other else -1), math.hypot(*errors)

    def as_measured(self, position: int) -> float:
        """Its level while the machine was in its usual state, with no bridge taken out."""
        return float(self._levels.levels[self.positions.index(position)] + self._usual_level)

    @cached_property
    def _usual_level(self) -> float:
        levels = dict(zip(self.positions, self._levels.levels, strict=True))
        columns = (pair for block in self.blocks for pair in zip(block.positions, block.values.T, strict=True))
        return float(np.median(np.concatenate([values - levels[at] for at, values in columns])))

    @cached_property
    def _levels(self) -> Levels:
        return fit_levels(self.blocks, self.positions)

    @cached_property
    def _leader(self) -> int:
        return min(self.ranked, key=self._standing)

    def _standing(self, position: int) -> float:
        return self.difference(self.positions[0], position)[0]

    @cached_property
    def _judgements(self) -> dict[Gap, Judgement]:
        gaps = [gap for gap in pairwise(self.positions) if gap[1] not in self.line.seams]
        return {gap: _either_way(self._confirmation(gap)) for gap in gaps}

    def _confirmation(self, gap: Gap) -> PairComparison:
        fresh = (block for block in self.blocks if block.purpose == Purpose.CONFIRM)
        return in_shared_rounds(fresh, gap, self.line.min_effect)


def _either_way(whole: PairComparison) -> Judgement:
    """A step that was shown stays shown, when its releases run again for a neighbour's sake."""
    for rounds in range(1, whole.rounds + 1):
        so_far = PairComparison(whole.before[:rounds], whole.after[:rounds], whole.effect)
        if so_far.judgement in (Judgement.WORSE, Judgement.BETTER):
            return so_far.judgement
    return Judgement.SAME if whole.is_no_worse and whole.swapped().is_no_worse else Judgement.UNDECIDED
