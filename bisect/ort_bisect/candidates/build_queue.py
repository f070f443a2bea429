"""Gets commits built by one recipe, within the budget."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ort_bisect.budget import Budget
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.progress import Progress, rough_duration
from ort_builds.errors import Unavailable
from ort_builds.index.build_inputs import compiled_shares, same_wheel
from ort_builds.source import Builder, BuildOutcome


@dataclass(frozen=True)
class BuildHints:
    """What the builds so far say of the other commits on a path. Commits are given by their ids."""

    same: dict[str, str] = field(default_factory=dict)
    """For a commit that would give the same wheel as a built one, that one."""
    compiled_share: dict[str, float] = field(default_factory=dict)
    """The part of a cold build that each would take."""
    idle: set[str] = field(default_factory=set)
    """Those that differ from the one before them in no file that any build has read."""


class BuildQueue:
    def __init__(self, builder: Builder, budget: Budget, progress: Progress, carried: Sequence[Builder] = ()) -> None:
        """Builds of `carried` are used where they are of the builder's own kind."""
        self.builder, self._budget, self._progress, self._carried = builder, budget, progress, carried
        self.problem = ""
        """Why nothing more can be built here."""
        self._finished: dict[str, BuildOutcome] = {}
        self._announced = False

    def outcome(self, commit: str) -> BuildOutcome | None:
        """The commit's build, if there is one. Once returned it stays, even if later ones must hold more kernels."""
        alike = (each.cached(commit) for each in self._carried if each.kind() == self.builder.kind())
        if found := self._finished.get(commit) or self.builder.cached(commit) or next(alike, None):
            self._finished[commit] = found
        return found

    def slots(self) -> int:
        return max(1, int(min(self.builder.slots(), len(self.builder.running()) + self._budget.builds_left)))

    def can_afford_another(self) -> bool:
        if self.problem or self._budget.builds_left <= 0 or not self.builder.slots():
            return False
        return (self.builder.estimate_seconds(1) or 0) <= self._budget.seconds_left

    def build_any(self, commits: Sequence[str], expected: int) -> None:
        """Build until one of `commits` has an outcome, if the budget allows. `expected` builds are announced, once."""
        self.keep_only(commits)
        if any(map(self.outcome, commits)):
            return
        new = 0
        try:
            for commit in commits:
                running = self.builder.running()
                if commit not in running and len(running) < self.slots() and self.can_afford_another():
                    self._announce(expected)
                    self._progress.say(f"Building {commit[:10]}")
                    self.builder.start(commit)
                    self._budget.builds += 1
                    new += 1
            self._wait()
        except Unavailable as error:
            self.problem = str(error).rstrip(".")
            self._budget.builds -= new
            self.keep_only([])

    def require(self, kernels: Collection[str]) -> None:
        for builder in (self.builder, *self._carried):
            builder.require(kernels)

    def add_kernels(self, commit: str, kernels: Collection[str]) -> None:
        """Complete a lean build. It is not counted again: all else comes from the compiler cache."""
        self.require(kernels)
        self._finished.pop(commit, None)
        may_build = not self.problem and self._budget.builds + self._budget.builds_left > 0
        if may_build and self.builder.slots():
            self._progress.say(f"Adding {', '.join(sorted(kernels))} to the build of {commit[:10]}")
            self.builder.start(commit)
            while commit in self.builder.running():
                self._wait()

    def keep_only(self, commits: Sequence[str]) -> None:
        for commit in self.builder.running() - set(commits):
            self.builder.cancel(commit)

    def survey(self, path: CommitPath) -> BuildHints:
        ids = [commit.id for commit in path.commits]
        records = {at: outcome.record for at, each in enumerate(ids) if (outcome := self.outcome(each))}
        built = {at: record.inputs for at, record in records.items() if record and record.inputs}
        if not built:
            return BuildHints()
        steps = path.changed_paths
        return BuildHints(
            {ids[at]: ids[twin] for at, twin in same_wheel(steps, built).items()},
            dict(zip(ids, compiled_shares(steps, built), strict=True)),
            {ids[at] for at, paths in enumerate(steps, 1) if not any(i.changed_by(paths) for i in built.values())},
        )

    def _wait(self) -> None:
        with self._budget.interrupting():
            if self.builder.running():
                self._finished |= {each.commit: each for each in self.builder.wait()}

    def _announce(self, builds: int) -> None:
        if not self._announced:
            self._announced = True
            builds = int(min(builds, self._budget.builds_left))
            seconds = self.builder.estimate_seconds(builds)
            duration = f", about {rough_duration(seconds)} in all" if seconds else "; their time is not yet known"
            if builds > 1:
                estimate = f"{builds} builds{duration}. --max-builds and --max-time limit them."
            else:
                estimate = f"{builds} build{duration}."
            self._progress.say(f"Estimate: about {estimate}")
