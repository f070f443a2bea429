"""Measures every release of a line, for `trend`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from ort_bisect.candidates.pythons import dotted
from ort_bisect.change import Goal
from ort_bisect.measure.metrics.crash import Crash
from ort_bisect.measure.outputs import differing_outputs, require_comparable_outputs
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.progress import rough_duration
from ort_bisect.search import Block, Line, Purpose
from ort_bisect.search.levels import FEWEST_SAMPLES
from ort_bisect.search.model import WHEEL_COST
from ort_bisect.search.quick import set_alike_apart
from ort_bisect.search.trend import Standings
from ort_builds.errors import BadCandidate
from ort_harness.errors import OutOfTime

ROUNDS = FEWEST_SAMPLES
MORE_ROUNDS_FOR_A_BRIDGE = 4
PASSES_OF_THE_BEST = 12
"""Where the metric is an outcome, since a failure may come only now and then."""
INSTALLED_AT_ONCE = 8


class ReleaseSurvey:
    def __init__(self, sampler: Sampler, goal: Goal, releases: Sequence[Trial]) -> None:
        self.goal, self.log, self.releases = goal, sampler.log, releases
        self.bridges: dict[Trial, Trial] = {}
        """For the last release that runs on one Python, the same release on the next."""
        self.ran_out_of_time = False
        self._sampler = sampler
        self._rounds: list[tuple[Purpose, dict[Trial, float]]] = []

    def run(self) -> None:
        try:
            self._first_round()
            if self.goal.is_about_outputs and (running := self.running):
                require_comparable_outputs(running[0], running[-1], self.log)
            self._lay_bridges()
            for done in range(1, ROUNDS):
                self._show_outlook(ROUNDS - done)
                self._round(self.line, Purpose.TREND)
            if self.goal.figure:
                self._collect_outputs()
                self._settle()
            else:
                self._try_the_best()
        except OutOfTime:
            self.ran_out_of_time = True
        self.goal = replace(self.goal, metric=self.goal.metric.as_seen(self._sampler.first_figures()))

    @property
    def line(self) -> list[Trial]:
        """The releases and bridges, oldest first."""
        return [each for trial in self.releases for each in (trial, self.bridges.get(trial)) if each]

    def runs(self, trial: Trial) -> bool:
        is_sampled = any(trial in values for _, values in self._rounds)
        return is_sampled and self.log.have_run(trial) and not self.log.is_untestable(trial)

    @property
    def running(self) -> list[Trial]:
        return list(filter(self.runs, self.releases))

    def changed_outputs(self, one: Trial, other: Trial) -> frozenset[str]:
        have_outputs = self.log.have_run(one, other) and all(
            self.log.first_process(each).has_outputs for each in (one, other)
        )
        return differing_outputs(one, other, self.log) if have_outputs else frozenset()

    def is_sampled_enough(self, trial: Trial) -> bool:
        """For a rank."""
        return sum(trial in values for _, values in self._rounds) >= FEWEST_SAMPLES

    def by_preference(self) -> list[Trial]:
        """The releases that never failed, newest first. Those whose outputs differ from the oldest's come last."""
        running = self.running
        sound = [trial for trial in reversed(running) if not self.log.failures(trial)]
        if isinstance(self.goal.metric, Crash):
            return sound
        return sorted(sound, key=lambda trial: bool(self.changed_outputs(running[0], trial)))

    def standings(self, preferred: Sequence[Trial]) -> Standings | None:
        """The releases' ranks and steps. None if there are not two figures to compare."""
        trials = self.line
        places = {trial: at for at, trial in enumerate(trials) if self.runs(trial)}
        if not self.goal.figure or len(places) < 2:
            return None
        blocks = []
        for purpose, values in self._rounds:
            if usable := [trial for trial in places if trial in values]:
                row = np.array([[values[trial] for trial in usable]])
                blocks.append(Block(purpose, tuple(places[trial] for trial in usable), row))
        seams = tuple(places[new] for old, new in pairwise(places) if old.python != new.python)
        line = Line(np.ones(len(trials) - 1), np.full(len(trials), WHEEL_COST), self.goal.min_effect, seams)
        bridges = [(places[old], places[new]) for old, new in self.bridges.items() if {old, new} <= places.keys()]
        return Standings(line, blocks, list(places.values()), bridges, [places[trial] for trial in preferred])

    def _first_round(self) -> None:
        """A few at a time and from all over the range, so that a budget which ends here has bought something."""
        values = self._new_round(Purpose.TREND)
        inner, parts = self.releases[1:-1], math.ceil(len(self.releases) / INSTALLED_AT_ONCE)
        for part in range(parts):
            trials = [*([] if part else [self.releases[0], self.releases[-1]]), *inner[part::parts]]
            self._install(trials)
            if not part and self.goal.metric.quick_effort:
                self._choose_length_of_processes(trials)
            self._measure(trials, Purpose.TREND, values)
            self._show_outlook(ROUNDS - (part + 1) / parts)

    def _install(self, trials: Sequence[Trial]) -> None:
        """The workload's packages may not exist for an old Python. That is an error only if they exist for none."""
        for _, group in groupby(sorted(trials, key=lambda trial: trial.python), key=lambda trial: trial.python):
            alike = list(group)
            try:
                self._sampler.prepare_all(alike)
            except BadCandidate as error:
                if alike[0].python == self.releases[-1].python:
                    raise
                for trial in alike:
                    self._sampler.rule_out(trial, error)

    def _choose_length_of_processes(self, trials: Sequence[Trial]) -> None:
        """A slowdown may take a while to show, so the outermost two that run are measured in full and briefly."""
        ends, full, short = list[Trial](), self._new_round(Purpose.TREND), dict[Trial, float]()
        while not (ends and all(map(self.runs, ends))):
            usable = [trial for trial in self.releases if trial in trials and self.log.is_usable(trial)]
            if len(usable) < 2:
                return
            ends = [usable[0], usable[-1]]
            self._measure(ends, Purpose.TREND, full)
        self._sampler.one_each(self.goal.metric, ends, Purpose.LOOK, Sides(*ends), short)
        if len(short) == 2:
            full_change, short_change = (values[ends[1]] - values[ends[0]] for values in (full, short))
            if set_alike_apart(full_change, short_change, self.goal.min_effect):
                self._sampler.quick_for = frozenset({Purpose.TREND})

    def _lay_bridges(self) -> None:
        for old, new in pairwise(self.running):
            bridge = replace(old, python=new.python, suffix=f" (Python {dotted(new.python)})")
            if old.python != new.python and bridge.target.wheel:
                self.bridges[old] = bridge
                self._sampler.prepare_all([bridge])

    def _collect_outputs(self) -> None:
        """A timed process keeps none."""
        running = list(filter(self.runs, self.line))
        if running:
            self._sampler.outputs.collect(self.goal.metric, *running)

    def _try_the_best(self) -> None:
        def passes(trial: Trial) -> int:
            return sum(trial in values for _, values in self._rounds)

        while (preferred := self.by_preference()) and passes(preferred[0]) < PASSES_OF_THE_BEST:
            self._round(preferred[:1], Purpose.TREND)

    def _settle(self) -> None:
        for _ in range(MORE_ROUNDS_FOR_A_BRIDGE):
            for pair in self.bridges.items():
                self._round(pair, Purpose.TREND)
        self._sampler.progress.outlook("Confirming the steps and the best release")
        preferred = self.by_preference()
        while (standings := self.standings(preferred)) and (wanted := standings.next_round()):
            self._round([self.line[at] for at in wanted.positions], wanted.purpose)
            preferred = [trial for trial in preferred if self.runs(trial) and not self.log.failures(trial)]

    def _round(self, trials: Sequence[Trial], purpose: Purpose) -> None:
        self._measure(trials, purpose, self._new_round(purpose))

    def _new_round(self, purpose: Purpose) -> dict[Trial, float]:
        self._rounds.append((purpose, {}))
        return self._rounds[-1][1]

    def _measure(self, trials: Sequence[Trial], purpose: Purpose, values: dict[Trial, float]) -> None:
        """One process each. Outputs are judged by those of the oldest release that runs, which may yet change."""
        while waiting := [trial for trial in trials if trial not in values and not self.log.is_untestable(trial)]:
            oldest = next(filter(self.log.is_usable, self.releases), waiting[0])
            self._sampler.one_each(self.goal.metric, waiting, purpose, Sides(oldest, oldest), values)

    def _show_outlook(self, rounds_left: float) -> None:
        count = len([trial for trial in self.line if not self.log.is_untestable(trial)])
        to_install = len([t for t in self.releases if not self.log.is_settled(t)])
        # Confirming a few steps takes about as long as one more round.
        seconds = (rounds_left + 1) * count * self._sampler.seconds_per_process()
        seconds += to_install * self._sampler.seconds_per_install()
        if self.running:
            span = f"{len(self.releases)} releases from {self.releases[0]} to {self.releases[-1]}"
            self._sampler.progress.outlook(f"Measuring {span}; about {rough_duration(seconds)}")
