"""Measures trials in interleaved blocks, one fresh process a sample, and hands each sample on."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from ort_bisect.candidates.installer import Installer
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.outputs import changed_outputs
from ort_bisect.measure.trial import Trial, TrialLog
from ort_bisect.progress import Notes, Progress
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Floats, Purpose
from ort_builds import machine_lock
from ort_builds.errors import Untestable
from ort_harness.errors import LibraryMissing, ProcessFailed, ProcessHung, WrongLibrary
from ort_harness.measure import Measurement, measure, missing_providers
from ort_harness.process import Limits
from ort_profiles.records import Sample, StageTimes

FIRST_TIMEOUT_SECONDS = 1800
SHORTEST_TIMEOUT_SECONDS = 60
TIMEOUT_IN_PROCESSES = 50
UNLOADED = "The command did not load the candidates' ONNX Runtime. Is it linked statically, or run elsewhere?"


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
        self.progress, self.notes = progress, notes
        self._on_sample, self._allow_fallback = on_sample, allow_fallback
        self._seconds: list[float] = []
        self._processes: Counter[Trial] = Counter()
        self._blocks = 0

    def prepare_any(self, trials: Sequence[Trial], expected_builds: int) -> list[Trial]:
        """Those that are now ready or known to be untestable. Empty if the budget allows no build."""
        obtained = self.installer.obtain([trial.target for trial in trials], expected_builds)
        settled = [trial for trial in trials if trial.target in obtained]
        for trial in (trial for trial in settled if trial not in self.log.untestable):
            try:
                self.installer.runtime(trial.target)
                self.log.ready.add(trial)
            except Untestable as error:
                self._give_up(trial, error)
        return settled

    def prepare_all(self, trials: Sequence[Trial], further_builds: int = 0) -> None:
        """As far as the budget allows."""
        while trials and (settled := self.prepare_any(trials, len(trials) + further_builds)):
            trials = [trial for trial in trials if trial not in settled]

    def block(self, metric: Metric, trials: Sequence[Trial], purpose: Purpose, reference: Trial) -> Floats | None:
        """Badness by round and trial. None if one of them proved untestable."""
        while True:
            try:
                return self._block(metric, trials, purpose, reference)
            except _KernelsMissed as missed:
                try:
                    self.installer.add_kernels(missed.trial.target, missed.kernels)
                except Untestable as error:
                    self._give_up(missed.trial, error)
                    return None

    def _block(self, metric: Metric, trials: Sequence[Trial], purpose: Purpose, reference: Trial) -> Floats | None:
        self._blocks += 1
        values = np.empty((ROUNDS_PER_BLOCK, len(trials)))
        order = [(row, column) for row in values for column in random.sample(range(len(trials)), len(trials))]
        with self.quiet_machine():
            if metric.is_about_outputs and reference not in self.log.first:
                self._sample(metric, reference, purpose, reference)
            for row, column in order:
                if reference not in self.log.untestable:
                    row[column] = self._sample(metric, trials[column], purpose, reference)
                if self.log.untestable.keys() & {reference, trials[column]}:
                    return None
        return values

    def quiet_machine(self) -> AbstractContextManager[None]:
        return machine_lock.timing(lambda: self.progress.say("Waiting for another search or build on this machine"))

    def seconds_per_process(self) -> float:
        return float(np.median(self._seconds)) if self._seconds else 1.0

    def limits(self, trial: Trial) -> Limits:
        """Once some trial has run, a hang need not be waited out for long."""
        usual = max(SHORTEST_TIMEOUT_SECONDS, TIMEOUT_IN_PROCESSES * max(self._seconds, default=math.inf))
        longest = max(FIRST_TIMEOUT_SECONDS, 3 * max(self._seconds, default=0))
        return Limits(trial.workload.plan.timeout or min(usual, longest), self.budget.deadline)

    def _sample(self, metric: Metric, trial: Trial, purpose: Purpose, reference: Trial, retries: int = 1) -> float:
        self.progress.doing(f"measuring {trial}, process {len(self.log.samples) + 1}")
        try:
            measurement = self._measure(metric, trial, purpose)
        except (Untestable, WrongLibrary) as error:
            return self._give_up(trial, Untestable(error))
        except ProcessFailed as failure:
            self.log.last_failure[trial] = str(failure)
            value = metric.value_of_failure(trial, self.log)
            self._record(trial, purpose, value, Measurement({}), str(failure))
            if value is not None:
                return metric.badness(value)
            if retries and not isinstance(failure, ProcessHung):
                return self._sample(metric, trial, purpose, reference, retries - 1)
            return self._give_up(trial, failure)
        value = metric.value(trial, measurement, reference, self.log)
        self._record(trial, purpose, value, measurement)
        return metric.badness(value)

    def _measure(self, metric: Metric, trial: Trial, purpose: Purpose) -> Measurement:
        effort = replace(metric.effort, alone=metric.effort.alone and purpose != Purpose.SEARCH)
        inspect = self._processes[trial] < 2 or metric.is_about_outputs
        runtime, started = self.installer.runtime(trial.target), time.monotonic()
        try:
            measurement = measure(trial.workload.plan, runtime, effort, self.limits(trial), inspect=inspect)
        except LibraryMissing:
            self.installer.add_library(trial.target)
            return self._measure(metric, trial, purpose)
        finally:
            if kernels := self.installer.kernels_missed():
                raise _KernelsMissed(trial, kernels)
        self._seconds.append(time.monotonic() - started)
        self._check_ran_as_asked(trial, measurement)
        first = self.log.first.setdefault(trial, measurement)
        self._processes[trial] += 1
        if inspect and not metric.yes_or_no:
            self.log.unstable_outputs |= {each.name for each in changed_outputs((trial, first), (trial, measurement))}
        return measurement

    def _check_ran_as_asked(self, trial: Trial, measurement: Measurement) -> None:
        complaint = measurement.complaint and f" ({measurement.complaint})"
        for stage, provider in missing_providers(trial.workload.plan, measurement.providers).items():
            problem = f"stage '{stage}' did not get {provider}{complaint}"
            if not self._allow_fallback:
                raise Untestable(problem)
            self.notes.add(f"On {trial}, {problem}.")
        for option in measurement.lacking:
            self.notes.add(f"{trial} lacks the option {option}, and ran without it.")
        if not measurement.loaded_ort:
            self.notes.add(UNLOADED)

    def _give_up(self, trial: Trial, error: Exception) -> float:
        self.log.untestable[trial] = error
        self.progress.say(f"Cannot test {trial}: {error}")
        return math.nan

    def _record(
        self, trial: Trial, purpose: Purpose, value: float | None, measurement: Measurement, error: str | None = None
    ) -> None:
        stages = {name: StageTimes(**times) for name, times in measurement.stages.items()}
        sample = Sample(trial.label, self._blocks, purpose, time.time(), value, error, measurement.figures, stages)
        self.log.samples.append(sample)
        self._on_sample(sample)
