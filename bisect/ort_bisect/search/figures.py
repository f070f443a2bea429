"""The search for steps in a noisy figure, such as time or memory."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ort_bisect.search import lasting, probes
from ort_bisect.search.belief import Belief, believe
from ort_bisect.search.comparison import GUESS, HINT, PROOF, ROUNDS_TO_STAND_APART, Judgement, as_measured, as_sought
from ort_bisect.search.levels import Levels, fit_levels
from ort_bisect.search.model import (
    ROUNDS_PER_BLOCK,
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

NEGLIGIBLE_CHANCE = 0.02
WORTH_MENTIONING = 0.1
WORTH_A_FURTHER_SEARCH = 0.4
WORTH_CONFIRMING = 0.6
LIKELY = 0.9
SURE_ENOUGH_TO_REPORT = 0.995
ALWAYS_WORTH_FOLLOWING = math.log(1.15)
SHARE_WORTH_FOLLOWING = 0.07
"""Of the largest step. A further one that is smaller than both is only mentioned."""
BLOCK_PROCESSES = 3 * ROUNDS_PER_BLOCK
BLOCKS_TO_PLACE_A_CANDIDATE = 3
MOST_SAMPLES = 600
SAMPLES_FOR_A_FURTHER_STEP = 24
SAMPLES_TO_TRUST_A_FALL = 3
"""A candidate whose few processes all met a busy machine looks like a step that is undone at once."""


class FigureSearch:
    """One decision. `--find-fix` flips the sign of every value, so that the steps sought are always positive."""

    def __init__(self, line: Line, seen: Observations, ends: tuple[int, ...]) -> None:
        self.line, self.seen, self.ends = line, seen, ends
        self.sign = -1 if line.find_fix else 1
        self.effect = line.min_effect

    def decide(self) -> Action:
        # A hint is enough to go on among wheels, since what is found will be confirmed. Builds need proof.
        hint = as_sought(self.line, self.seen, Purpose.ENDS, self.ends, HINT)
        has_hint = self.line.is_of_wheels and (hint.looks_worse or hint.is_worse)
        if not has_hint and (ends := self._judge_ends()) != Judgement.WORSE:
            return self._without_steps(ends)
        if self.seen.out_of_time:
            return self._conclude()
        return self._place_new_candidates() or self._narrow() or self._check_later() or self._conclude()

    def _judge_ends(self) -> Judgement:
        ends = as_sought(self.line, self.seen, Purpose.ENDS, self.ends)
        return ends.final_judgement if self.seen.out_of_time or self.seen.has_taken_long else ends.judgement

    def _confirmation(self, gap: Gap) -> Judgement:
        risk = GUESS if self.line.is_of_a_stand_in else PROOF
        return as_sought(self.line, self.seen, Purpose.CONFIRM, gap, risk).judgement

    def _more_pairs(self, purpose: Purpose, positions: tuple[int, ...]) -> Measure:
        so_far = as_sought(self.line, self.seen, purpose, positions)
        return Measure(purpose, positions, 1 + so_far.rounds // 20, so_far.rounds_to_add)

    def _from_pairs(self, purpose: Purpose, positions: tuple[int, ...]) -> Found | None:
        return as_measured(self.line, self.seen, purpose, positions)

    def _without_steps(self, ends: Judgement) -> Action:
        if ends == Judgement.UNDECIDED and not self.seen.out_of_time:
            return self._more_pairs(Purpose.ENDS, self.ends)
        answer = Answer.CREEP if ends == Judgement.WORSE else ends.value
        return Conclusion(answer, self._from_pairs(Purpose.ENDS, self.ends))

    def _place_new_candidates(self) -> Measure | None:
        new = self.seen.ready - self.seen.untestable - set(self.measured)
        if not new:
            return None
        ordered = sorted([*self.measured, *new])
        around = {each for p in new for each in ordered[max(0, ordered.index(p) - 1) : ordered.index(p) + 2]}
        if not self.line.is_of_wheels:
            return Measure(Purpose.SEARCH, tuple(sorted(around)))
        # One that is known ties the new ones to the rest. Where that leaves a doubt, more rounds follow.
        anchor = max(sorted(around - new), key=lambda at: self.levels.samples[self.measured.index(at)])
        return Measure(Purpose.SEARCH, tuple(sorted({anchor, *new})), rounds=1)

    @cached_property
    def measured(self) -> list[int]:
        return self.seen.measured()

    @cached_property
    def levels(self) -> Levels:
        levels = fit_levels(self.seen.blocks, self.measured)
        return replace(levels, levels=self.sign * levels.levels)

    @cached_property
    def belief(self) -> Belief:
        return believe(self.line, self.levels)

    @cached_property
    def main_step(self) -> float:
        """Among wheels, the size of the largest step that is all but certain. Zero if there is none."""
        sure = self.belief.chance_above(self.effect) > LIKELY
        sure &= [gap[1] not in self.line.seams for gap in self.belief.gaps]
        return float(self.belief.sizes()[sure].max(initial=0)) if self.line.is_of_wheels else 0

    @property
    def worth_following(self) -> float:
        """The smallest further step that is searched for."""
        return max(self.effect, min(ALWAYS_WORTH_FOLLOWING, SHARE_WORTH_FOLLOWING * self.main_step))

    @cached_property
    def chances(self) -> dict[Gap, float]:
        """For the gaps that are still in question, the chance of a step.

        A step counts as there above half the smallest effect, and as absent below most of it. The two overlap, so
        that a step of any size is settled in the end.
        """
        there, counts = self.belief.chance_above(self.effect / 2), self.belief.chance_above(0.8 * self.worth_following)
        return {
            gap: float(there[index])
            for index in np.argsort(-self.belief.sizes())
            if counts[index] > (WORTH_A_FURTHER_SEARCH if self.main_step else NEGLIGIBLE_CHANCE)
            and (gap := self.belief.gaps[index])[1] not in self.line.seams
            and self._confirmation(gap) in (Judgement.UNDECIDED, Judgement.TOO_NOISY)
            and not self._is_undone(gap)
        }

    @cached_property
    def falls(self) -> dict[Gap, float]:
        """For the gaps that may hold a change the other way, the chance of that."""
        there, counts = (
            self.belief.chance_below(-self.effect / 2),
            self.belief.chance_below(-0.8 * self.worth_following),
        )
        return {
            gap: float(there[index])
            for index, gap in enumerate(self.belief.gaps)
            if counts[index] > (WORTH_A_FURTHER_SEARCH if self.main_step else WORTH_MENTIONING)
            and gap[1] not in self.line.seams
        }

    @cached_property
    def rises(self) -> dict[Gap, Found]:
        """The likely steps, each with what is undone of it."""
        chances = zip(self.belief.gaps, self.belief.chance_above(self.effect / 2), strict=True)
        likely = [gap for gap, chance in (*chances, *self.falls.items()) if chance > WORTH_CONFIRMING]
        changes = [self._from_levels(gap) for gap in sorted(likely) if gap[1] not in self.line.seams]
        return lasting.cancel_out(changes, self.sign, self.effect)

    def _is_undone(self, gap: Gap) -> bool:
        return gap in self.rises and not self.rises[gap].lasting

    def _narrow(self) -> Action | None:
        to_cut: list[Gap] = []
        doubtful = []
        for gap, chance in self.chances.items():
            options = probes.buildable(gap, self.seen)
            if not len(options) and chance > WORTH_CONFIRMING:
                rounds = len(self.seen.rounds(Purpose.CONFIRM, gap))
                if not rounds and chance > LIKELY and not to_cut and not self.line.is_of_a_stand_in:
                    return Measure(Purpose.CONFIRM, gap, rounds=ROUNDS_TO_STAND_APART)
                if self._confirmation(gap) == Judgement.UNDECIDED and rounds < 2 * self._most_samples() and not to_cut:
                    return self._more_pairs(Purpose.CONFIRM, gap)
            elif len(options) and self._is_time_to_build(gap, chance, float(self.line.costs[options].min())):
                to_cut.append(gap)
            elif self._samples(gap) < self._most_samples():
                doubtful.append(gap)
        doubtful += [gap for gap in self._undoing_in_doubt() if self._samples(gap) < SAMPLES_FOR_A_FURTHER_STEP]
        to_cut += [
            gap for gap in self._undoing_a_part() if gap not in doubtful and len(probes.buildable(gap, self.seen))
        ]
        if to_cut and self.line.checks_later and self.line.is_of_wheels:
            return self._next_releases(to_cut)
        if to_cut:
            return probes.choose_builds(self.line, self.seen, to_cut)
        if doubtful:
            return self._measure_around(max(doubtful, key=lambda gap: self.chances.get(gap, 0)))
        return None

    def _next_releases(self, gaps: list[Gap]) -> Build:
        cuts = [cut for gap in gaps for cut in self._next_release(gap)]
        halves = (gaps[0][0], cuts[0]), (cuts[0], gaps[0][1])
        ahead = [
            *(cut for half in halves for cut in self._next_release(half)),
            *lasting.untried(self.line, self.seen, gaps[0]),
        ]
        return Build(tuple(cuts), tuple(gaps), tuple(ahead))

    def _next_release(self, gap: Gap) -> list[int]:
        """Most steps come with a new branch, and the branches after a step must be tried anyway."""
        inside: list[int] = probes.buildable(gap, self.seen).tolist()
        if scouted := sorted({end for step in self.line.scouted.steps for end in step}.intersection(inside)):
            return scouted
        if branches := [position for position in inside if position not in self.line.patches]:
            return [branches[len(branches) // 2]]
        return inside[len(inside) // 2 :][:1] if gap[1] in self.line.patches else inside[-1:]

    def _undoing_in_doubt(self) -> Iterator[Gap]:
        """Falls that are not certain, and those that might undo either of two rises, so that their sizes must tell."""
        for gap, change in zip(self.belief.gaps, np.diff(self.levels.levels), strict=True):
            # One quick process passes for an outlier, although it may be the one release that has the fix.
            may_undo = any(rise.gap < gap and change < -rise.lasting / 2 < 0 for rise in self.rises.values())
            if may_undo and self._samples(gap) < SAMPLES_TO_TRUST_A_FALL and gap[1] not in self.line.seams:
                yield gap
        for fall, chance in self.falls.items():
            before = [rise for rise in self.rises.values() if rise.gap < fall]
            if before and (chance < SURE_ENOUGH_TO_REPORT or self._samples(fall) < SAMPLES_TO_TRUST_A_FALL):
                yield fall
            for rise in before:
                rivals = [other for other in before if other is not rise and other.lasting]
                is_alike = any(abs(other.change - rise.change) < abs(rise.change) / 2 for other in rivals)
                if rise.undone and rivals and (rise.lasting or is_alike):
                    yield from (rise.gap, fall)

    def _undoing_a_part(self) -> list[Gap]:
        """What seems to undo a part of a step may undo all of it, and hide the step that lasts."""
        partly = [rise.gap for rise in self.rises.values() if rise.undone and rise.lasting]
        return [
            gap for gap, chance in self.falls.items() if chance > SURE_ENOUGH_TO_REPORT and partly and partly[0] < gap
        ]

    def _check_later(self) -> Action | None:
        checks = (lasting.check_later(self.line, self.seen, step) for step in self._confirmed())
        return next(filter(None, checks), None)

    def _most_samples(self) -> int:
        """Once a step is confirmed, the mere chance of another gets about as many samples as that one took."""
        confirmed = [len(self.seen.rounds(Purpose.CONFIRM, gap)) for gap in self._confirmed()]
        return max(SAMPLES_FOR_A_FURTHER_STEP, *confirmed) if confirmed else MOST_SAMPLES

    def _confirmed(self) -> list[Gap]:
        """Those that last, oldest first."""
        return [g for g in self.belief.gaps if self._confirmation(g) == Judgement.WORSE and not self._is_undone(g)]

    def _samples(self, gap: Gap) -> int:
        return int(min(self.levels.samples[self.measured.index(position)] for position in gap))

    def _is_time_to_build(self, gap: Gap, chance: float, cost: float) -> bool:
        """Whether a build tells more for its cost than another block on the candidates at hand."""
        size = self.belief.sizes()[self.belief.gaps.index(gap)]
        # All of a candidate's few samples may have been outliers, which the normal model cannot know.
        far_share = np.mean(np.abs(self.levels.residuals) > max(size / 2, 3 * self.levels.spread))
        doubt = min(0.5, 1 - chance + far_share ** self._samples(gap))
        doubt_in_bits = probes.bits(np.array([doubt, 1 - doubt])).sum()
        # A block removes some share of the doubt. A build yields one bit, after blocks that work at the same rate.
        share = 1 - math.exp(-ROUNDS_PER_BLOCK * (size / self.levels.spread) ** 2 / 12) + 1e-9
        measuring = doubt_in_bits * share / BLOCK_PROCESSES
        building = (1 - doubt) / (cost + BLOCKS_TO_PLACE_A_CANDIDATE * BLOCK_PROCESSES / share)
        return bool(building > measuring)

    def _measure_around(self, gap: Gap) -> Measure:
        """The gap's own ends, and those of the neighbouring gap that competes with it."""
        index = self.belief.gaps.index(gap)
        rivals = [each for each in self.belief.gaps[max(0, index - 1) : index + 2] if each != gap]
        rival = max(rivals, key=lambda each: self.chances.get(each, 0), default=gap)
        positions = {*gap, *(rival if rival in self.chances else ())}
        return Measure(Purpose.SEARCH, tuple(sorted(positions)), 1 + self._samples(gap) // 12)

    def _conclude(self) -> Action:
        steps = [found for gap in self._confirmed() if (found := self._from_pairs(Purpose.CONFIRM, gap))]
        if steps and self.seen.out_of_time:
            sure = [self._from_levels(gap) for gap, chance in self.chances.items() if chance > SURE_ENOUGH_TO_REPORT]
            steps += [found for found in sure if found.lasting >= self.effect]
        if not steps:
            ends = self._judge_ends()
            if ends == Judgement.UNDECIDED and self.seen.out_of_time and self._levels_show_a_change():
                ends = Judgement.WORSE
            if ends != Judgement.WORSE or not (self.chances or self.seen.out_of_time):
                return self._without_steps(ends)
            steps = [self._honest_range()]
        steps = [self._with_undone_part(step) for step in steps]
        reversals = [self._from_levels(gap) for gap, chance in self.falls.items() if chance > SURE_ENOUGH_TO_REPORT]
        undone = [rise for rise in self.rises.values() if not rise.lasting and abs(rise.change) >= self.effect]
        possible = [gap for gap, chance in self.chances.items() if chance > WORTH_MENTIONING]
        possible += self._too_small_to_follow()
        unseen = 4 * self.levels.spread if self.main_step and len(self.measured) > 2 else 0
        unsettled = [gap for gap in possible if not any(s.gap[0] <= gap[0] < s.gap[1] for s in steps)]
        return Conclusion(
            Answer.STEPS,
            ends=self._from_pairs(Purpose.ENDS, self.ends),
            steps=tuple(sorted(steps, key=lambda found: -found.lasting)),
            undone=tuple(undone),
            unchecked=lasting.unchecked(self.line, self.seen, [step.gap for step in steps]),
            reversals=tuple(found for found in reversals if abs(found.change) >= self.effect),
            creeps=self._creeps([found.gap for found in (*steps, *undone, *reversals)]),
            unsettled=tuple(sorted(set(unsettled))),
            unseen_below=unseen if unseen > 2 * self.effect else 0,
        )

    def _too_small_to_follow(self) -> list[Gap]:
        chances = zip(self.belief.gaps, self.belief.chance_above(self.effect), strict=True)
        likely = [gap for gap, chance in chances if chance > LIKELY and gap in self.rises and not self._is_undone(gap)]
        return [gap for gap in likely if self._confirmation(gap) == Judgement.UNDECIDED]

    def _with_undone_part(self, step: Found) -> Found:
        rise = self.rises.get(step.gap)
        return replace(step, undone=abs(step.change / rise.change) * rise.undone) if rise and rise.lasting else step

    def _levels_show_a_change(self) -> bool:
        """The ends' own pairs stop at a hint. The samples that were taken to narrow it bear on them too."""
        parts = [self.levels.difference(*part) for part in zip(self.ends[::2], self.ends[1::2], strict=True)]
        changes, errors = zip(*parts, strict=True)
        return bool(sum(changes) - 3 * math.hypot(*errors) > self.effect / 2)

    def _creeps(self, steps: list[Gap]) -> tuple[Found, ...]:
        breaks = sorted([*steps, *((seam - 1, seam) for seam in self.line.seams)])
        edges = [self.ends[0], *(position for gap in breaks for position in gap), self.ends[-1]]
        stretches = [self._from_levels(gap) for gap in zip(edges[::2], edges[1::2], strict=True) if gap[0] < gap[1]]
        return tuple(s for s in stretches if s.interval and min(self.sign * end for end in s.interval) > self.effect)

    def _honest_range(self) -> Found:
        """With nothing confirmed: a range over every gap that may hold the step."""
        every = zip(self.belief.gaps, self.belief.chance_above(self.effect / 2), strict=True)
        chances = {gap: chance for gap, chance in every if gap[1] not in self.line.seams and not self._is_undone(gap)}
        # Beside a step that is certain, the slight chance of a further one elsewhere does not widen the range.
        is_certain = max(chances.values(), default=0) > SURE_ENOUGH_TO_REPORT
        least = WORTH_CONFIRMING if is_certain else 1 - SURE_ENOUGH_TO_REPORT
        possible = [gap for gap, chance in chances.items() if chance > least]
        is_explained = possible and sum(chances.values()) > SURE_ENOUGH_TO_REPORT
        return self._from_levels((possible[0][0], possible[-1][1]) if is_explained else (self.ends[0], self.ends[-1]))

    def _from_levels(self, gap: Gap) -> Found:
        change, error = self.levels.difference(*gap)
        change *= self.sign
        return Found(gap, change, (change - 2 * error, change + 2 * error), confirmed=False)
