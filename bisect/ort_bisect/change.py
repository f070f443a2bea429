"""What is looked for, and what is known of it between two trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.check_names import CheckName, named_checks, wants_the_default
from ort_bisect.errors import BadRequest
from ort_bisect.measure.metric import FigureMetric, Metric
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.metrics.output import OutputMetric
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.measure.workload import Workload
from ort_bisect.options import Options
from ort_bisect.search import Answer, Found
from ort_builds.history import Commit
from ort_common.devices import Device
from ort_common.sentences import NOTHING, Sentence
from ort_profiles.records import Finding


@dataclass(frozen=True)
class Goal:
    metric: Metric
    percent: float
    """The smallest change that counts."""
    find_fix: bool = False
    required: frozenset[CheckName] = frozenset()
    """The checks that must pass."""

    @classmethod
    def of(cls, options: Options, workloads: Sequence[Workload], device: Device) -> "Goal":
        if not 0 < options.min_effect < math.inf:
            raise BadRequest("--min-effect is a percentage above zero, such as 5.")
        on_gpu = device.is_gpu or any(workload.plan.uses_gpu for workload in workloads)
        metric = load_metric(options.metric).suited_to(workloads[0], on_gpu=on_gpu, figure_given=bool(options.figure))
        return cls(metric, options.min_effect, options.find_fix, _required(options, metric))

    @property
    def min_effect(self) -> float:
        return math.log1p(self.percent / 100)

    @property
    def figure(self) -> FigureMetric | None:
        """The metric, if it is a figure and not an outcome."""
        return self.metric if isinstance(self.metric, FigureMetric) else None

    def is_told_by_ratio(self, ratio: float | None) -> bool:
        """Whether there is a ratio that says something. One from zero does not."""
        return bool(ratio and self.figure and not self.figure.by_levels(ratio))

    @property
    def is_about_speed(self) -> bool:
        return bool(self.figure and self.figure.is_speed)

    @property
    def is_about_outputs(self) -> bool:
        return isinstance(self.metric, OutputMetric)

    @property
    def followed_outputs(self) -> frozenset[str] | None:
        """The only outputs that count, once that is known."""
        return self.metric.followed if isinstance(self.metric, OutputMetric) else None


def _required(options: Options, metric: Metric) -> frozenset[CheckName]:
    required = named_checks(options.fail_on)
    if not isinstance(metric, FigureMetric) and (unmeasured := required - {metric.check}):
        raise BadRequest(f"--metric {options.metric} measures no {min(unmeasured)}. Leave out --metric or --fail-on.")
    if CheckName.SPEED in required and metric.check not in required:
        # On its own, `speed` stands for whichever figure was asked.
        required = required - {CheckName.SPEED} | {metric.check}
    if wants_the_default(options.fail_on):
        required.add(metric.check)
        # Two workloads may be meant to give different outputs.
        if isinstance(metric, FigureMetric) and not options.bad_workload:
            required.add(CheckName.OUTPUTS)
    return frozenset(required)


class Stop(StrEnum):
    """Why a step is narrowed no further. The values are in the JSON, and docs/reference.md explains them."""

    CULPRIT = "culprit"
    RELEASES_ONLY = "releases-only"
    UNCONFIRMED = "unconfirmed"
    PYTHON = "python"
    CREEP = "creep"
    NO_COMMITS = "no-commits"
    SAME_COMMIT = "same-commit"
    ONLY_IN_WHEELS = "only-in-wheels"
    BUILT_DIFFERENTLY = "built-differently"
    CANNOT_BUILD = "cannot-build"
    BROKEN_ENDS = "broken-ends"
    BROKEN_COMMITS = "broken-commits"
    NOISY = "noisy"
    OUT_OF_BUDGET = "out-of-budget"
    OUT_OF_BUILDS = "out-of-builds"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class BuiltBothWays:
    """One commit, built like the earlier of two wheels and like the later."""

    change: "Change"
    good_way: Sentence
    bad_way: Sentence
    """What sets the two builds apart, such as `GCC 12` and `GCC 14`."""


@dataclass(frozen=True, eq=False)
class Change:
    goal: Goal
    good: Trial
    bad: Trial
    answer: Answer | None = None
    """What the samples say of the two. None until they are measured."""
    size: Found | None = None
    within: "Change | None" = None
    """The wider change in whose search it was found."""
    path: CommitPath | None = None
    stop: Stop | None = None
    problem: Sentence = NOTHING
    """What the user must mend before the commits can be searched."""
    working: Sequence[Commit] = ()
    broken: Sequence[Commit] = ()
    """Of the path's commits, those whose builds ran, and those that could not be built or run."""
    next_builds: Sentence = NOTHING
    """How to make, on another machine, the builds that the search had to do without."""
    both_ways: BuiltBothWays | None = None
    findings: Sequence[Finding] = ()
    profiles: tuple[str, str] | None = None
    is_bound: bool = False
    """Whether its size is only the least that it can be, since the slower side never ended."""

    @property
    def sides(self) -> Sides:
        return Sides(self.bad, self.good) if self.goal.find_fix else Sides(self.good, self.bad)

    def with_metric(self, metric: Metric) -> "Change":
        return replace(self, goal=replace(self.goal, metric=metric))

    def following_outputs(self, names: frozenset[str] | None) -> "Change":
        metric = self.goal.metric
        return self.with_metric(replace(metric, followed=names)) if isinstance(metric, OutputMetric) else self

    @property
    def is_step(self) -> bool:
        return self.answer == Answer.STEPS

    @property
    def is_open(self) -> bool:
        """Whether there is something left to narrow."""
        return not self.stop and self.answer in (None, Answer.STEPS)

    @property
    def is_between_commits(self) -> bool:
        return bool(self.good.candidate.commit and self.bad.candidate.commit)

    @property
    def end_names(self) -> tuple[str, str]:
        """The last good candidate and the first bad one, as the JSON names them."""
        if self.path and self.is_between_commits:
            return self.path.commits[0].id, self.path.commits[-1].id
        return self.good.candidate.name, self.bad.candidate.name

    @property
    def culprit(self) -> Commit | None:
        return self.path.changes[0] if self.path and self.stop == Stop.CULPRIT else None

    @property
    def magnitude(self) -> float:
        return self.size.lasting if self.size else 0

    @property
    def share_of_build(self) -> float | None:
        """The part of it, from 0 to 1, that one commit shows when it is built both ways. None if that is unknown."""
        if not self.both_ways:
            return None
        shown = self.both_ways.change
        if not shown.is_step:
            return 0
        return round(min(1, shown.magnitude / self.magnitude), 3) if self.ratio and self.magnitude else 1

    @property
    def ratio(self) -> float | None:
        """Later over earlier. None for an outcome."""
        return self.goal.figure.ratio(self.size.change) if self.size and self.goal.figure else None

    @property
    def interval(self) -> tuple[float, float] | None:
        if not (self.goal.figure and self.size and self.size.interval):
            return None
        low, high = sorted(map(self.goal.figure.ratio, self.size.interval))
        return low, high
