"""The two questions that samples answer: where on a line a change lies, and how trials compare with one."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change, Goal, Stop
from ort_bisect.measure.bounds import LEAST_RATIO
from ort_bisect.measure.essential import require_one_to_run, require_testable
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.outputs import outputs_to_follow, require_comparable_outputs
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.new_lengths import at_new_lengths, note_new_lengths
from ort_bisect.narrow.new_warnings import note_new_warnings
from ort_bisect.narrow.output_steps import lasting_and_undone
from ort_bisect.narrow.search_loop import Overtaken, Scout, SearchLoop
from ort_bisect.search import Answer, Found, Line, Observations, decide
from ort_bisect.search.comparison import PairComparison
from ort_bisect.search.model import NOT_AS_SOUGHT, Action
from ort_bisect.search.outcomes import decide_by_repeats
from ort_bisect.search.side_by_side import decide_side_by_side
from ort_common.sentences import NOTHING, Template, named, say
from ort_harness.errors import OutOfTime

Policy = Callable[[Line, Observations], Action]
UNSEEN_STEP = Template(
    "The figures were noisy, so a further step of up to {size:.0%} may have gone unseen. "
    "`ort-bisect trend` measures every release more closely."
)


class Searcher:
    def __init__(self, sampler: Sampler, scout: Scout | None = None) -> None:
        self.sampler, self.log, self._scout = sampler, sampler.log, scout
        self.asides: list[Change] = []
        """What was seen beside the steps and not followed: undone steps, reversals, creeps, and gaps in doubt."""

    def search(
        self,
        change: Change,
        line: Sequence[Trial],
        weights: Sequence[float] | None = None,
        path: CommitPath | None = None,
        *,
        needs_ends: bool = False,
        policy: Policy = decide,
    ) -> list[Change]:
        """The steps on the line that last. Without any, one change from end to end that says why."""
        search = partial(
            self._search_in_any_metric, line=line, weights=weights, path=path, policy=policy, needs_ends=needs_ends
        )
        found, ends = search(change), replace(change, good=line[0], bad=line[-1])
        if not needs_ends:
            return found
        if found[0].is_step:
            note_new_lengths(ends, self.sampler)
            return found
        return at_new_lengths(ends, self.log, search) or found

    def _search_in_any_metric(
        self,
        change: Change,
        line: Sequence[Trial],
        weights: Sequence[float] | None,
        path: CommitPath | None,
        policy: Policy = decide,
        *,
        needs_ends: bool,
    ) -> list[Change]:
        if needs_ends:
            ill = line[0] if change.goal.find_fix else line[-1]
            change = change.with_metric(change.goal.metric.following(ill))
        try:
            found = list(map(self._as_seen, self._search(change, line, weights, path, policy, needs_ends=needs_ends)))
        except Overtaken as overtaken:
            return self._search_in_any_metric(change.with_metric(overtaken.by), line, weights, path, needs_ends=True)
        if needs_ends and (second := self._second_metric(found[0])):
            others = self._search_in_any_metric(change.with_metric(second), line, weights, path, needs_ends=True)
            return found if others[0].answer in NOT_AS_SOUGHT else others
        if not (change.goal.is_about_outputs and found[0].is_step):
            return found
        steps = self._with_other_outputs(found[0], line, weights, path, policy)
        lasting, undone = lasting_and_undone(steps, self.log)
        self.asides += undone
        return lasting or [Change(change.goal, line[0], line[-1], Answer.NONE, within=change)]

    def _search(
        self,
        change: Change,
        line: Sequence[Trial],
        weights: Sequence[float] | None,
        path: CommitPath | None,
        policy: Policy,
        *,
        needs_ends: bool = False,
    ) -> list[Change]:
        def part(gap: tuple[int, int], answer: Answer, size: Found | None = None) -> Change:
            stop = Stop.UNCONFIRMED if size and not size.confirmed else Stop.CREEP if answer == Answer.CREEP else None
            found = Change(change.goal, line[gap[0]], line[gap[1]], answer, size, change, stop=stop, next_builds=advice)
            return self._bounded(found)

        ends, builds = [line[0], line[-1]], self.sampler.installer.builds
        self.sampler.lay_out(line, before=change.bad)
        loop = SearchLoop(self.sampler, change.goal, line, weights, path, self._scout)
        conclusion = loop.run(policy, ends if needs_ends else [])
        if needs_ends:
            if conclusion.answer == Answer.OUT_OF_BUDGET:
                builds.check_able([end.target for end in ends])
            if conclusion.answer == Answer.NONE and change.goal.is_about_outputs and self.log.have_run(*ends):
                require_comparable_outputs(line[0], line[-1], self.log)
            require_one_to_run(ends, self.log)
        wanted = [trial.target for trial in loop.next_builds(policy)]
        advice = builds.elsewhere(wanted) if wanted else NOTHING
        self.asides += [part(found.gap, Answer.STEPS, found) for found in conclusion.undone]
        self.asides += [part(found.gap, Answer.OPPOSITE, found) for found in conclusion.reversals]
        self.asides += [part(found.gap, Answer.CREEP, found) for found in conclusion.creeps]
        self.asides += [part(gap, Answer.NOISY) for gap in conclusion.unsettled]
        self.asides += [part(gap, Answer.OUT_OF_BUDGET) for gap in conclusion.unchecked]
        if conclusion.unseen_below:
            self.sampler.notes.add(UNSEEN_STEP(size=math.expm1(conclusion.unseen_below)))
        # Outputs are judged against an end's own, so a change the other way is that end differing from itself.
        is_noise = conclusion.answer == Answer.OPPOSITE and change.goal.is_about_outputs
        steps = [part(found.gap, Answer.STEPS, found) for found in conclusion.steps]
        for step in (step for step in steps if step.is_open):
            self.sampler.progress.say(f"Found a step from {step.good} to {step.bad}")
        size = conclusion.ends
        if needs_ends and conclusion.answer == Answer.OUT_OF_BUDGET and not size:
            size = self._size_so_far(change.goal, line[0], line[-1])
        return steps or [part((0, -1), Answer.NOISY if is_noise else conclusion.answer, size)]

    def _size_so_far(self, goal: Goal, good: Trial, bad: Trial) -> Found | None:
        """From the rounds in the log. The search never sees those of a block that the budget cut short."""
        if not (metric := goal.figure):
            return None
        rounds = [pair for pair in self.log.rounds(good, bad) if all(map(metric.is_in, pair))]
        return PairComparison(*metric.badness_by_side(rounds), goal.min_effect).found((0, 1))

    def _with_other_outputs(
        self,
        step: Change,
        line: Sequence[Trial],
        weights: Sequence[float] | None,
        path: CommitPath | None,
        policy: Policy,
    ) -> list[Change]:
        """The step, and those beyond its well side. Empty if there are some, and `policy` can find only one."""
        seen = [trial for trial in line if self.log.have_run(trial) and not self.log.is_untestable(trial)]
        whole = Change(step.goal, seen[0], seen[-1]).sides
        followed = outputs_to_follow(whole, step.goal.followed_outputs, self.log)
        step = step.following_outputs(followed)
        left = outputs_to_follow(whole._replace(ill=step.sides.well), followed, self.log)
        if not left:
            return [step]
        if policy is not decide:
            return []
        first, last = sorted(map(line.index, (whole.well, step.sides.well)))
        rest = Change(step.goal, line[first], line[last]).following_outputs(left)
        line, weights = line[first : last + 1], weights and weights[first:last]
        path = path and path.between(rest.good.candidate.commit, rest.bad.candidate.commit)
        (found,) = self._search(rest, line, weights, path, policy)
        if not found.is_step:
            return [step, replace(rest, answer=Answer.STEPS, within=step.within, stop=Stop.UNCONFIRMED)]
        return [step, *self._with_other_outputs(replace(found, within=step.within), line, weights, path, policy)]

    def _bounded(self, change: Change) -> Change:
        """Where a side never ended, the size is the least that it can be, and has no interval."""
        bounds = {side: self.sampler.bounds[side] for side in (change.good, change.bad) if side in self.sampler.bounds}
        if not (bounds and change.size and change.goal.figure):
            return change
        for side, bound in bounds.items():
            note = say(
                "On {trial}, {stopped}. To measure it, raise --timeout.", trial=named(side), stopped=bound.stopped.what
            )
            self.sampler.notes.add(note)
        slower, bound = bounds.popitem()
        ratio = bound.over(change.good if slower == change.bad else change.bad, self.log)
        if not ratio or math.log(ratio) <= max(change.goal.min_effect, math.log(LEAST_RATIO)):
            return replace(change, answer=Answer.OUT_OF_BUDGET, size=None)
        difference = math.log(ratio) if slower == change.bad else -math.log(ratio)
        size = replace(change.size, change=difference, interval=None, undone=0)
        return replace(change.with_metric(bound.metric), size=size, is_bound=True)

    def _as_seen(self, change: Change) -> Change:
        return change.with_metric(change.goal.metric.as_seen(self.sampler.first_figures()))

    def _second_metric(self, change: Change) -> Metric | None:
        """Another metric to follow, if the two do not differ as sought and seem to in that one."""
        if change.answer not in NOT_AS_SOUGHT or change.is_bound:
            return None
        return change.goal.metric.stand_in(change.sides, self.log, change.goal.min_effect)

    def compare(self, goal: Goal, trials: Sequence[Trial]) -> list[Change]:
        """The change from the first trial to each of the others."""
        changes = [self._or_at_new_lengths(goal, change) for change in self._compare(goal, trials)]
        for change in changes:
            note_new_warnings(self.sampler, change.good, change.bad)
        return changes

    def _or_at_new_lengths(self, goal: Goal, change: Change) -> Change:
        """A step there is the larger one, and its table has the other figures too."""
        asked = Change(goal, change.good, change.bad)
        found = at_new_lengths(asked, self.log, lambda pair: self._compare(pair.goal, [pair.good, pair.bad]))
        return found[0] if found and (found[0].is_step or not change.is_step) else change

    def _compare(self, goal: Goal, trials: Sequence[Trial]) -> list[Change]:
        good, *others = trials
        builds = self.sampler.installer.builds
        with suppress(OutOfTime):
            self.sampler.prepare_all(trials)
        if not builds.are_alike([trial.target for trial in trials]):
            return self._compare(goal, [trial.built_in_full() for trial in trials])
        require_testable(trials, self.log)
        if unbuilt := [trial.target for trial in trials if not self.log.is_ready(trial)]:
            builds.check_able(unbuilt)
            if commits := [target for target in unbuilt if target.candidate.commit]:
                self.sampler.notes.add(builds.elsewhere(commits))
            return [Change(goal, good, bad, Answer.OUT_OF_BUDGET) for bad in others]
        if not goal.figure:
            return [self._compare_outcomes(Change(goal, good, bad)) for bad in others]
        try:
            conclusions = SearchLoop(self.sampler, goal, trials).run(decide_side_by_side, trials)
        except Overtaken as overtaken:
            return self._compare(replace(goal, metric=overtaken.by), trials)
        changes = [
            Change(goal, good, bad, each.answer, each.ends) for bad, each in zip(others, conclusions, strict=True)
        ]
        return [self._in_second_metric(self._bounded(self._as_seen(change))) for change in changes]

    def _in_second_metric(self, change: Change) -> Change:
        if not (second := self._second_metric(change)):
            return change
        (other,) = self._compare(replace(change.goal, metric=second), [change.good, change.bad])
        return change if other.answer in NOT_AS_SOUGHT else other

    def _compare_outcomes(self, pair: Change) -> Change:
        policy = decide_by_repeats if pair.goal.is_about_outputs else decide
        (found,) = self.search(pair, [pair.good, pair.bad], needs_ends=True, policy=policy)
        return replace(pair, answer=Answer.OUT_OF_BUDGET) if found.stop == Stop.UNCONFIRMED else found
