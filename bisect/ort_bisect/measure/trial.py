"""What can be measured: a candidate with a Python and a workload."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ort_bisect.candidates.candidate import FULL, Candidate, Target
from ort_bisect.measure.workload import Workload
from ort_builds.index.wheels import PythonVersion
from ort_harness.plan import Plan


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

    def with_plan(self, plan: Plan, suffix: str) -> "Trial":
        """Each call makes a new trial."""
        return Trial(self.candidate, self.python, replace(self.workload, plan=plan), self.suffix + suffix)

    def built_in_full(self, suffix: str = "") -> "Trial":
        candidate = replace(self.candidate, way=FULL) if self.candidate.commit else self.candidate
        return self.with_candidate(candidate, self.suffix + suffix)

    def __str__(self) -> str:
        return f"{self.candidate}{self.suffix}"


class Sides(NamedTuple):
    """The trial without the change that is sought, and the trial with it."""

    well: Trial
    ill: Trial
