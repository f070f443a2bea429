"""Measures trials in interleaved blocks, one fresh process a sample, and hands each sample on."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np

from ort_bisect.candidates.installer import Installer
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.other_work import OtherWork
from ort_bisect.measure.outputs import Side, changed_outputs
from ort_bisect.measure.patience import Patience
from ort_bisect.measure.rounding import is_in_doubt, measure_rounding
from ort_bisect.measure.trial import Sides, Trial, TrialLog
from ort_bisect.progress import Notes, Progress
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Floats, Purpose
from ort_builds.cache import machine_lock
from ort_builds.errors import Untestable
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import LibraryMissing, OutOfTime, ProcessFailed, ProcessHung, WrongLibrary
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement, measure
from ort_profiles.records import Sample, StageTimes

PROCESSES_FOR_THE_WHY = 10
FAITHFUL_GLIMPSE = (-0.15, 0.25)
"""How far a short process may be from a full one, in logarithms. Noise makes it slower."""
WITHOUT_STAGES_ALONE = (Purpose.SEARCH, Purpose.GLIMPSE, Purpose.REMEDY, Purpose.TREND)


class _TooEarlyToTell(Exception):
    """A process was silent before any other had shown how long that may last."""


class _KernelsMissed(Exception):
    def __init__(self, trial: Trial, kernels: set[str]) -> None:
        self.trial, self.kernels = trial, kernels


class Sampler:
    def __init__(
        self,
        installer: Installer,
        named: Sequence[Trial],
        on_sample: Callable[[Sample], None],
        progress: Progress,
        notes: Notes,
        *,
        allow_fallback: bool = False,
    ) -> None:
        """With `allow_fallback`, a trial that does not get its provider is measured all the same."""
        self.installer, self.budget, self.log = installer, installer.budget, TrialLog(named)
        self.progress, self.notes, self.patience = progress, notes, Patience(self.budget, progress)
        self.repeating: dict[Trial, bool] = {}
        """Where outputs are the metric: whether every process has given the same, bit for bit."""
        self._on_sample, self._allow_fallback = on_sample, allow_fallback
        self._seconds: list[float] = []
        self._processes: Counter[Trial] = Counter()
        self._checked: set[Trial] = set()
        self._repaired: set[Trial] = set()
        self._blocks, self._installing = 0, 0.0
        self._are_glimpses_short: bool | None = None
        self._other_work, self._has_the_machine = OtherWork(progress), False

    def prepare_any(self, trials: Sequence[Trial], expected_builds: int) -> list[Trial]:
        """Those that are now ready or known to be untestable. Empty if the budget allows no build."""
        obtained = self.installer.obtain([trial.target for trial in trials], expected_builds)
        settled = [trial for trial in trials if trial.target in obtained]
        self._install([t for t in settled if t not in self.log.untestable and t not in self.log.ready])
        return settled

    def _install(self, trials: Sequence[Trial]) -> None:
        """Several wait for the machine once."""
        must_wait = len({trial.target for trial in trials}) > 1 and not self._has_the_machine
        with self.installer.waiting_for(machine_lock.building) if must_wait else nullcontext():
            started = time.monotonic()
            self.installer.install_together([trial.target for trial in trials])
            for trial in trials:
                try:
                    self.installer.runtime(trial.target)
                    self.log.ready.add(trial)
                except Untestable as error:
                    self._give_up(trial, error)
            self._installing += time.monotonic() - started

    def prepare_all(self, trials: Sequence[Trial], further_builds: int = 0) -> None:
        """As far as the budget allows."""
        while trials and (settled := self.prepare_any(trials, len(trials) + further_builds)):
            trials = [trial for trial in trials if trial not in settled]

    def block(
        self,
        metric: Metric,
        trials: Sequence[Trial],
        purpose: Purpose,
        well: Trial,
        ill: Trial | None = None,
        *,
        rounds: int = ROUNDS_PER_BLOCK,
    ) -> Floats | None:
        """Badness by round and trial. None if one of them proved untestable. `ill` is by default the last."""
        while True:
            try:
                return self._block(metric, trials, purpose, Sides(well, ill or trials[-1]), rounds)
            except _KernelsMissed as missed:
                try:
                    self.installer.add_kernels(missed.trial.target, missed.kernels)
                except Untestable as error:
                    self._give_up(missed.trial, error)
                    return None

    def _block(
        self, metric: Metric, trials: Sequence[Trial], purpose: Purpose, sides: Sides, rounds: int
    ) -> Floats | None:
        self._blocks += 1
        values = np.empty((rounds, len(trials)))
        turns = [(trials[at], row, at) for row in values for at in random.sample(range(len(trials)), len(trials))]
        with self.quiet_machine(), self._other_work.watching():
            if purpose == Purpose.GLIMPSE and self._are_glimpses_short is None:
                self._try_a_short_glimpse(metric)
            for trial in (trial for trial in trials if trial not in self._checked):
                if purpose in (Purpose.CONFIRM, Purpose.COMPARE) or metric.is_about_outputs:
                    self._was_damaged(trial)
            # Outputs are judged by those of both sides, so each first has a process that is no sample.
            unseen = [side for side in dict.fromkeys(sides) if metric.is_about_outputs and side not in self.log.first]
            turns[:0] = [(side, np.empty(1), -1) for side in unseen]
            while turns and not self.log.untestable.keys() & {*trials, *unseen}:
                trial, row, at = turns[0]
                try:
                    row[at] = self._sample(metric, trial, purpose, sides if at >= 0 else None)
                    del turns[0]
                except _TooEarlyToTell:
                    turns.sort(key=lambda turn: (turn[2] >= 0, turn[0] == trial))
        return None if self.log.untestable.keys() & {*trials, *unseen} else values

    def _try_a_short_glimpse(self, metric: Metric) -> None:
        """Some slowdowns take time to show, so a short process must first see the slowest trial as full ones did."""
        fastest: dict[str, float] = {}
        for sample in (sample for sample in self.log.samples if sample.value is not None):
            badness = metric.badness(metric.total(sample.figures))
            fastest[sample.candidate] = min(badness, fastest.get(sample.candidate, math.inf))
        known = [trial for trial in self.log.first if trial.label in fastest and trial not in self.log.untestable]
        self._are_glimpses_short = True
        if known and metric.glimpse_effort and not known[0].workload.plan.command:
            slowest = max(known, key=lambda trial: fastest[trial.label])
            error = self._sample(metric, slowest, Purpose.GLIMPSE, Sides(slowest, slowest)) - fastest[slowest.label]
            self._are_glimpses_short = FAITHFUL_GLIMPSE[0] < error < FAITHFUL_GLIMPSE[1]
            self._blocks += 1

    @contextmanager
    def quiet_machine(self) -> Iterator[None]:
        """Blocks may be taken inside it, and nothing may be installed."""
        with nullcontext() if self._has_the_machine else self.installer.waiting_for(machine_lock.timing):
            had_it, self._has_the_machine = self._has_the_machine, True
            try:
                yield
            finally:
                self._has_the_machine = had_it

    def experiment(self, metric: Metric, trial: Trial, plan: Plan, outputs: Effort | None = None) -> Measurement | None:
        """One process with an altered plan, which is no sample. None if it does not run.

        It has the metric's effort, or else one that collects `outputs`.
        """
        runtime, limits = self.installer.runtime(trial.target), self.patience.limits(trial, metric.least_patience)
        try:
            measurement = measure(plan, runtime, outputs or metric.effort, limits, inspect=bool(outputs))
        except ProcessFailed:
            measurement = None
        # Another graph may need kernels that a lean build left out.
        return None if self.installer.kernels_missed() else measurement

    def measure_rounding(self, metric: Metric, side: Side) -> None:
        self.progress.doing(f"measuring how far rounding moves the outputs of {side[0]}")
        measure_rounding(side, lambda plan: self.experiment(metric, side[0], plan, OUTPUTS_EFFORT))

    def first_figures(self) -> dict[str, float]:
        return next((sample.figures for sample in self.log.samples if sample.figures), {})

    def seconds_per_process(self) -> float:
        """Of those that were no glimpses. A guess until one has been measured."""
        return float(np.mean(self._seconds)) if self._seconds else 1.0

    def seconds_per_install(self) -> float:
        return self._installing / max(1, len(self.log.ready))

    def _sample(self, metric: Metric, trial: Trial, purpose: Purpose, sides: Sides | None, retries: int = 1) -> float:
        self.progress.doing(f"measuring {trial}, process {len(self.log.samples) + 1}")
        try:
            measurement = self._measure(metric, trial, purpose)
        except (Untestable, WrongLibrary) as error:
            if self._was_damaged(trial):
                return self._sample(metric, trial, purpose, sides, retries)
            return self._give_up(trial, Untestable(error), purpose)
        except ProcessFailed as failure:
            if isinstance(failure, ProcessHung) and not self.patience.is_hung(trial):
                raise _TooEarlyToTell from None
            if not any(map(failure.is_like, self.log.failures[trial])) and self._was_damaged(trial):
                return self._sample(metric, trial, purpose, sides, retries)
            self.log.failures[trial].append(failure)
            value = metric.value_of_failure(trial, self.log)
            self._record(trial, purpose, value, Measurement({}), str(failure))
            if value is not None:
                return metric.badness(value)
            if retries and purpose != Purpose.REMEDY and not isinstance(failure, ProcessHung):
                return self._sample(metric, trial, purpose, sides, retries - 1)
            return self._give_up(trial, failure, purpose)
        if not sides:
            return math.nan
        value = metric.value(trial, measurement, sides, self.log)
        self._record(trial, purpose, value, measurement)
        return metric.badness(value)

    def _was_damaged(self, trial: Trial) -> bool:
        """Checks its files before it is blamed, and repairs them. That is done once, in case it damages them itself."""
        self._checked.add(trial)
        if trial in self._repaired or not self.installer.repair(trial.target):
            return False
        self._repaired.add(trial)
        self.progress.say(f"The cached files of {trial} were damaged, and have been made again.")
        return True

    def _measure(self, metric: Metric, trial: Trial, purpose: Purpose) -> Measurement:
        is_glimpse = purpose == Purpose.GLIMPSE and not metric.yes_or_no
        effort = (is_glimpse and self._are_glimpses_short and metric.glimpse_effort) or metric.effort
        effort = replace(effort, alone=effort.alone and purpose not in WITHOUT_STAGES_ALONE)
        inspections = 1 if purpose == Purpose.REMEDY else 2
        inspect = not is_glimpse and (self._processes[trial] < inspections or metric.is_about_outputs)
        runtime, started = self.installer.runtime(trial.target), time.monotonic()
        try:
            limits = self.patience.limits(trial, metric.least_patience)
            measurement = measure(trial.workload.plan, runtime, effort, limits, inspect=inspect)
        except LibraryMissing:
            self.installer.add_library(trial.target)
            return self._measure(metric, trial, purpose)
        except OutOfTime:
            if self.patience.silent:
                self.notes.add(f"{self.patience.silent} when the time ran out. If that is a hang, set --timeout.")
            raise
        finally:
            if kernels := self.installer.kernels_missed():
                raise _KernelsMissed(trial, kernels)
        if not is_glimpse:
            self._seconds.append(time.monotonic() - started)
        self.patience.ended(measurement.longest_silence)
        if metric.is_profiled:
            self.budget.reserve(PROCESSES_FOR_THE_WHY * self.seconds_per_process())
        self._check_ran_as_asked(trial, measurement)
        if is_glimpse:
            return measurement
        earlier = [trial] if trial in self.log.first else list(self.log.first)
        for other in dict.fromkeys(earlier[:1] + earlier[-1:]):
            if is_in_doubt(side := (other, self.log.first[other]), (trial, measurement)):
                self.measure_rounding(metric, side)
        first = self.log.first.setdefault(trial, measurement)
        if metric.is_about_outputs:
            self.repeating[trial] = self.repeating.get(trial, True) and _same_bits(first, measurement)
        self._processes[trial] += 1
        if inspect and (metric.is_about_outputs or not metric.yes_or_no or purpose == Purpose.TREND):
            self.log.unstable_outputs[trial] |= changed_outputs((trial, first), (trial, measurement))
        return measurement

    def _check_ran_as_asked(self, trial: Trial, measurement: Measurement) -> None:
        complaint = measurement.complaint and f" ({measurement.complaint})"
        for stage, provider, is_essential in trial.workload.lost_providers(measurement):
            problem = f"stage '{stage}' did not get {provider}{complaint}"
            if is_essential and not self._allow_fallback:
                raise Untestable(problem)
            self.notes.add(f"On {trial}, {problem}.")
        for option in measurement.lacking:
            self.notes.add(f"{trial} lacks the option {option}, and ran without it.")

    def _give_up(self, trial: Trial, error: Exception, purpose: Purpose | None = None) -> float:
        self.log.untestable[trial] = error
        # An experiment is expected to fail now and then, and a trend lists its failures itself.
        if purpose not in (Purpose.REMEDY, Purpose.TREND):
            self.progress.say(f"Cannot test {trial}: {error}")
        return math.nan

    def _record(
        self, trial: Trial, purpose: Purpose, value: float | None, measurement: Measurement, error: str | None = None
    ) -> None:
        stages = {name: StageTimes(**times) for name, times in measurement.stages.items()}
        sample = Sample(trial.label, self._blocks, purpose, time.time(), value, error, measurement.figures, stages)
        self.log.samples.append(sample)
        self._on_sample(sample)


def _same_bits(one: Measurement, other: Measurement) -> bool:
    """A slow process checks fewer items."""
    first, second = one.outputs or {}, other.outputs or {}
    pairs = (pair for name in first for pair in zip(first[name].items, second[name].items, strict=False))
    return first.keys() == second.keys() and all(
        a is b or (a is not None and b is not None and a.shape == b.shape and a.tobytes() == b.tobytes())
        for a, b in pairs
    )
