"""Gets commits built by one recipe, within the budget."""

from collections.abc import Sequence

from ort_bisect.budget import Budget
from ort_bisect.progress import Progress, rough_duration
from ort_builds.source import Builder, BuildOutcome


class BuildQueue:
    def __init__(self, builder: Builder, budget: Budget, progress: Progress) -> None:
        self.builder, self._budget, self._progress = builder, budget, progress
        self._finished: dict[str, BuildOutcome] = {}
        self._announced = False

    def outcome(self, commit: str) -> BuildOutcome | None:
        return self._finished.get(commit) or self.builder.cached(commit)

    def slots(self) -> int:
        return max(1, int(min(self.builder.slots(), len(self.builder.running()) + self._budget.builds_left)))

    def can_afford_another(self) -> bool:
        return self._budget.builds_left > 0 and (self.builder.estimate_seconds(1) or 0) <= self._budget.seconds_left

    def build_any(self, commits: Sequence[str], expected: int) -> None:
        """Until one of `commits` has an outcome, if the budget allows. `expected` builds are announced, once."""
        self.keep_only(commits)
        if any(map(self.outcome, commits)):
            return
        for commit in commits:
            running = self.builder.running()
            if commit not in running and len(running) < self.slots() and self.can_afford_another():
                self._announce(expected)
                self._budget.builds += 1
                self._progress.say(f"Building {commit[:10]}")
                self.builder.start(commit)
        with self._budget.interrupting():
            self._finished |= {each.commit: each for each in self.builder.wait()} if self.builder.running() else {}

    def keep_only(self, commits: Sequence[str]) -> None:
        for commit in self.builder.running() - set(commits):
            self.builder.cancel(commit)

    def _announce(self, builds: int) -> None:
        if not self._announced:
            self._announced = True
            builds = int(min(builds, self._budget.builds_left))
            seconds = self.builder.estimate_seconds(builds)
            duration = f", about {rough_duration(seconds)} in all" if seconds else "; their time is not yet known"
            self._progress.say(f"Estimate: about {builds} builds{duration}. --max-builds and --max-time limit them.")
