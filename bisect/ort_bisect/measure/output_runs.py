"""Runs the processes that are there for their outputs. They are no samples."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial

from ort_bisect.candidates.installer import Installer
from ort_bisect.measure.differences import Process, changed_outputs
from ort_bisect.measure.launcher import Launch, Launcher
from ort_bisect.measure.log import LogWriter
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.patience import Patience
from ort_bisect.measure.rounding import is_in_doubt, measure_rounding
from ort_bisect.measure.steadiness import check_steadiness
from ort_bisect.measure.trial import Trial
from ort_bisect.progress import Notes, Progress
from ort_common.sentences import say
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import (
    OutOfTime,
    ProcessFailed,
)
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement


class OutputRuns:
    def __init__(
        self,
        installer: Installer,
        launcher: Launcher,
        log: LogWriter,
        patience: Patience,
        progress: Progress,
        notes: Notes,
        quiet_machine: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._installer, self._budget, self._launcher, self._log = installer, installer.budget, launcher, log
        self._patience, self._progress, self._notes, self._quiet_machine = patience, progress, notes, quiet_machine

    def of_plan(self, metric: Metric, trial: Trial, plan: Plan, effort: Effort = OUTPUTS_EFFORT) -> Measurement | None:
        """Runs a plan on the trial's candidate for its outputs. That is no sample. None if it does not run."""
        with suppress(ProcessFailed):
            return self._run(metric, trial, plan, effort)
        return None

    def _launch(self, metric: Metric, trial: Trial, plan: Plan, effort: Effort = OUTPUTS_EFFORT) -> Launch:
        return Launch(trial, plan, effort, self._patience.limits(trial, metric.least_patience), inspect=True)

    def _run(self, metric: Metric, trial: Trial, plan: Plan, effort: Effort) -> Measurement | None:
        try:
            with self._budget.interrupting():
                measurement = self._launcher.run(self._launch(metric, trial, plan, effort))
        except ProcessFailed:
            if not self._installer.kernels_missed():
                raise
            return None
        # Another graph may need kernels that a lean build left out.
        return None if self._installer.kernels_missed() else measurement

    def measure_rounding(self, metric: Metric, process: Process, plan: Plan | None = None) -> None:
        """Give `plan` if the process did not run its trial's own."""
        self._progress.doing(f"measuring how far rounding moves the outputs of {process.trial}")
        with self._budget.interrupting():
            measure_rounding(process, partial(self.of_plan, metric, process.trial), plan)

    def collect(self, metric: Metric, good: Trial, *others: Trial) -> None:
        """A timed process keeps no outputs, so each trial gets a process of its own for that.

        The first processes of `good` and of another both gain them, or neither does.
        """
        waiting = list(others)
        try:
            while waiting:
                # The first pair shows which inputs the rest will get.
                some = waiting[: self._launcher.most_at_once(waiting) if self._log.outputs(good) else 1]
                lacking = [each for each in (good, *some) if not self._log.first_process(each).has_outputs]
                launches = [self._launch(metric, each, each.workload.plan) for each in lacking]
                with self._quiet_machine(), self._budget.interrupting(), self._launcher.together(launches):
                    for bad in some:
                        first = [self._log.first_process(side) for side in (good, bad)]
                        if any(measurement.stages for _, measurement in first):
                            self._collect_pair(metric, *first)
                        waiting.remove(bad)
        except OutOfTime:
            for bad in waiting:
                self._log.add_no_time_for_outputs(bad)
            self._notes.add(say("The time ran out before the outputs were compared. Raise --max-time."))

    def _collect_pair(self, metric: Metric, *first: Process) -> None:
        def with_new_outputs(process: Process) -> Process:
            self._progress.doing(f"collecting the outputs of {process.trial}")
            seen = self._own_outputs(metric, process.trial)
            # What a timed program prints is mostly its timings.
            outputs = {name: output for name, output in ((seen and seen.outputs) or {}).items() if not output.lines}
            return Process(
                process.trial, replace(process.measurement, outputs=outputs, calls=seen.calls if seen else None)
            )

        before, after = (each if each.has_outputs else with_new_outputs(each) for each in first)
        if not (before.has_outputs and after.has_outputs):
            return
        self.settle_doubts(metric, before, after)
        # Only a difference is checked for stability.
        repeats = [with_new_outputs(before), with_new_outputs(after)] if changed_outputs(before, after) else []
        self._log.set_first(before)
        self._log.set_first(after)
        for repeat in repeats:
            self._log.add_repeat(repeat)

    def _own_outputs(self, metric: Metric, trial: Trial) -> Measurement | None:
        """A process of the trial's own workload, which gets a second try as a sample does."""
        if self._log.why_no_outputs(trial):
            return None
        for _ in range(2):
            try:
                return self._run(metric, trial, trial.workload.plan, OUTPUTS_EFFORT)
            except ProcessFailed as failure:
                self._log.add_failure(trial, failure)
        self._log.add_no_outputs(trial)
        return None

    def settle_doubts(self, metric: Metric, one: Process, other: Process) -> None:
        """Runs the further processes that tell whether a difference between the two counts."""
        if is_in_doubt(one, other):
            self.measure_rounding(metric, one)
        check_steadiness(one, other, lambda trial: self.of_plan(metric, trial, trial.workload.plan))
