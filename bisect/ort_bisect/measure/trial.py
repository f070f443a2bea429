"""What can be measured, and what has been seen of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ort_bisect.candidates.candidate import FULL, Candidate, Target
from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.measure.workload import Workload
from ort_bisect.search import evidence
from ort_builds.index.wheels import PythonVersion
from ort_harness.errors import ProcessFailed
from ort_harness.inputs.wording import advice_on_failure
from ort_harness.plan import SessionChanges
from ort_harness.process.measure import Measurement
from ort_harness.workload.session_changes import with_changes
from ort_profiles.records import Sample


@dataclass(frozen=True)
class Trial:
    """An experiment is the same trial with another workload and suffix."""

    candidate: Candidate
    python: PythonVersion
    workload: Workload
    suffix: str = ""
    """Tells apart the trials of candidates that have the same name."""

    @property
    def target(self) -> Target:
        return Target(self.candidate, self.python, self.workload.needs)

    @property
    def label(self) -> str:
        """Its name in the store."""
        return self.candidate.name + self.suffix

    def with_candidate(self, candidate: Candidate, suffix: str = "") -> "Trial":
        return Trial(candidate, self.python, self.workload, suffix)

    def with_settings(self, changes: SessionChanges, suffix: str, stages: Collection[str] = ()) -> "Trial":
        """Each call makes a new trial, with no samples yet."""
        workload = replace(self.workload, plan=with_changes(self.workload.plan, changes, stages))
        return Trial(self.candidate, self.python, workload, self.suffix + suffix)

    def built_in_full(self, suffix: str = "") -> "Trial":
        candidate = replace(self.candidate, way=FULL) if self.candidate.commit else self.candidate
        return self.with_candidate(candidate, self.suffix + suffix)

    def __str__(self) -> str:
        return f"{self.candidate}{self.suffix}"


class Sides(NamedTuple):
    """The two trials that a yes-or-no metric judges others by."""

    well: Trial
    ill: Trial


class EndFails(BadRequest):
    def __init__(self, trial: Trial, cause: str, advice: str) -> None:
        super().__init__(f"{cause} {advice}")
        self.trial, self.cause = trial, cause


class TrialLog:
    def __init__(self, named: Sequence[Trial]) -> None:
        self.named = named
        """The trials that the user gave."""
        self.laid_out = list(named)
        """These and all that were placed between them, oldest first."""
        self.ready: set[Trial] = set()
        self.untestable: dict[Trial, Exception] = {}
        self.samples: list[Sample] = []
        self.first: dict[Trial, Measurement] = {}
        """Each trial's first measurement, which has its outputs and settings."""
        self.failures: defaultdict[Trial, list[ProcessFailed]] = defaultdict(list)
        self.unstable_outputs: defaultdict[Trial, set[str]] = defaultdict(set)
        """Outputs that differ between two processes of one trial."""
        self.outputs_in_doubt: set[Trial] = set()
        """Timed trials whose outputs may have changed, although no finding says so. A note says why."""

    def lay_out(self, trials: Sequence[Trial], before: Trial) -> None:
        labels = [trial.label for trial in self.laid_out]
        at = labels.index(before.label)
        self.laid_out[at:at] = [trial for trial in trials if trial.label not in labels]

    def failure_rate(self) -> float:
        """For a yes-or-no metric: how often the trials that have been bad at all were bad."""
        failing = {sample.candidate for sample in self.samples if sample.value == 1}
        values = [sample.value or 0 for sample in self.samples if sample.candidate in failing]
        return sum(values) / len(values) if values else 1

    def typical(self, trial: Trial, figure: Callable[[Sample], float | None]) -> float:
        """By the estimator of ratios, which agrees with them where processes have two modes, as a median does not."""
        values = [value for sample in self.samples if sample.candidate == trial.label and (value := figure(sample))]
        return float(np.exp(evidence.centre(np.log(values)))) if values else 0

    def fails_like(self, trial: Trial, other: Trial) -> bool:
        """Whether its last failure is one that `other` has had."""
        return any(own.is_like(theirs) for own in self.failures[trial][-1:] for theirs in self.failures[other])

    def require(self, trials: Sequence[Trial]) -> None:
        """For trials without which there is no answer."""
        for trial in trials:
            error = self.untestable.get(trial)
            if isinstance(error, ProcessFailed):
                advice = advice_on_failure(trial.workload.plan, str(error))
                advice = advice or "Check the workload, or use --metric crash if only one end fails"
                if self.first.keys() - self.untestable.keys():
                    advice = "To find where it began to fail, use --metric crash"
                raise EndFails(trial, f"on {trial}, {str(error).rstrip('.')}.", f"{advice}.")
            if error:
                raise CannotMeasure(f"cannot test {trial}: {str(error).rstrip('.')}. `ort-bisect doctor` may say more.")

    def require_one_to_run(self, ends: Sequence[Trial]) -> None:
        if all(self.failures[end] and end not in self.first for end in ends):
            failures = " ".join(f"On {end}, {str(self.failures[end][-1]).rstrip('.')}." for end in ends)
            advice = advice_on_failure(ends[0].workload.plan, failures) or "Mend the workload or its inputs"
            raise EndFails(ends[0], f"the workload fails on both ends. {failures}", f"{advice}.")
