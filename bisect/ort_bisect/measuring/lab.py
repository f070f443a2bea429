"""Takes samples by the rules of measurement, and stores them."""

import math
import random
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ort_bisect.candidates.naming import Candidate
from ort_bisect.candidates.runtimes import Runtimes
from ort_bisect.job import Job
from ort_bisect.measuring.output_check import changed_outputs
from ort_bisect.search.model import ROUNDS_PER_BLOCK, Floats
from ort_builds import machine_lock
from ort_builds.errors import Untestable
from ort_builds.source import BuildOutcome
from ort_harness.errors import LibraryMissing, ProcessFailed, ProcessHung, WrongLibrary
from ort_harness.measure import Measurement, measure, missing_providers
from ort_harness.process import Limits
from ort_profiles import runs
from ort_profiles.records import Sample, StageTimes
from ort_profiles.store import Store

FIRST_TIMEOUT_SECONDS = 1800
SHORTEST_TIMEOUT_SECONDS = 60
TIMEOUT_IN_PROCESSES = 50
FAILS_TO_START = re.compile(r"^the process |ImportError|ModuleNotFoundError|error while loading shared libraries")


class Lab:
    def __init__(
        self,
        job: Job,
        store: Store,
        run_id: int,
        runtimes: Runtimes,
        named: Sequence[Candidate],
        *,
        allow_fallback: bool,
    ) -> None:
        """`named` are the candidates that the user gave."""
        self.job, self.store, self.run_id, self.runtimes = job, store, run_id, runtimes
        self.samples: list[Sample] = []
        self.first: dict[Candidate, Measurement] = {}
        """Each candidate's first measurement, which has its outputs and settings."""
        self.untestable: dict[Candidate, Exception] = {}
        self.last_failure: dict[Candidate, str] = {}
        self.unstable_outputs: set[str] = set()
        """Outputs that differ between two processes of one candidate."""
        self._named = named
        self._inspected: Counter[Candidate] = Counter()
        self._allow_fallback = allow_fallback
        self._seconds: list[float] = []
        self._blocks = 0

    def seconds_per_process(self) -> float:
        return float(np.median(self._seconds)) if self._seconds else 1.0

    def prepare(self, candidate: Candidate, built: BuildOutcome | None = None) -> bool:
        if candidate not in self.runtimes and candidate not in self.untestable:
            try:
                self.runtimes.prepare(candidate, built)
            except Untestable as error:
                self._give_up(candidate, error)
        return candidate not in self.untestable

    def block(self, candidates: Sequence[Candidate], purpose: str, reference: Candidate) -> Floats | None:
        """Values by round and candidate, higher being worse. None if one of them proved untestable.

        Outputs are judged against those of `reference`.
        """
        self._blocks += 1
        values = np.empty((ROUNDS_PER_BLOCK, len(candidates)))
        order = [(row, c) for row in values for c in random.sample(range(len(candidates)), len(candidates))]
        with machine_lock.timing(lambda: self.job.progress.say("Waiting for another search or build on this machine")):
            if self.job.metric.name == "output" and reference not in self.first:
                self._sample(reference, purpose, reference)
            for row, column in order:
                if reference not in self.untestable:
                    row[column] = self._sample(candidates[column], purpose, reference)
                if self.untestable.keys() & {reference, candidates[column]}:
                    return None
        return values

    def failure_rate(self) -> float:
        """Among the candidates that have failed, or whose outputs have differed."""
        failing = {sample.candidate for sample in self.samples if sample.value == 1}
        values = [sample.value or 0 for sample in self.samples if sample.candidate in failing]
        return float(np.mean(values)) if values and not self.job.metric.read else 1

    def note_failure(self, candidate: Candidate) -> None:
        if candidate in self.last_failure:
            self.job.note(f"On {candidate}, {self.last_failure[candidate].rstrip('.')}.")

    def limits(self, candidate: Candidate) -> Limits:
        """Once some candidate has run, a hang need not be waited out for long."""
        timeout = self.job.plans[candidate.workload].timeout
        usual = max(SHORTEST_TIMEOUT_SECONDS, TIMEOUT_IN_PROCESSES * max(self._seconds, default=math.inf))
        return Limits(
            timeout or min(usual, max(FIRST_TIMEOUT_SECONDS, 3 * max(self._seconds, default=0))),
            self.job.budget.deadline,
        )

    def _sample(self, candidate: Candidate, purpose: str, reference: Candidate, *, may_retry: bool = True) -> float:
        metric = self.job.metric
        self.job.progress.doing(f"measuring {candidate}, process {len(self.samples) + 1}")
        try:
            measurement = self._measure(candidate, purpose)
        except (Untestable, WrongLibrary) as error:
            return self._give_up(candidate, Untestable(error))
        except ProcessFailed as failure:
            self.last_failure[candidate] = str(failure)
            counts = metric.name == "crash" and not self._is_broken_otherwise(candidate)
            self._record(candidate, purpose, 1.0 if counts else None, error=str(failure))
            if counts:
                return 1.0
            if may_retry and not isinstance(failure, ProcessHung):
                return self._sample(candidate, purpose, reference, may_retry=False)
            return self._give_up(candidate, failure)
        if metric.read:
            value = metric.read(measurement.figures)
            self._record(candidate, purpose, value, measurement)
            return math.log(value or 1) * (-1 if metric.higher_is_better else 1)
        differs = metric.name == "output" and bool(
            changed_outputs(self.job, (reference, self.first[reference]), (candidate, measurement))
        )
        self._record(candidate, purpose, float(differs), measurement)
        return float(differs)

    def _is_broken_otherwise(self, candidate: Candidate) -> bool:
        """A wheel that cannot even be imported says nothing of the user's crash, unless that is their crash."""
        failures = [self.last_failure.get(each, "") for each in (candidate, *self._named)]
        own, *named = (bool(FAILS_TO_START.search(failure)) for failure in failures)
        return own and not any(named)

    def _measure(self, candidate: Candidate, purpose: str) -> Measurement:
        job, plan = self.job, self.job.plans[candidate.workload]
        effort = replace(job.metric.effort, alone=job.metric.effort.alone and purpose != "search")
        inspect = self._inspected[candidate] < 2 or job.metric.name == "output"
        started = time.monotonic()
        try:
            measurement = measure(plan, self.runtimes[candidate], effort, self.limits(candidate), inspect=inspect)
        except LibraryMissing:
            self.runtimes.add_archived_library(candidate)
            return self._measure(candidate, purpose)
        self._seconds.append(time.monotonic() - started)
        for stage, provider in missing_providers(plan, measurement.providers).items():
            problem = f"stage '{stage}' did not get {provider}" + (
                measurement.complaint and f" ({measurement.complaint})"
            )
            if not self._allow_fallback:
                raise Untestable(problem)
            job.note(f"On {candidate}, {problem}.")
        for option in measurement.lacking:
            job.note(f"{candidate} lacks the option {option}, and ran without it.")
        if plan.command and not measurement.loaded_ort:
            job.note(
                "The command did not load the candidates' ONNX Runtime. Is it linked statically, or run elsewhere?"
            )
        first = self.first.setdefault(candidate, measurement)
        self._inspected[candidate] += 1
        if inspect and job.metric.read:
            self.unstable_outputs |= {
                c.name for c in changed_outputs(job, (candidate, first), (candidate, measurement))
            }
        return measurement

    def _give_up(self, candidate: Candidate, error: Exception) -> float:
        self.untestable[candidate] = error
        self.job.progress.say(f"Cannot test {candidate}: {error}")
        return math.nan

    def _record(
        self,
        candidate: Candidate,
        purpose: str,
        value: float | None,
        measurement: Measurement | None = None,
        error: str | None = None,
    ) -> None:
        stages = {name: StageTimes(**times) for name, times in measurement.stages.items()} if measurement else {}
        figures = measurement.figures if measurement else {}
        sample = Sample(candidate.label, self._blocks, purpose, time.time(), value, error, figures, stages)
        self.samples.append(sample)
        runs.add_sample(self.store, self.run_id, sample)
