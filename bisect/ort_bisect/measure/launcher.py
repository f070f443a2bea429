"""Starts the sampler's processes: alone, or ahead of time in a group that takes turns."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ort_bisect.candidates.installer import Installer
from ort_bisect.measure.groups import Groups
from ort_bisect.measure.other_work import OtherWork
from ort_bisect.measure.trial import Trial
from ort_bisect.progress import Notes, Progress
from ort_common.sentences import Template, named, reason
from ort_harness.effort import Effort
from ort_harness.errors import OutOfTime, ProcessFailed, ProcessHung
from ort_harness.inputs.variants import without_variants
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement, Runtime, measure
from ort_harness.process.turns import Seat, in_turns
from ort_harness.process.watching import Limits

NO_VARIANTS = Template(
    "Outputs are not checked on padded, batched or cached inputs, since {trial} does not survive those: {failure}."
)
FAILED_IN_A_GROUP = Template(
    "A process of {trial} failed while another ran beside it, and not alone, so the rest ran one at a time: {failure}."
)

LaunchKey = tuple[Trial, int, Effort]


class Launch(NamedTuple):
    """One process."""

    trial: Trial
    plan: Plan
    effort: Effort
    limits: Limits
    inspect: bool

    @property
    def keeps_outputs(self) -> bool:
        return self.inspect and self.effort.checked_items > 1

    @property
    def key(self) -> LaunchKey:
        return self.trial, id(self.plan), self.effort


class Launcher:
    def __init__(self, installer: Installer, progress: Progress, notes: Notes) -> None:
        self._installer, self._notes = installer, notes
        self._groups = Groups(installer.budget, is_allowed=not installer.one_at_a_time)
        self._other_work, self._without_waits = OtherWork(progress), False
        self._ahead: defaultdict[LaunchKey, deque[Future[Measurement]]] = defaultdict(deque)
        self._failed_in_a_group: dict[Trial, BaseException] = {}
        self._has_seen_sleep = False
        self._feeds_variants: bool | None = None
        self._seconds, self._processes = 0.0, 0

    def seconds_per_process(self) -> float:
        """The mean wait for a sample. A guess until one has been measured."""
        return self._seconds / self._processes if self._processes else 1.0

    def most_at_once(self, trials: Sequence[Trial]) -> int:
        return self._groups.most_processes(trials, self.seconds_per_process())

    @contextmanager
    def together(self, launches: Sequence[Launch]) -> Iterator[None]:
        """Runs them as a group, if that can be done. In the block, `run` hands out what each gave.

        One that the block starts itself still treats the wait for a core as the others do.
        """
        is_timed = all(launch.effort.in_turns for launch in launches)
        self._without_waits = is_timed and self._other_work.is_busy()
        try:
            if 1 < len(launches) <= self.most_at_once([launch.trial for launch in launches]):
                if is_timed:
                    self._run_in_turns(launches)
                elif all(map(self._can_run_beside_others, launches)):
                    self._keep(launches, self._in_seats(launches))
            yield
        finally:
            self._ahead.clear()

    @property
    def run_ahead(self) -> set[Trial]:
        """The trials of the processes that have ended, and have yet to be handed out."""
        return {trial for (trial, _, _), futures in self._ahead.items() if futures}

    def run(self, launch: Launch) -> Measurement:
        """Raises what `measure` does."""
        if waiting := self._ahead[launch.key]:
            return waiting.popleft().result()
        try:
            with self._timing(1):
                measurement = self._run_alone(launch)
        except Exception:
            self._failed_in_a_group.pop(launch.trial, None)
            raise
        if failure := self._failed_in_a_group.pop(launch.trial, None):
            self._groups.is_allowed = False
            self._notes.add(FAILED_IN_A_GROUP(trial=named(launch.trial), failure=reason(failure)))
        return measurement

    def _run_alone(self, launch: Launch) -> Measurement:
        if not (launch.effort.in_turns and self._groups.needs_readings):
            return self._measure(launch, self._installer.runtime(launch.trial.target))
        (future,) = self._in_seats([launch._replace(effort=replace(launch.effort, gpu_readings=True))])
        measurement = future.result()
        self._groups.add(launch.trial, measurement)
        measurement.figures.pop("gpu_memory", None)
        return measurement

    def _run_in_turns(self, launches: Sequence[Launch]) -> None:
        with self._timing(len(launches)):
            futures = self._in_seats(launches)
        if self._other_work.is_busy() and not self._without_waits:
            self._without_waits = True
            futures = self._in_seats(launches)
        for launch, future in zip(launches, futures, strict=True):
            if not future.exception():
                self._groups.add(launch.trial, future.result())
        if self._groups.is_allowed:
            self._keep(launches, futures)

    def _keep(self, launches: Sequence[Launch], futures: Sequence[Future[Measurement]]) -> None:
        """What may be the group's own doing is not kept, so that those processes run again, alone."""
        if self._installer.kernels_missed():
            return  # It is not known which build lacks them.
        doubted = {
            launch.trial: failure
            for launch, future in zip(launches, futures, strict=True)
            if (failure := future.exception()) and not isinstance(failure, OutOfTime)
            if launch.plan.runs_user_code or launch.plan.uses_gpu
        }
        if doubted and self._comes_by_chance(launches, list(doubted.values())):
            doubted = {}
        self._failed_in_a_group |= doubted
        for launch, future in zip(launches, futures, strict=True):
            if not (launch.trial in doubted and future.exception()):
                self._ahead[launch.key].append(future)

    def _comes_by_chance(self, launches: Sequence[Launch], failures: Sequence[BaseException]) -> bool:
        """Whether the same group now runs without any. Such a failure is a trial's own, and must not be forgotten."""
        if any(isinstance(failure, ProcessHung) for failure in failures):
            return False
        return not any(future.exception() for future in self._in_seats(launches))

    def _can_run_beside_others(self, launch: Launch) -> bool:
        """Without turns: for its outputs, where it is known which inputs it gets."""
        has_known_inputs = self._feeds_variants is not None or without_variants(launch.plan) == launch.plan
        return launch.keeps_outputs and has_known_inputs and not launch.plan.runs_user_code

    def _in_seats(self, launches: Sequence[Launch]) -> list[Future[Measurement]]:
        return in_turns([partial(self._measure, each, self._installer.runtime(each.trial.target)) for each in launches])

    def _measure(self, launch: Launch, runtime: Runtime, seat: Seat | None = None) -> Measurement:
        without_waits = self._without_waits and launch.effort.in_turns and not self._has_seen_sleep
        effort = replace(launch.effort, without_waits=without_waits)
        limits = replace(launch.limits, seat=seat)
        run = partial(measure, runtime=runtime, effort=effort, limits=limits, inspect=launch.inspect)
        measurement = self._with_known_inputs(launch, run)
        self._has_seen_sleep |= measurement.sleeps
        if measurement.sleeps and without_waits and (not seat or seat.is_alone):
            return self._measure(launch, runtime)
        return measurement

    def _with_known_inputs(self, launch: Launch, run: Callable[[Plan], Measurement]) -> Measurement:
        """Variants of generated inputs are left out for good if they kill the first process that gets them."""
        plain = without_variants(launch.plan)
        if self._feeds_variants is False:
            return run(plain)
        if self._feeds_variants or plain == launch.plan or not launch.keeps_outputs:
            return run(launch.plan)
        try:
            measurement, self._feeds_variants = run(launch.plan), True
        except ProcessFailed as failure:
            measurement, self._feeds_variants = run(plain), False
            self._notes.add(NO_VARIANTS(trial=named(launch.trial), failure=reason(failure)))
        return measurement

    @contextmanager
    def _timing(self, processes: int) -> Iterator[None]:
        started = time.monotonic()
        with self._other_work.watching():
            yield
        self._seconds, self._processes = self._seconds + time.monotonic() - started, self._processes + processes
