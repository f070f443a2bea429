"""One thing that can be measured. An experiment is the same trial with another workload and suffix."""

from dataclasses import dataclass

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.measure.workload import Workload
from ort_builds.wheels import PythonVersion


@dataclass(frozen=True)
class Trial:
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

    def __str__(self) -> str:
        return f"{self.candidate}{self.suffix}"
