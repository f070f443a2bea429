"""The search of commits for a step that two wheels have already shown, without building the two ends.

The line has those wheels at its ends, and the commits between. The wheels were built in another way, so they only say
where to build next. The answer is two commits that differ by the whole step. Anything else ends as `NONE`, and is
left to the search that starts from both ends.
"""

from functools import cached_property

from ort_bisect.search import probes
from ort_bisect.search.comparison import Judgement, as_measured, as_sought
from ort_bisect.search.levels import Levels, fit_levels
from ort_bisect.search.model import Action, Answer, Build, Conclusion, Found, Gap, Line, Measure, Observations, Purpose
from ort_bisect.search.outcomes import decide_outcomes

# These are parts of the known step.
NEAR = 0.35
LARGEST_ERROR = 0.12
UNEXPLAINED = 0.15

LEAST_SAMPLES, MOST_SAMPLES = 4, 150
GIVE_UP = Conclusion(Answer.NONE)
STUCK = Conclusion(Answer.OUT_OF_BUDGET)


def decide_known_step(step: Found, line: Line, seen: Observations) -> Action:
    wheels = (0, len(line.costs) - 1)
    if seen.untestable.intersection(wheels):
        return GIVE_UP
    if not seen.ready.issuperset(wheels):
        return Build(wheels, (wheels,))
    if not line.outcomes:
        return _FigureStep(step, line, seen).decide()
    action = decide_outcomes(line, seen, wheels)
    if not isinstance(action, Conclusion) or (action.steps and not set(action.steps[0].gap) & set(wheels)):
        return action
    return STUCK if seen.out_of_time or (action.steps and _lacks_builds(action.steps[0].gap, seen)) else GIVE_UP


def _lacks_builds(gap: Gap, seen: Observations) -> bool:
    return any(gap[0] < position < gap[1] and position not in seen.same for position in seen.unaffordable)


class _FigureStep:
    def __init__(self, step: Found, line: Line, seen: Observations) -> None:
        self.step, self.line, self.seen = step, line, seen
        self.last = len(line.costs) - 1
        self.builds = sorted(seen.ready - seen.untestable - {0, self.last})
        self.ends = [seen.same.get(position, position) for position in (1, self.last - 1)]

    def decide(self) -> Action:
        if self.seen.out_of_time:
            self.builds = [position for position in self.builds if self._is_placed(position)]
        if unplaced := [position for position in self.builds if not self._is_placed(position)]:
            return self._place(unplaced)
        if self.builds and self._is_worse is None:
            return self._find_level()
        gap = self._gap()
        if not gap:
            return GIVE_UP
        is_between_builds = set(gap) <= set(self.builds)
        if self.seen.out_of_time:
            return Conclusion(Answer.STEPS, steps=(self._unconfirmed(gap),)) if is_between_builds else STUCK
        if len(probes.buildable(gap, self.seen)):
            return probes.choose_builds(self.line, self.seen, [gap])
        if is_between_builds:
            return self._confirm(gap)
        return STUCK if _lacks_builds(gap, self.seen) else GIVE_UP

    @cached_property
    def _measured(self) -> list[int]:
        return self.seen.measured()

    @cached_property
    def _levels(self) -> Levels:
        return fit_levels(self.seen.blocks, self._measured)

    def _above(self, position: int, other: int) -> float:
        return self._levels.difference(other, position)[0] / self.step.change

    def _samples(self, position: int) -> int:
        return int(self._levels.samples[self._measured.index(position)]) if position in self._measured else 0

    def _is_placed(self, position: int) -> bool:
        if self._samples(position) < LEAST_SAMPLES:
            return False
        errors = [self._levels.difference(other, position)[1] for other in self._measured if other != position]
        return min(errors) < LARGEST_ERROR * abs(self.step.change)

    def _place(self, unplaced: list[int]) -> Action:
        """Beside the nearest candidates on either side."""
        if self._samples(unplaced[0]) >= MOST_SAMPLES:
            return GIVE_UP
        placed = [0, *(position for position in self.builds if position not in unplaced), self.last]
        around = max(p for p in placed if p < unplaced[0]), min(p for p in placed if p > unplaced[-1])
        return Measure(Purpose.SEARCH, (around[0], *unplaced, around[1]), 1 + self._samples(unplaced[0]) // 12)

    @cached_property
    def _is_worse(self) -> list[bool | None] | None:
        """For each build whether it has the change, or None for one halfway. None if nothing tells their side."""
        heights = [self._above(position, 0) for position in self.builds]
        low, high = min(heights), max(heights)
        if high - low > 1 - NEAR:
            return [False if h - low < NEAR else True if high - h < NEAR else None for h in heights]
        built_ends = [is_last for is_last, end in enumerate(self.ends) if end in self.builds]
        height = sum(heights) / len(heights)
        by_wheels = [is_last for is_last, end in enumerate((0, self.last)) if abs(height - self._above(end, 0)) < NEAR]
        sides = built_ends or by_wheels
        return [bool(sides[0]) if len(sides) == 1 else None] * len(heights) if sides else None

    def _find_level(self) -> Action:
        """Builds resemble neither wheel. One on the other side of a prime suspect, or at an end, shows their side."""
        first, last, weights = self.builds[0], self.builds[-1], self.line.weights / self.line.weights.sum()
        beyond = [
            position
            for position, at in ((first - 1, first - 1), (last + 1, last))
            if weights[at] > probes.PRIME_SUSPECT
        ]
        options = [p for p in (*beyond, *sorted(self.ends, key=self.line.costs.item)) if p not in self.seen.untestable]
        if affordable := [p for p in options if p not in self.seen.unaffordable and not self.seen.out_of_time]:
            return Build((affordable[0],), ((0, self.last),))
        return STUCK if options else GIVE_UP

    def _gap(self) -> Gap | None:
        """Between the last build without the change and the first with it. None unless that is all that they show."""
        sides = (self._is_worse or []) if self.builds else []
        well = sides.count(False)
        if sides != [False] * well + [True] * (len(sides) - well):
            return None
        edges = [0, *self.builds, self.last]
        return edges[well], edges[well + 1]

    def _confirm(self, gap: Gap) -> Action:
        comparison = as_sought(self.line, self.seen, Purpose.CONFIRM, gap)
        found = as_measured(self.line, self.seen, Purpose.CONFIRM, gap)
        more = Measure(Purpose.CONFIRM, gap, 1 + comparison.rounds // 20)
        if not (found and comparison.is_worse):
            return more if comparison.judgement == Judgement.UNDECIDED else GIVE_UP
        if self._is_whole(found.change, found.change) or _lacks_builds(gap, self.seen):
            return Conclusion(Answer.STEPS, steps=(found,))
        may_be_whole = found.interval and self._is_whole(*found.interval)
        return more if may_be_whole and comparison.is_worth_a_side_question else GIVE_UP

    def _is_whole(self, low: float, high: float) -> bool:
        """Whether a change from `low` to `high` reaches the known step.

        A larger one is not it either: something else undoes part of it, and may undo all.
        """
        known_low, known_high = self.step.interval or (self.step.change, self.step.change)
        return max(known_low - high, low - known_high) < max(self.line.min_effect, UNEXPLAINED * abs(self.step.change))

    def _unconfirmed(self, gap: Gap) -> Found:
        change, error = self._levels.difference(*gap)
        return Found(gap, change, (change - 2 * error, change + 2 * error), confirmed=False)
