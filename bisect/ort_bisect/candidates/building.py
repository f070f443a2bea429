"""Gets commits built within the budget, here or on a cluster."""

import math
from collections.abc import Sequence
from pathlib import Path

from ort_bisect.candidates.naming import Candidate
from ort_bisect.job import Job
from ort_bisect.progress import rough_duration
from ort_builds.source import Builder, BuildOutcome, BuildSettings, LocalBuilder


class Building:
    """One recipe's builds. Leaving `builder` cancels those that still run."""

    def __init__(self, job: Job, ends: Sequence[Candidate]) -> None:
        self._job = job
        self._announced = False
        self.builder = _open_builder(job, ends)

    def slots(self) -> int:
        return max(1, int(min(self.builder.slots(), len(self.builder.running()) + self._job.budget.builds_left)))

    def can_afford_another(self) -> bool:
        budget = self._job.budget
        return budget.builds_left > 0 and (self.builder.estimate_seconds(1) or 0) <= budget.seconds_left

    def announce(self, builds: int) -> None:
        """Once, before the first build."""
        if not self._announced:
            self._announced = True
            builds = int(min(builds, self._job.budget.builds_left))
            seconds = self.builder.estimate_seconds(builds)
            duration = f", about {rough_duration(seconds)} in all" if seconds else "; their time is not yet known"
            self._job.progress.say(
                f"Estimate: about {builds} builds{duration}. --max-builds and --max-time limit them."
            )

    def obtain(self, commits: Sequence[str]) -> list[BuildOutcome]:
        """At least one of `commits`, if the budget allows. Running builds of other commits are cancelled."""
        self.keep_only(commits)
        if cached := [outcome for commit in commits if (outcome := self.builder.cached(commit))]:
            return cached
        for commit in commits:
            running = self.builder.running()
            if commit not in running and len(running) < self.slots() and self.can_afford_another():
                self._job.budget.builds += 1
                self._job.progress.say(f"Building {commit[:10]}")
                self.builder.start(commit)
        with self._job.budget.interrupting():
            return self.builder.wait() if self.builder.running() else []

    def keep_only(self, commits: Sequence[str]) -> None:
        for commit in self.builder.running() - set(commits):
            self.builder.cancel(commit)


def expected_builds(weights: Sequence[float]) -> int:
    """The entropy of the weights, and the two ends."""
    total = sum(weights)
    return 2 + math.ceil(-sum(weight / total * math.log2(weight / total) for weight in weights if weight) - 1e-9)


def _open_builder(job: Job, ends: Sequence[Candidate]) -> Builder:
    options, plan = job.options, job.plans[0]
    settings = BuildSettings(
        python=job.pythons.interpreter(ends[0].python).path,
        device=job.device,
        build_command=options.build_command,
        build_in=options.build_in,
        flags=tuple(options.build_flags),
        patches=tuple(options.patches),
        shared_library=bool(plan.command) and not Path(plan.command[0]).name.startswith("python"),
        versions=tuple(str(end.version) for end in ends if end.version),
    )
    if not options.scheduler:
        return LocalBuilder(job.repository, settings, job.cache, job.progress.doing)
    from ort_builds.cluster import ClusterBuilder

    return ClusterBuilder(options.scheduler, job.repository, settings, job.cache, job.progress.say)
