"""The two questions that samples answer: where on a line a change lies, and how trials compare with one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.measure.change import Change, Goal, Stop
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.search_loop import SearchLoop
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Answer, Found, Line, Observations, decide
from ort_bisect.search.model import Action
from ort_bisect.search.side_by_side import decide_side_by_side
from ort_harness.errors import OutOfTime


class Searcher:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.log = sampler, sampler.log
        self.asides: list[Change] = []
        """What was seen beside the steps and not followed: reversals, creeps, and gaps that may hold a step."""

    def search(
        self,
        change: Change,
        line: Sequence[Trial],
        weights: Sequence[float] | None = None,
        path: CommitPath | None = None,
        *,
        needs_ends: bool = False,
        policy: Callable[[Line, Observations], Action] = decide,
    ) -> list[Change]:
        """The steps on the line, largest first. Without any, one change from end to end that says why."""

        def part(gap: tuple[int, int], answer: Answer, size: Found | None = None) -> Change:
            stop = Stop.UNCONFIRMED if size and not size.confirmed else Stop.CREEP if answer == Answer.CREEP else None
            return Change(change.goal, line[gap[0]], line[gap[1]], answer, size, change, stop=stop, next_builds=advice)

        ends, builds = [line[0], line[-1]], self.sampler.installer.builds
        self.log.lay_out(line, before=change.bad)
        loop = SearchLoop(self.sampler, change.goal, line, weights, path)
        conclusion = loop.run(policy, ends if needs_ends else [])
        if needs_ends:
            if conclusion.answer == Answer.OUT_OF_BUDGET:
                builds.check_able([end.target for end in ends])
            self.log.require_one_to_run(ends)
        wanted = [trial.target for trial in loop.next_builds(policy)]
        advice = builds.elsewhere(wanted) if wanted else ""
        self.asides += [part(found.gap, Answer.OPPOSITE, found) for found in conclusion.reversals]
        self.asides += [part(found.gap, Answer.CREEP, found) for found in conclusion.creeps]
        self.asides += [part(gap, Answer.NOISY) for gap in conclusion.unsettled]
        # Outputs are judged against an end's own, so a change the other way is that end differing from itself.
        is_noise = conclusion.answer == Answer.OPPOSITE and change.goal.metric.is_about_outputs
        steps = [part(found.gap, Answer.STEPS, found) for found in conclusion.steps]
        for step in (step for step in steps if step.is_open):
            self.sampler.progress.say(f"Found a step from {step.good} to {step.bad}")
        return steps or [part((0, -1), Answer.NOISY if is_noise else conclusion.answer, conclusion.ends)]

    def compare(self, goal: Goal, trials: Sequence[Trial]) -> list[Change]:
        """From the first trial to each of the others."""
        good, *others = trials
        builds = self.sampler.installer.builds
        with suppress(OutOfTime):
            self.sampler.prepare_all(trials)
        if not builds.are_alike([trial.target for trial in trials]):
            return self.compare(goal, [trial.built_in_full() for trial in trials])
        self.log.require(trials)
        if unbuilt := [trial.target for trial in trials if trial not in self.log.ready]:
            builds.check_able(unbuilt)
            if commits := [target for target in unbuilt if target.candidate.commit]:
                self.sampler.notes.add(builds.elsewhere(commits))
            return [Change(goal, good, bad, Answer.OUT_OF_BUDGET) for bad in others]
        if goal.metric.yes_or_no:
            return [self._compare_outcomes(Change(goal, good, bad)) for bad in others]
        conclusions = SearchLoop(self.sampler, goal, trials).run(decide_side_by_side, trials)
        return [Change(goal, good, bad, each.answer, each.ends) for bad, each in zip(others, conclusions, strict=True)]

    def _compare_outcomes(self, pair: Change) -> Change:
        (found,) = self.search(pair, [pair.good, pair.bad], needs_ends=True)
        return replace(pair, answer=Answer.OUT_OF_BUDGET) if found.stop == Stop.UNCONFIRMED else found
