"""What a run leaves in the store."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from ort_common.sentences import NOTHING, Sentence
from ort_common.timed_calls import TimedCalls


@dataclass(frozen=True)
class StageTimes:
    """One stage's time per item in one process, in nanoseconds, warm-up left out."""

    p50: float
    p90: float | None = None
    p99: float | None = None
    """These two are None where there were too few items to bear them."""
    alone: float | None = None
    """The median with no other stage running, where that was measured."""
    load: float | None = None
    """Making its session, or importing its function."""
    first: float | None = None
    """Its first item."""
    calls: float | None = None
    """For a program, as is `total`: how often it ran the session, and how long those runs took together."""
    total: float | None = None


@dataclass(frozen=True)
class Sample:
    """One fresh process."""

    candidate: str
    block: int
    """Samples of one block ran interleaved. Only they may be compared."""
    purpose: str
    """`ends`, `search`, `confirm`, `compare`, `look`, `remedy` or `trend`, and in older runs `glimpse`."""
    taken_at: float
    value: float | None
    """The run's metric in the run's unit; for `output` and `crash`, 1 is bad and 0 good. None if it failed."""
    error: str | None = None
    figures: dict[str, float] = field(default_factory=dict)
    """`time`, `p99` and `load` in nanoseconds; `memory` and `gpu_memory` in bytes."""
    stages: dict[str, StageTimes] = field(default_factory=dict)
    timed_calls: list[TimedCalls] = field(default_factory=list)
    """Empty if the process was not there for its times, and in runs of schemas 1 and 2."""


@dataclass(frozen=True)
class CandidateLevel:
    """Where one candidate stands. A run lists those that it tried, oldest first."""

    name: str
    kind: str
    """`release`, `wheel` or `commit`."""
    subject: str = ""
    ratio: float | None = None
    """The metric over that of the run's first candidate, drift taken out."""
    interval: tuple[float, float] | None = None
    untestable: str | None = None
    """Why it could not be built or run. May hold local paths."""
    wheel: str | None = None
    """The name of the file that was measured."""
    sha256: str | None = None
    value: float | None = None
    """For `trend`, as are the fields below: its typical value in the run's unit."""
    rank: int | None = None
    """1 is best. Those that differ by less than the smallest effect share a rank."""
    python: str | None = None
    outputs_differ: bool = False
    """From those of the first release that runs the workload."""
    failures: int = 0
    """How many of its processes failed."""
    marks: list[str] = field(default_factory=list)
    """What changes at this release, such as `slower` or `outputs change`."""
    first_token: float | None = None
    """In a trend of a decoder, whose `value` is the time for its next token: that for the first."""


@dataclass(frozen=True)
class Finding:
    kind: str
    """The name of a `FindingKind`, or that of its gain."""
    subject: Sentence
    text: Sentence
    """What changed, with its figures."""
    advice: Sentence = NOTHING
    """One sentence on what to try."""
    share: float | None = None
    """The part of the change that this explains, from 0 to 1."""
    figures: dict[str, Any] = field(default_factory=dict)
    """A string in these is shared only if it is declared, as a sentence's fields are."""


@dataclass(frozen=True)
class Step:
    last_good: str
    first_bad: str
    ratio: float | None
    """Later over earlier. None for `output` and `crash`."""
    interval: tuple[float, float] | None
    note: Sentence = NOTHING
    stop: str | None = None
    """Why the search did not narrow it further, as docs/reference.md lists. None for `compare`."""
    is_bound: bool = False
    """Whether `ratio` is only the least that it can be, since the slower side never ended."""


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """Something that undid all or part of a regression, on samples taken for that purpose."""

    kind: str
    """`setting` or `release`."""
    text: Sentence
    """What to do and what it gives, in a sentence."""
    settings: dict[str, Any] = field(default_factory=dict)
    release: str | None = None
    ratio: float | None
    """The metric with it over that of the good side. None for `output` and `crash`."""
    interval: tuple[float, float] | None
    code: str = ""
    """The lines to paste."""
    costs: dict[str, float] = field(default_factory=dict)
    """Each other metric with it, over that of the bad side. Over the good side's, if the bad one fails."""


@dataclass(frozen=True)
class SuspectCommit:
    """A commit that the findings point at. No build has confirmed it."""

    commit: str
    subject: str
    pull_requests: list[int]
    """The one that merged it, then those that it squashes."""
    weight: float
    """Its share of the suspicion among the commits of its step."""
    reason: str
    first_bad: str
    """That of its step."""
    confirmed: bool = False
    lines: list[str] = field(default_factory=list)
    """A place in the source, then the few changed lines there that make it a suspect. They are never shared."""


@dataclass(frozen=True)
class Row:
    """One figure of two trials: the earlier's level, later over earlier from interleaved pairs, and their product."""

    name: str
    unit: str
    good: float
    bad: float
    ratio: float
    interval: tuple[float, float] | None
    alone: bool = False


@dataclass(frozen=True)
class ComparedFigures:
    """The table of two candidates' figures."""

    good: str
    bad: str
    rows: list[Row]


class CheckStatus(StrEnum):
    """Worst first."""

    FAILED = "failed"
    UNCHECKED = "unchecked"
    PASSED = "passed"


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """One check of one candidate against the first."""

    name: str
    """`speed`, `load`, `memory` or `outputs`, and where they apply `failures` and `providers`."""
    candidate: str
    status: CheckStatus
    text: Sentence
    """What was seen, and in how much."""
    covered: int = 0
    """The rounds that were measured, or the items or calls whose outputs were compared."""
    total: int | None = None
    """For outputs: how many items or calls there were."""
    is_required: bool = False
    """Whether the exit status depends on it."""


@dataclass(frozen=True)
class Result:
    """`dataclasses.asdict` of this is what `--json` prints."""

    verdict: str
    summary: Sentence
    """The verdict in one sentence."""
    steps: list[Step] = field(default_factory=list)
    builds: int = 0
    processes: int = 0
    findings: list[Finding] = field(default_factory=list)
    notes: list[Sentence] = field(default_factory=list)
    """Limits of the answer, and how to go on. May hold local paths."""
    candidates: list[CandidateLevel] = field(default_factory=list)
    sides: tuple[str, str] | None = None
    """The two candidates that the stage times, findings and profiles describe."""
    profiles: tuple[str, str] | None = None
    """The names of their stored profiles."""
    comparisons: list[ComparedFigures] = field(default_factory=list)
    """The tables that were printed. Empty in runs of schema 1."""
    remedies: list[Remedy] = field(default_factory=list)
    """Best first."""
    checks: dict[str, str] = field(default_factory=dict)
    """The verdicts of `compare` on the figure that was asked (`speed`) and on `outputs`, for the worst candidate."""
    check_results: list[CheckResult] = field(default_factory=list)
    """For `compare`, for a `run` that found no step, and for the release that `trend` advises."""
    best: str | None = None
    """For `trend`: the release to use."""
    suspects: list[SuspectCommit] = field(default_factory=list)
    """Likeliest first, for each step that has no culprit."""


@dataclass(frozen=True)
class RunSetup:
    """What was asked, and of which machine."""

    command: str
    """`run`, `compare` or `trend`."""
    good: str
    bad: str
    metric: str
    unit: str
    """`ns`, `bytes`, or empty for a figure that the user's program prints and for `output` and `crash`."""
    device: str
    arguments: list[str]
    """The command line after `ort-bisect`. May hold local paths."""
    machine: dict[str, str]
    """`id` (a hash that tells machines apart), `os`, `cpu`, `cores`, `memory`, and `gpu` and `driver` if any."""
    settings: dict[str, str]
    """`python`, `numpy`, `threads`, `min_effect` and the like."""
    workloads: list[dict[str, Any]]
    """The runner's plan of the workload, and of `--bad-workload` if given, with `sha256` of its files by path.
    Holds local paths and variables."""
    question: dict[str, Any] = field(default_factory=dict)
    """The `candidates` and `options` that were given. May hold local paths. Empty in runs of schema 1."""


@dataclass(frozen=True)
class Run:
    id: int
    started_at: float
    setup: RunSetup
    samples: list[Sample]
    result: Result | None
    """None while it runs, or if it was cut short."""
    imported: bool = False
    """It came in a bundle: nothing in it may be trusted, and its paths are not this machine's."""


@dataclass(frozen=True)
class ProfileFile:
    """An ORT profile, an Nsight export or an Nsight report."""

    path: Path
    stage: str | None = None
    """For an ORT profile; by default it is named after the file. Files that are given one stage are its sessions,
    oldest first. Nsight's stages are its NVTX ranges."""
    origin_ns: int | None = None
    """An ORT profile's `session.get_profiling_start_time_ns()`, which puts it on one clock with other files."""
    warmup_runs: int | None = None
    """How many runs, or items of each stage, at the start of this file are warm-up. Detected by default."""
    other_runs: tuple[int, ...] = ()
    """The places of an ORT profile's runs that are of another phase than the one followed. They count as warm-up."""


@dataclass(frozen=True)
class StageProviders:
    asked: list[str]
    got: list[str]


@dataclass(frozen=True)
class GpuReading:
    at_ns: int
    utilization_percent: float | None
    power_watts: float | None
    memory_bytes: int | None


@dataclass(frozen=True)
class ProfileContext:
    """What is known of a profiled process beyond its slices. All of it must be safe to share."""

    candidate: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    """Values in effect, such as `infer.intra_op_num_threads`. A release that lacks an option lacks its key."""
    providers: dict[str, StageProviders] = field(default_factory=dict)
    gpu: list[GpuReading] = field(default_factory=list)
    calls: dict[str, float] = field(default_factory=dict)
    """For a program: how often it ran each stage, profiled or not."""
    phase: str = ""
    """`first_token` or `next_token`, if only that phase of a decoder was profiled."""
