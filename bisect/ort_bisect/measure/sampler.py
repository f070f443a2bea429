"""Measures trials in interleaved blocks, one fresh process a sample, and hands each sample on."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ort_bisect.candidates.installer import Installer
from ort_bisect.errors import BadRequest
from ort_bisect.measure.bounds import LEAST_RATIO, Bound, TooSlow
from ort_bisect.measure.differences import Process
from ort_bisect.measure.launcher import Launch, Launcher
from ort_bisect.measure.log import LogWriter, TrialLog
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.metrics.crash import Crash
from ort_bisect.measure.output_runs import OutputRuns
from ort_bisect.measure.patience import Patience
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.progress import Notes, Progress
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Floats, Purpose
from ort_builds.cache import machine_lock
from ort_builds.errors import Untestable
from ort_common.sentences import listed, named, private, reason, say
from ort_harness.effort import Effort
from ort_harness.errors import (
    EnvironmentChanged,
    LibraryMissing,
    OutOfTime,
    ProcessFailed,
    ProcessHung,
    StillComputing,
    WrongLibrary,
)
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement
from ort_profiles.records import Sample, StageTimes

PROCESSES_FOR_THE_WHY = 10
NAMED_TRIALS = 3
LOOKING_FOR_A_LEAK = (2, 3)
"""Of a timed trial's processes. The first two may show a change, which makes a leak beside the point."""


class _TooEarlyToTell(Exception):
    """A process was silent before any other had shown how long that may last."""


class _KernelsMissed(Exception):
    def __init__(self, trial: Trial, kernels: set[str]) -> None:
        self.trial, self.kernels = trial, kernels


class _Slot(NamedTuple):
    trial: Trial
    cell: tuple[int, int] | None
    """Its round and column in the block. None for a reference process, which is no sample."""


def _postponed(trial: Trial, slots: Sequence[_Slot]) -> list[_Slot]:
    """The other trials go first. References stay ahead of samples."""
    return sorted(slots, key=lambda slot: (slot.cell is not None, slot.trial == trial))


class Sampler:
    def __init__(
        self,
        installer: Installer,
        named: Sequence[Trial],
        on_samples: Callable[[Sequence[Sample]], None],
        progress: Progress,
        notes: Notes,
        *,
        allow_fallback: bool = False,
        patience: Patience | None = None,
    ) -> None:
        """With `allow_fallback`, a trial that does not get its provider is measured all the same."""
        self.installer, self.budget = installer, installer.budget
        self.progress, self.notes, self.patience = progress, notes, patience or Patience(self.budget, progress)
        self._log = LogWriter(named)
        self.log: TrialLog = self._log
        self.bounds: dict[Trial, Bound] = {}
        """For the trials whose every process was still computing when it was stopped."""
        self.warnings: dict[Trial, dict[str, None]] = {}
        """What ONNX Runtime printed, in order, for each trial that has ended a process."""
        self.quick_for: frozenset[Purpose] = frozenset()
        """Where short processes will do. Whoever sets it sees to it that they show what full ones do."""
        self._beyond_all: dict[str, float] = {}
        self._postponed: set[Trial] = set()
        self._on_samples, self._allow_fallback = on_samples, allow_fallback
        self._processes: Counter[Trial] = Counter()
        self._checked: set[Trial] = set()
        self._repaired: set[Trial] = set()
        self._blocks, self._handed_on, self._installing = 0, 0, 0.0
        self._launcher, self._has_the_machine = Launcher(installer, progress, notes), False
        self.outputs = OutputRuns(
            installer, self._launcher, self._log, self.patience, progress, notes, self.quiet_machine
        )

    def lay_out(self, trials: Sequence[Trial], before: Trial) -> None:
        """Gives new trials their place in the order of the verdict's candidates."""
        self._log.lay_out(trials, before)

    def rule_out(self, trial: Trial, error: Exception) -> None:
        """Makes it untestable, unless it is already."""
        if not self._log.is_untestable(trial):
            self._log.add_untestable(trial, error)

    def prepare_any(self, trials: Sequence[Trial], expected_builds: int) -> list[Trial]:
        """Those that are now ready or known to be untestable. Empty if the budget allows no build."""
        obtained = self.installer.obtain([trial.target for trial in trials], expected_builds)
        settled = [trial for trial in trials if trial.target in obtained]
        self._install([trial for trial in settled if not self._log.is_settled(trial)])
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
                    self._log.add_ready(trial)
                except Untestable as error:
                    self._give_up(trial, error)
            self._installing += time.monotonic() - started

    def prepare_all(self, trials: Sequence[Trial], further_builds: int = 0) -> None:
        """Installs or builds them, as far as the budget allows."""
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
                if purpose == Purpose.LOOK:
                    self._give_up(missed.trial, Untestable("its lean build lacks a kernel"), purpose)
                    return None
                try:
                    self.installer.add_kernels(missed.trial.target, missed.kernels)
                except Untestable as error:
                    self._give_up(missed.trial, error)
                    return None
            finally:
                self._hand_on_samples()

    def one_each(
        self, metric: Metric, trials: Sequence[Trial], purpose: Purpose, sides: Sides, badness: dict[Trial, float]
    ) -> None:
        """One round that goes on without the trials that prove untestable.

        It fills `badness` as it goes, so that what was measured is kept when the time runs out.
        """
        while waiting := [trial for trial in trials if trial not in badness and not self._log.is_untestable(trial)]:
            taken, by_label = len(self._log.samples()), {trial.label: trial for trial in waiting}
            try:
                self.block(metric, waiting, purpose, *sides, rounds=1)
            finally:
                for sample in self._log.samples()[taken:]:
                    if sample.value is not None and sample.candidate in by_label:
                        badness[by_label[sample.candidate]] = metric.badness(sample.value)
            if not any(map(self._log.is_untestable, waiting)):
                return

    def _block(
        self, metric: Metric, trials: Sequence[Trial], purpose: Purpose, sides: Sides, rounds: int
    ) -> Floats | None:
        self._blocks += 1
        values, columns = np.empty((rounds, len(trials))), range(len(trials))
        slots = [_Slot(trials[at], (row, at)) for row in range(rounds) for at in random.sample(columns, len(trials))]
        with self.quiet_machine():
            references = metric.references(sides)
            if purpose.gives_a_verdict or references:
                for trial in (trial for trial in trials if trial not in self._checked):
                    self._was_damaged(trial, with_layers=False)
            slots = [*(_Slot(side, None) for side in references if not self._log.have_run(side)), *slots]
            needed = {slot.trial for slot in slots}
            while slots and not any(map(self._log.is_untestable, needed)):
                group = self._next_group(metric, slots, len(trials))
                names = listed(dict.fromkeys(named(slot.trial) for slot in group), NAMED_TRIALS)
                self.progress.doing(f"measuring {names}, process {len(self._log.samples()) + 1}")
                launches = self._launches(metric, [slot.trial for slot in group], purpose)
                with self._launcher.together(launches):
                    for trial, cell in group:
                        if self._is_moot(trial, needed):
                            continue
                        try:
                            badness = self._sample(metric, trial, purpose, sides if cell else None)
                        except _TooEarlyToTell:
                            slots = _postponed(trial, slots)
                            break
                        if cell:
                            values[cell] = badness
                        slots.remove(_Slot(trial, cell))
        return None if any(map(self._log.is_untestable, needed)) else values

    def _hand_on_samples(self) -> None:
        samples = self._log.samples()
        new, self._handed_on = samples[self._handed_on :], len(samples)
        if new:
            self._on_samples(new)

    def _is_moot(self, trial: Trial, needed: set[Trial]) -> bool:
        """Once a block has lost a trial, only the processes that have already run are worth a sample."""
        if not any(map(self._log.is_untestable, needed)):
            return False
        return self._log.is_untestable(trial) or trial not in self._launcher.run_ahead

    def _next_group(self, metric: Metric, slots: Sequence[_Slot], round_size: int) -> list[_Slot]:
        """Whole rounds where they fit, or else even parts of one."""
        trials = list(dict.fromkeys(slot.trial for slot in slots))
        most = self._launcher.most_at_once(trials) if metric.effort.in_turns else 1
        left_of_round = len(slots) % round_size or round_size
        if most == 1 and round_size <= 2:
            return list(slots[:left_of_round])
        if most < left_of_round:
            return list(slots[: math.ceil(left_of_round / math.ceil(left_of_round / most))])
        # A trial that has never run may hang, and each of its processes would be waited for.
        further_rounds = (most - left_of_round) // round_size if self._log.have_run(*trials) else 0
        return list(slots[: left_of_round + further_rounds * round_size])

    def _launches(self, metric: Metric, trials: Sequence[Trial], purpose: Purpose) -> list[Launch]:
        # An experiment is held to the outputs that are stable on the good side, so its own stability goes unchecked.
        inspected = metric.inspected_processes - (1 if purpose == Purpose.REMEDY else 0)
        launches = []
        for at, trial in enumerate(trials):
            earlier = self._processes[trial] + trials[:at].count(trial)
            limits = self.patience.limits(trial, metric.least_patience, seeks_failures=isinstance(metric, Crash))
            effort = self._effort(metric, trial.workload.plan, purpose, earlier)
            launches.append(
                Launch(trial, trial.workload.plan, effort, limits, purpose != Purpose.LOOK and earlier < inspected)
            )
        return launches

    def _effort(self, metric: Metric, plan: Plan, purpose: Purpose, earlier_processes: int) -> Effort:
        is_the_yardstick = purpose.may_find_no_change and not earlier_processes
        is_quick = purpose in {*self.quick_for, Purpose.LOOK} and not is_the_yardstick
        effort = metric.quick_effort if metric.quick_effort and is_quick else metric.effort
        effort = replace(effort, alone=effort.alone and purpose.fills_a_table)
        if not effort.in_turns or plan.command:
            return effort
        if purpose.may_find_no_change and earlier_processes in LOOKING_FOR_A_LEAK and purpose not in self.quick_for:
            return replace(effort, leak_always=True)
        # A verdict of no change says how long loading took. A GPU's kernels are chosen by timing them while it lasts.
        loads_alone = purpose.may_find_no_change or metric.times_loading or plan.runs_user_code or plan.uses_gpu
        return replace(effort, leak_seconds=0, times_loading=loads_alone)

    @contextmanager
    def quiet_machine(self) -> Iterator[None]:
        """Keeps builds and other commands waiting. Blocks may be taken inside it, and nothing may be installed."""
        with nullcontext() if self._has_the_machine else self.installer.waiting_for(machine_lock.timing):
            had_it, self._has_the_machine = self._has_the_machine, True
            try:
                yield
            finally:
                self._has_the_machine = had_it

    def first_figures(self) -> dict[str, float]:
        return next((sample.figures for sample in self._log.samples() if sample.figures), {})

    def seconds_per_process(self) -> float:
        return self._launcher.seconds_per_process()

    def seconds_per_install(self) -> float:
        return self._installing / max(1, len(self._log.ready()))

    def _sample(self, metric: Metric, trial: Trial, purpose: Purpose, sides: Sides | None, retries: int = 1) -> float:
        try:
            measurement = self._measure(metric, trial, purpose)
        except (Untestable, WrongLibrary) as error:
            if self._was_damaged(trial):
                return self._sample(metric, trial, purpose, sides, retries)
            if isinstance(error, EnvironmentChanged):
                self.installer.repair(trial.target)
                raise BadRequest(f"on {trial}, {error}.") from None
            return self._give_up(trial, Untestable(reason(error)), purpose)
        except ProcessFailed as failure:
            if isinstance(failure, ProcessHung) and not self.patience.is_hung(trial, failure):
                raise _TooEarlyToTell from None
            if isinstance(failure, StillComputing) and (bound := self._bound(metric, trial, purpose, failure)):
                return self._sample_by_bound(trial, purpose, bound)
            if not any(map(failure.is_like, self._log.failures(trial))) and self._was_damaged(trial):
                return self._sample(metric, trial, purpose, sides, retries)
            self._log.add_failure(trial, failure)
            value = metric.value_of_failure(trial, self._log)
            self._record(trial, purpose, value, Measurement({}), str(failure))
            if value is not None:
                return metric.badness(value)
            if retries and purpose != Purpose.REMEDY and not isinstance(failure, ProcessHung):
                return self._sample(metric, trial, purpose, sides, retries - 1)
            return self._give_up(trial, failure, purpose)
        if bound := self.bounds.pop(trial, None):
            # It ends at times, so its processes that did not were stuck.
            self._log.add_failure(trial, bound.stopped)
            return self._give_up(trial, bound.stopped, purpose)
        if not sides:
            return math.nan
        try:
            value = metric.value(Process(trial, measurement), sides, self._log)
        except BadRequest as error:
            if not purpose.is_an_experiment:
                raise
            return self._give_up(trial, error, purpose)
        self._record(trial, purpose, value, measurement)
        return metric.badness(value)

    def _bound(self, metric: Metric, trial: Trial, purpose: Purpose, stopped: StillComputing) -> Bound | None:
        """The highest that is known for the trial. None if the stop is a failure like any other."""
        bound = Bound.of(metric, stopped)
        if not bound or any(each.figures for each in self._log.samples_of(trial)):
            return None
        if known := self.bounds.get(trial):
            return max(known, bound, key=lambda each: each.value) if known.metric.key == bound.metric.key else bound
        if purpose.is_an_experiment:
            return None
        closest = bound.closest(self._log)
        if not closest and trial not in self._postponed:
            self._postponed.add(trial)
            raise _TooEarlyToTell
        return bound if closest and closest[1] >= LEAST_RATIO else None

    def _sample_by_bound(self, trial: Trial, purpose: Purpose, bound: Bound) -> float:
        """The store gets no figure. The search gets the same for all such trials, since it cannot tell them apart."""
        self.bounds[trial] = bound
        self._record(trial, purpose, None, Measurement({}), str(bound.stopped))
        if purpose == Purpose.TREND and (closest := bound.closest(self._log)):
            return self._give_up(trial, TooSlow(bound, *closest), purpose)
        return bound.metric.badness(self._beyond_all.setdefault(bound.metric.key, bound.value))

    def _was_damaged(self, trial: Trial, *, with_layers: bool = True) -> bool:
        """Checks its files before it is blamed, and repairs them. That is done once, in case it damages them itself."""
        self._checked.add(trial)
        if trial in self._repaired or not self.installer.repair(trial.target, with_layers=with_layers):
            return False
        self._repaired.add(trial)
        self.progress.say(f"The cached files of {trial} were damaged, and have been made again.")
        return True

    def _measure(self, metric: Metric, trial: Trial, purpose: Purpose) -> Measurement:
        (launch,) = self._launches(metric, [trial], purpose)
        try:
            measurement = self._launcher.run(launch)
            if measurement.may_have_waited:
                measurement = self._launcher.run(launch)
        except LibraryMissing:
            self.installer.add_library(trial.target)
            return self._measure(metric, trial, purpose)
        except OutOfTime:
            if self.patience.silent:
                self.notes.add(
                    say(
                        "{silence} when the time ran out. If that is a hang, set --timeout.",
                        silence=self.patience.silent,
                    )
                )
            raise
        finally:
            if kernels := self.installer.kernels_missed():
                raise _KernelsMissed(trial, kernels)
        self.patience.ended(measurement.longest_silence)
        self.warnings.setdefault(trial, {}).update(dict.fromkeys(measurement.warnings))
        if metric.is_profiled and purpose != Purpose.LOOK:
            self.budget.reserve(PROCESSES_FOR_THE_WHY * self.seconds_per_process())
        self._check_ran_as_asked(trial, measurement, purpose)
        if purpose != Purpose.LOOK:
            self._keep(
                metric,
                Process(trial, measurement),
                checks_stability=launch.inspect and (metric.checks_stability or purpose == Purpose.TREND),
            )
        return measurement

    def _keep(self, metric: Metric, process: Process, *, checks_stability: bool) -> None:
        """Keeps a trial's first process, and compares later ones with it."""
        trial, known = process.trial, self._log.first_processes()
        is_first = not self._log.have_run(trial)
        neighbours = known[:1] + known[1:][-1:] if is_first else [self._log.first_process(trial)]
        for other in neighbours:
            self.outputs.settle_doubts(metric, other, process)
        self._processes[trial] += 1
        if is_first:
            self._log.set_first(process)
        elif checks_stability:
            self._log.add_repeat(process)

    def _check_ran_as_asked(self, trial: Trial, measurement: Measurement, purpose: Purpose) -> None:
        for stage, provider, is_essential in trial.workload.lost_providers(measurement):
            problem = say("stage '{stage}' did not get {provider}", stage=named(stage), provider=named(provider))
            if measurement.complaint:
                problem = say("{problem} ({complaint})", problem=problem, complaint=private(measurement.complaint))
            if is_essential and not self._allow_fallback:
                raise Untestable(problem)
            self.notes.add(say("On {trial}, {problem}.", trial=named(trial), problem=problem))
        # An experiment lacks what its side lacks, which has been said.
        for option in () if purpose.is_an_experiment else measurement.lacking:
            self.notes.add(
                say("{trial} lacks the option {option}, and ran without it.", trial=named(trial), option=named(option))
            )

    def _give_up(self, trial: Trial, error: Exception, purpose: Purpose | None = None) -> float:
        self._log.add_untestable(trial, error)
        # An experiment is expected to fail now and then, and a trend lists its failures itself.
        if not (purpose and purpose.is_an_experiment) and purpose != Purpose.TREND:
            self.progress.say(f"Cannot test {trial}: {error}")
        return math.nan

    def _record(
        self, trial: Trial, purpose: Purpose, value: float | None, measurement: Measurement, error: str | None = None
    ) -> None:
        stages = {name: StageTimes(**times) for name, times in measurement.stages.items()}
        figures, calls = measurement.figures, measurement.timed_calls
        sample = Sample(trial.label, self._blocks, purpose, time.time(), value, error, figures, stages, calls)
        self._log.add_sample(sample)
        # Writing a group's samples to disk takes no longer than writing one.
        if not self._launcher.run_ahead:
            self._hand_on_samples()
