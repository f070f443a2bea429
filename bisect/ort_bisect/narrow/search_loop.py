"""Builds and measures what the pure search asks for on one line of trials, until it answers."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from ort_bisect.candidates.build_queue import BuildHints
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Goal
from ort_bisect.measure.essential import require_testable
from ort_bisect.measure.metric import Metric, OutcomeMetric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.progress import rough_duration
from ort_bisect.search import Block, Build, Line, Measure, Observations, Purpose, outlook, probes
from ort_bisect.search.model import IDLE_WEIGHT, WHEEL_COST, FailureRates, Gap, Scouting, build_cost
from ort_bisect.search.quick import every_round_shows_the_change, quick_purposes, wants_a_third_round
from ort_harness.errors import OutOfTime

BUILDS_TO_ASK_FOR = 3
SECONDS_TO_KEEP_THE_MACHINE = 10
LONG_SECONDS = 15

Decided = TypeVar("Decided")
Scout = Callable[[Sampler, Goal, Sequence[Trial]], Scouting]
"""Gives the likely steps of a line of releases whose ends seem to differ."""


class Overtaken(Exception):
    """The search must start again, with another metric."""

    def __init__(self, by: Metric) -> None:
        self.by = by


class SearchLoop:
    def __init__(
        self,
        sampler: Sampler,
        goal: Goal,
        trials: Sequence[Trial],
        weights: Sequence[float] | None = None,
        path: CommitPath | None = None,
        scout: Scout | None = None,
    ) -> None:
        self._sampler, self._log, self._metric, self._trials = sampler, sampler.log, goal.metric, trials
        builds, self._path = sampler.installer.builds, path
        self._queue = next((builds.queue(each.target) for each in trials if each.candidate.commit), None)
        has_ends = bool(trials[0].candidate.commit)
        self._expected_builds = probes.expected_builds(weights, with_ends=has_ends) if weights else None
        self._weights = np.array(weights) if weights else np.ones(len(trials) - 1)
        is_of_releases = not path and all(each.candidate.kind != "wheel" for each in trials[1:-1])
        makes = [(each.python, is_of_releases and bool(each.candidate.commit)) for each in trials]
        seams = tuple(at for at in range(1, len(trials)) if makes[at] != makes[at - 1])
        self._line = Line(
            weights=self._weights,
            costs=np.full(len(trials), WHEEL_COST),
            min_effect=goal.min_effect,
            seams=seams if len(trials) > 2 else (),
            find_fix=goal.find_fix,
            checks_later=is_of_releases,
            patches=frozenset(at for at in range(1, len(trials)) if _branch(trials[at]) == _branch(trials[at - 1])),
        )
        if isinstance(goal.metric, OutcomeMetric):
            rates = FailureRates(self._log.failure_rate(), goal.metric.rarest_failure)
            self._line = replace(self._line, outcomes=rates)
        self._scout = partial(scout, sampler, goal, trials) if scout and is_of_releases else None
        self._seen, self._began = Observations(), sampler.budget.worked
        self._gaps: Sequence[Gap] = [(0, len(trials) - 1)]
        self._is_checking = False
        self._not_lean: set[int] = set()
        self._downloads, self._machine, self._kept_until = ExitStack(), ExitStack(), -math.inf
        self._price()

    def run(
        self, decide: Callable[[Line, Observations], Build | Measure | Decided], essential: Sequence[Trial]
    ) -> Decided:
        """The policy's answer. It is an error if one of `essential` cannot be tested."""
        joints = [self._trials[at] for seam in self._line.seams for at in (seam - 1, seam)]
        try:
            while True:
                require_testable([*essential, *joints], self._log)
                self._raise_if_overtaken(essential)
                self._observe()
                action = decide(self._line, self._seen)
                if not isinstance(action, Build | Measure):
                    return action
                try:
                    self._keep_the_machine(action)
                    if isinstance(action, Build) and self._scout and self._seen.blocks:
                        scout, self._scout = self._scout, None
                        self._line = replace(self._line, scouted=scout())
                    elif isinstance(action, Build):
                        self._build(action)
                    else:
                        self._measure(action)
                except OutOfTime:
                    self._seen.out_of_time = True
        finally:
            self._machine.close()
            self._downloads.close()
            if self._queue:
                self._queue.keep_only([])

    def _raise_if_overtaken(self, essential: Sequence[Trial]) -> None:
        well_first = list(reversed(essential) if self._line.find_fix else essential)
        for ill in well_first[1:]:
            if other := self._metric.overtaken_by(well_first[0], ill, self._log, self._line.min_effect):
                raise Overtaken(other)

    def next_builds(self, decide: Callable[[Line, Observations], object]) -> list[Trial]:
        """After a run that had to do without some builds: those that it would make next."""
        unlimited = replace(self._seen, unaffordable=set(), out_of_time=False, slots=BUILDS_TO_ASK_FOR)
        action = decide(self._line, unlimited) if self._seen.unaffordable else None
        positions = action.positions if isinstance(action, Build) else ()
        return [self._trials[at] for at in positions if at in self._seen.unaffordable]

    def _price(self) -> None:
        """A commit costs what it would compile, and weighs next to nothing if it changes no file that builds read."""
        if not self._queue:
            return
        survey = self._queue.survey(self._path) if self._path else BuildHints()
        commits = {trial.candidate.name: at for at, trial in enumerate(self._trials) if trial.candidate.commit}
        costs, weights = np.full(len(self._trials), WHEEL_COST), self._weights.astype(float)
        for commit, at in commits.items():
            if not (outcome := self._queue.outcome(commit)):
                costs[at] = build_cost(survey.compiled_share.get(commit, 1))
            elif outcome.needs_full_build:
                self._not_lean.add(at)
            if commit in survey.idle:
                weights[at - 1] *= IDLE_WEIGHT
        self._seen.same = {commits[commit]: commits[built] for commit, built in survey.same.items()}
        self._line = replace(self._line, costs=costs, weights=weights)

    def _observe(self) -> None:
        seen, queue = self._seen, self._queue
        seen.untestable = {at for at, trial in enumerate(self._trials) if self._log.is_untestable(trial)}
        seen.repeating = {at for at, trial in enumerate(self._trials) if self._log.repeats_exactly(trial)}
        seen.out_of_time |= self._sampler.budget.seconds_left <= 0
        seen.has_taken_long = self._sampler.budget.worked - self._began > LONG_SECONDS
        if queue:
            running = queue.builder.running()
            seen.building = {at for at, trial in enumerate(self._trials) if trial.candidate.name in running}
            seen.slots = queue.slots()
            unbuilt = set(np.flatnonzero(self._line.costs > WHEEL_COST).tolist()) - seen.building - seen.ready
            seen.unaffordable = set() if queue.can_afford_another() else unbuilt
            builds = self._sampler.installer.builds
            seen.unaffordable |= {at for at in self._not_lean if not builds.can_be_had(self._trials[at].target)}

    def _keep_the_machine(self, action: Build | Measure) -> None:
        """Single rounds keep the machine for a while, or each would wait for a whole block of another command."""
        is_single = isinstance(action, Measure) and action.rounds == 1 and not self._queue
        if is_single and time.monotonic() < self._kept_until:
            return
        self._machine.close()
        self._kept_until = -math.inf
        if is_single:
            self._machine.enter_context(self._sampler.quiet_machine())
            self._kept_until = time.monotonic() + SECONDS_TO_KEEP_THE_MACHINE

    def _build(self, action: Build) -> None:
        self._gaps, self._is_checking = action.gaps, action.is_later_check
        self._show_outlook()
        # One that is at hand would be returned at once, again and again, and no build would be waited for.
        unsettled = [at for at in action.positions if at not in self._seen.ready | self._seen.untestable]
        wanted = [self._trials[at] for at in unsettled or action.positions]
        self._sampler.prepare_any(wanted, self._expected_builds or len(wanted))
        self._seen.ready |= {at for at in action.positions if self._log.is_ready(self._trials[at])}
        self._price()
        if not wanted[0].candidate.commit:
            self._download_ahead(action.ahead or self._next_cuts(action.positions[0], action.gaps[0]))

    def _next_cuts(self, position: int, gap: Gap) -> list[int]:
        """The positions that the search would try next, one for each side of `position`."""
        halves = [(gap[0], position), (position, gap[1])] if gap[0] < position < gap[1] else []
        return [cut for half in halves for cut in probes.best_cuts(self._line, self._seen, half, 1)]

    def _download_ahead(self, positions: Sequence[int]) -> None:
        wheels = [wheel for at in positions if (wheel := self._trials[at].target.wheel)]
        self._downloads.close()
        self._downloads.enter_context(self._sampler.installer.catalog.fetching_ahead(wheels))

    def _measure(self, action: Measure) -> None:
        if action.purpose != Purpose.SEARCH:
            # Verdicts come from a quiet machine.
            self._downloads.close()
        if action.purpose == Purpose.CONFIRM:
            self._gaps, self._is_checking = [(action.positions[0], action.positions[-1])], False
        if action.purpose != Purpose.COMPARE:
            self._show_outlook(confirming=action.purpose == Purpose.CONFIRM)
        if self._queue:
            self._sampler.quick_for = frozenset()
        elif not self._log.samples():
            self._sampler.quick_for = frozenset(Purpose)
        for _ in range(action.blocks):
            if not self._add_block(action):
                return
        if not action.purpose.may_find_no_change or self._line.outcomes:
            return
        if len(self._seen.blocks) == 1:
            self._choose_length_of_processes(action)
        elif not every_round_shows_the_change(self._line, self._seen):
            # The short process that showed it may have been unlucky, and "no change" must come from full ones.
            self._sampler.quick_for = frozenset()

    def _add_block(self, action: Measure) -> bool:
        """False if a trial proved untestable."""
        usable = self._seen.ready - self._seen.untestable or action.positions
        ends = self._trials[min(usable)], self._trials[max(usable)]
        well, ill = reversed(ends) if self._line.find_fix else ends
        trials = [self._trials[at] for at in action.positions]
        values = self._sampler.block(self._metric, trials, action.purpose, well, ill, rounds=action.rounds)
        if values is not None:
            self._seen.blocks.append(Block(action.purpose, action.positions, values))
        return values is not None

    def _choose_length_of_processes(self, first: Measure) -> None:
        allowed, self._sampler.quick_for = self._sampler.quick_for, frozenset()
        if Purpose.CONFIRM in allowed and self._metric.quick_effort and wants_a_third_round(self._line, self._seen):
            self._add_block(replace(first, rounds=1))
        self._sampler.quick_for = allowed & quick_purposes(self._line, self._seen)

    def _show_outlook(self, *, confirming: bool = False) -> None:
        if not self._log.samples():
            return
        sizes = [newer - older for older, newer in self._gaps]
        halvings = (
            0
            if confirming or self._is_checking
            else sum(probes.halvings(self._line.weights[a:b]) for a, b in self._gaps)
        )
        unconfirmed = 0 if self._is_checking else len(sizes)
        processes, installs = outlook.work_left(self._line, self._seen, self._gaps, halvings, unconfirmed)
        seconds = processes * self._sampler.seconds_per_process()
        if self._queue and halvings and self._trials[1].candidate.commit:
            seconds += self._queue.builder.estimate_seconds(halvings) or 0
        else:
            seconds += installs * self._sampler.seconds_per_install()
        ranges = ", ".join(f"{self._trials[older]} to {self._trials[newer]}" for older, newer in self._gaps)
        left = f"{sum(sizes)} candidates left" if sum(sizes) > 1 else "1 candidate left"
        stage = f"Confirming {ranges}" if confirming else f"{ranges}: {left}"
        if self._is_checking:
            stage = "Checking that no later release undoes it"
        self._sampler.progress.outlook(f"{stage}; about {rough_duration(seconds)}")


def _branch(trial: Trial) -> object:
    """A key that is the same for a release and its patches."""
    version = trial.candidate.version
    return (version.major, version.minor) if version and trial.candidate.kind == "release" else trial
