"""The search of releases for a step so large that one short process shows which side of it a release is on.

Those glimpses only steer, and a wrong one is put right when the step is confirmed on fresh rounds. Whatever does not
add up to large steps is left to `FigureSearch`.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ort_bisect.search import evidence, lasting, probes
from ort_bisect.search.comparison import (
    PROOF,
    ROUNDS_FOR_A_SIDE_QUESTION,
    SECOND_OPINION,
    PairComparison,
    as_measured,
    as_sought,
)
from ort_bisect.search.model import (
    Action,
    Answer,
    Build,
    Conclusion,
    Found,
    Gap,
    Line,
    Measure,
    Observations,
    Purpose,
)
from ort_bisect.search.plateaus import Plateaus, find_plateaus

LARGE = math.log(1.3)
SHARE_TO_STAY_LARGE = 0.6
"""Noise does not end a search that has begun."""
ALWAYS_WORTH_FOLLOWING = math.log(1.15)
SHARE_WORTH_FOLLOWING = 0.07
"""Of the largest step. A further one that is smaller than both is only mentioned."""
PROCESSES_TO_TRUST = 3
PROCESSES_OF_A_SLOW_SIDE = 7
ALLOWANCE = 30
"""Checks that seldom change the answer go on until the search has used this many processes."""
MOST_PROCESSES = 120


def is_careful(seen: Observations) -> bool:
    """Whether `FigureSearch` has got past the ends. It takes whole blocks, and this search one round at a time."""
    return any(block.purpose != Purpose.ENDS and len(block.values) > 1 for block in seen.blocks)


class LargeStepSearch:
    """One decision."""

    def __init__(self, line: Line, seen: Observations, ends: tuple[int, ...]) -> None:
        self.line, self.seen, self.ends = line, seen, ends
        self.sign = -1 if line.find_fix else 1
        self.large = max(LARGE, line.min_effect)
        self.processes = sum(block.values.size for block in seen.blocks)

    def decide(self) -> Action | None:
        """None where this is no way to find the change."""
        if not self.seen.blocks or self.processes > MOST_PROCESSES or not self.steps:
            return None
        has_begun = any(block.purpose != Purpose.ENDS for block in self.seen.blocks)
        least = max(LARGE * (SHARE_TO_STAY_LARGE if has_begun else 1), self.line.min_effect)
        if min(self.sign * self.plateaus.overall, self.steps[0].lasting) < least:
            return None
        if any(self._confirmation(step).is_no_worse for step in self.steps if step.lasting >= least):
            return None
        if self.seen.out_of_time:
            return self._conclude()
        action = self._glimpse() or self._narrow() or self._check_later() or self._check_falls()
        return action or self._spend_what_is_left() or self._conclude()

    @cached_property
    def plateaus(self) -> Plateaus:
        return find_plateaus(self.seen.blocks, self.seen.measured(), self.line.seams)

    @cached_property
    def worth_following(self) -> float:
        largest = max((self.sign * each.change for each in self.plateaus.changes), default=0)
        return max(self.line.min_effect, min(ALWAYS_WORTH_FOLLOWING, SHARE_WORTH_FOLLOWING * largest))

    @cached_property
    def changes(self) -> list[Found]:
        """Those worth following, either way."""
        least = max(self.worth_following, min(LARGE, 2 * self.plateaus.spread))
        return [each for each in self.plateaus.changes if abs(each.change) >= least]

    @cached_property
    def rises(self) -> list[Found]:
        return list(lasting.cancel_out(self.changes, self.sign, self.line.min_effect).values())

    @cached_property
    def steps(self) -> list[Found]:
        """The rises that last, largest first."""
        return sorted((rise for rise in self.rises if rise.lasting), key=lambda rise: -rise.lasting)

    @cached_property
    def falls(self) -> list[Found]:
        return [each for each in self.changes if self.sign * each.change <= -self.large]

    def _fast_and_slow(self, change: Found) -> tuple[int, int]:
        older, newer = change.gap
        return (older, newer) if change.change > 0 else (newer, older)

    def _confirmation(self, step: Found) -> PairComparison:
        """The glimpses that chose the two count as a first opinion, unless they may be a swing."""
        risk = PROOF if self._may_be_a_swing(step) else SECOND_OPINION
        return as_sought(self.line, self.seen, Purpose.CONFIRM, step.gap, risk)

    def _may_be_a_swing(self, change: Found) -> bool:
        """Where processes of one candidate lie as far apart, glimpses may show it by chance."""
        return self.plateaus.swing > 0.75 * abs(change.change)

    def _glimpse(self) -> Measure | None:
        new = sorted(self.seen.ready - self.seen.untestable - set(self.plateaus.values))
        # Out of order, so that a busy spell does not look like a stretch of slow releases.
        return Measure(Purpose.GLIMPSE, (min(new, key=_scattered),), rounds=1) if new else None

    def _narrow(self) -> Action | None:
        for step in self.steps:
            comparison = self._confirmation(step)
            if comparison.is_worse or comparison.is_no_worse or self._is_given_up(step):
                continue
            _, slow = self._fast_and_slow(step)
            if self._may_be_a_swing(step) and len(self.plateaus.values[slow]) < PROCESSES_TO_TRUST:
                return Measure(Purpose.GLIMPSE, (slow,), rounds=1)
            if cuts := self._cuts(step.gap):
                halves = (step.gap[0], cuts[0]), (cuts[0], step.gap[1])
                ahead = [*(cut for half in halves for cut in self._cuts(half)), *self._untried(patches=False)]
                return Build(cuts, (step.gap,), tuple(ahead))
            if step is not self.steps[0] and (later := self._check_later()):
                return later
            return Measure(Purpose.CONFIRM, step.gap, rounds=1)
        return None

    def _cuts(self, gap: Gap) -> tuple[int, ...]:
        """The next release to try, if any. Most steps come with a new branch, whose glimpse is needed anyway."""
        inside = probes.buildable(gap, self.seen).tolist()
        if branches := [position for position in inside if position not in self.line.patches]:
            return (branches[len(branches) // 2],)
        return tuple(inside[len(inside) // 2 :][:1] if gap[1] in self.line.patches else inside[-1:])

    def _is_given_up(self, step: Found) -> bool:
        """Small steps share their rounds, and get none once their own rounds show nothing."""
        if abs(step.change) >= self.large or step is self.steps[0]:
            return False
        settled = [each.gap for each in self.steps if self._confirmation(each).is_worse]
        spent = sum(
            len(b.values) for b in self.seen.blocks if b.purpose == Purpose.CONFIRM and b.positions not in settled
        )
        return self._confirmation(step).looks_flat or spent >= ROUNDS_FOR_A_SIDE_QUESTION

    @property
    def _first_step(self) -> Gap:
        return min(step.gap for step in self.steps)

    def _untried(self, *, patches: bool) -> list[int]:
        untried = lasting.untried(self.line, self.seen, self._first_step)
        return [position for position in untried if (position in self.line.patches) == patches]

    def _check_later(self) -> Build | None:
        return self._try_later(self._untried(patches=False))

    def _try_later(self, positions: list[int]) -> Build | None:
        return Build(tuple(positions), (self._first_step,), is_later_check=True) if positions else None

    def _spend_what_is_left(self) -> Build | Measure | None:
        """Cheap checks, until the allowance is used. Patch releases come last: their fixes may not be on main."""
        if self.processes >= ALLOWANCE:
            return None
        _, slow = self._fast_and_slow(self.steps[0])
        if len(self.plateaus.values[slow]) < PROCESSES_OF_A_SLOW_SIDE:
            return Measure(Purpose.GLIMPSE, (slow,), rounds=1)
        if doubted := [at for at in self._beside_the_steps() if len(self.plateaus.values[at]) <= PROCESSES_TO_TRUST]:
            return Measure(Purpose.GLIMPSE, (min(doubted, key=lambda at: len(self.plateaus.values[at])),), rounds=1)
        return self._try_later(self._untried(patches=True)[: ALLOWANCE - self.processes])

    def _beside_the_steps(self) -> Iterator[int]:
        """The positions of each stretch whose own ends differ by more than its level shows."""
        heights = self.plateaus.heights
        edges = [min(heights), *(at for change in self.changes for at in change.gap), max(heights)]
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            if self.sign * (heights[last] - heights[first]) >= self.worth_following:
                yield from (at for at in heights if first <= at <= last)

    def _check_falls(self) -> Measure | None:
        for fall in self.falls:
            _, slow = self._fast_and_slow(fall)
            if len(self.plateaus.values[slow]) < PROCESSES_TO_TRUST:
                return Measure(Purpose.GLIMPSE, fall.gap, rounds=1)
        return None

    def _conclude(self) -> Conclusion | None:
        confirmed = [self._measured(step) for step in self.steps if self._confirmation(step).is_worse]
        steps = confirmed + [self._widened(step) for step in self._sure_but_unconfirmed(confirmed)]
        if not steps or not (self.seen.out_of_time or self._adds_up()):
            return None
        every = lasting.cancel_out(self.plateaus.changes, self.sign, self.line.min_effect).values()
        further = [rise for rise in every if rise.lasting >= max(self.line.min_effect, 2 * self.plateaus.spread)]
        first = min(step.gap for step in steps)
        unseen = min(LARGE, max(3 * self.plateaus.spread, self.plateaus.swing / 2))
        return Conclusion(
            Answer.STEPS,
            steps=tuple(sorted(steps, key=lambda step: -step.lasting)),
            undone=tuple(_rough(rise) for rise in self.rises if not rise.lasting and abs(rise.change) >= self.large),
            unchecked=((first[1], self.ends[-1]),) if self._untried(patches=False) else (),
            reversals=tuple(map(_rough, self.falls)),
            unseen_below=unseen if unseen > 2 * self.line.min_effect and len(self.plateaus.values) > 2 else 0,
            unsettled=tuple(r.gap for r in further if not any(s.gap[0] <= r.gap[0] < s.gap[1] for s in steps)),
        )

    def _adds_up(self) -> bool:
        """Whether fresh rounds account for the ends' change, and no fall might undo either of two rises."""
        shown = 0.0
        for step in (step for step in self.steps if self._confirmation(step).is_worse):
            rounds = self._confirmation(step)
            shown += min(step.lasting, 2 * (rounds.after.min() - rounds.before.min()))
        is_whole = self.sign * self.plateaus.overall - shown < max(self.large, 4 * self.plateaus.spread)
        return is_whole and not any(map(self._may_undo_either, self.falls))

    def _may_undo_either(self, fall: Found) -> bool:
        before = [rise for rise in self.rises if rise.gap < fall.gap and abs(rise.change) >= self.large]
        alike = [rise for rise in before if abs(rise.change + fall.change) < abs(rise.change) / 4]
        is_twin = len(alike) == 1 and not alike[0].lasting
        return len(before) > 1 and any(rise.lasting for rise in before) and not is_twin

    def _measured(self, step: Found) -> Found:
        found = as_measured(self.line, self.seen, Purpose.CONFIRM, step.gap, self._confirmation(step).risk)
        assert found
        if any(step.gap < fall.gap for fall in self.falls):
            return replace(found, undone=abs(found.change / step.change) * step.undone)
        return found

    def _sure_but_unconfirmed(self, confirmed: list[Found]) -> list[Found]:
        """When the time has run out: the large steps whose sides stand apart, taking all releases together."""
        if not self.seen.out_of_time:
            return []
        sure = []
        for step in self.steps:
            older = [value for at, each in self.plateaus.values.items() if at <= step.gap[0] for value in each]
            newer = [value for at, each in self.plateaus.values.items() if at >= step.gap[1] for value in each]
            fast, slow = (newer, older) if self.line.find_fix else (older, newer)
            is_sure = evidence.precedence_bound(np.array(fast), np.array(slow), SECOND_OPINION) > self.line.min_effect
            if is_sure and step.lasting >= self.large and step.gap not in [each.gap for each in confirmed]:
                sure.append(step)
        return sure

    def _widened(self, step: Found) -> Found:
        """Its slow side moves out to a candidate that was slow more than once."""
        fast, slow = self._fast_and_slow(step)
        beyond = [at for at, each in self.plateaus.values.items() if self.sign * (at - slow) >= 0 and len(each) > 1]
        older, newer = sorted((fast, min(beyond, key=lambda at: abs(at - slow))))
        return _rough(replace(step, gap=(older, newer)))


def _rough(found: Found) -> Found:
    """Glimpses, often one a release, bear no interval."""
    return replace(found, interval=None)


def _scattered(position: int) -> float:
    return position * (math.sqrt(5) - 1) / 2 % 1
