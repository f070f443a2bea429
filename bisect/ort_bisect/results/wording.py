"""The sentences of a verdict."""

import math
from collections.abc import Iterator, Sequence

from ort_bisect.candidates.naming import Candidate
from ort_bisect.job import Job
from ort_bisect.measuring.lab import Lab
from ort_bisect.search import Conclusion, Found
from ort_bisect.search.model import Answer
from ort_bisect.search.yes_or_no import PASSES_TO_CLEAR_THE_ENDS
from ort_builds.history import Commit

UNCONFIRMED = "The search stopped before it could confirm a narrower range. Run it again with more time."
LESS_NOISE = (
    "Close other programs, try --threads 1, measure longer with the workload's `seconds`, or raise --min-effect."
)
MORE_BUDGET = "Raise --max-builds or --max-time."
FIND_PARTS = "Lower --min-effect to find its parts."
LISTED_COMMITS = 10


def ratio(job: Job, change: float) -> float:
    """Later over earlier, in the metric's own direction."""
    return math.exp(-change if job.metric.higher_is_better else change)


def ratio_interval(job: Job, found: Found) -> tuple[float, float] | None:
    if not found.interval:
        return None
    low, high = sorted(ratio(job, end) for end in found.interval)
    return low, high


def size(job: Job, found: Found) -> str:
    """Such as `1.31x (95% interval 1.28 to 1.34)`."""
    interval = ratio_interval(job, found)
    spread = f" (95% interval {_figure(interval[0])} to {_figure(interval[1])})" if interval else ""
    return f"{_figure(ratio(job, found.change))}x{spread}"


def _figure(value: float) -> str:
    return f"{value:.2f}" if value >= 0.5 else f"{value:#.2g}"


def what_changed(job: Job, found: Found) -> str:
    """Follows the name of the later candidate or its commit."""
    fixing = job.options.find_fix
    if job.metric.name == "crash":
        return "the workload stopped failing" if fixing else "the workload began to fail"
    return f"{job.metric.noun} changed" + (f" by {size(job, found)}" if job.metric.read else "")


def no_step(job: Job, conclusion: Conclusion, good: Candidate, bad: Candidate) -> str:
    """The summary when no step was found."""
    metric, fixing = job.metric, job.options.find_fix
    measured = f": {metric.noun} is {size(job, conclusion.ends)}" if conclusion.ends else ""
    wanted, other = ("better", "worse") if fixing else ("worse", "better")
    flip = "leave out --find-fix" if fixing else "add --find-fix"
    match conclusion.answer:
        case Answer.NONE if metric.name == "crash":
            return f"The workload runs on both {good} and {bad}: no failure in {PASSES_TO_CLEAR_THE_ENDS} tries."
        case Answer.NONE if metric.name == "output":
            return f"The outputs of {good} and {bad} agree within rounding."
        case Answer.NONE:
            return f"{bad} is not {wanted} than {good} by {job.options.min_effect:g}%{measured}."
        case Answer.OPPOSITE if metric.name == "crash":
            failing, passing = (bad, good) if fixing else (good, bad)
            return f"The workload fails on {failing} and runs on {passing}. To find where that changed, {flip}."
        case Answer.OPPOSITE if metric.read:
            word = {"better": "faster", "worse": "slower"}[other] if metric.is_speed else other
            return f"{bad} is {word} than {good}{measured}. To find where that happened, {flip}."
        case Answer.OPPOSITE | Answer.NOISY if metric.name == "output":
            return "The outputs change from run to run on one candidate. Seed the workload, or raise its `tolerance`."
        case Answer.NOISY if metric.name == "crash":
            return "The workload fails too rarely, or on both ends, to say where that began. Make it fail reliably."
        case Answer.NOISY:
            return f"Too noisy to say whether {bad} is {wanted} than {good}{measured}. {LESS_NOISE}"
        case Answer.UNTESTABLE:
            return f"Too few candidates from {good} to {bad} could be built and run."
        case _:
            return f"The budget ran out before {good} and {bad} could be told apart{measured}. {MORE_BUDGET}"


def side_notes(job: Job, conclusion: Conclusion, line: Sequence[Candidate]) -> Iterator[str]:
    def between(gap: tuple[int, int]) -> str:
        return f"from {line[gap[0]]} to {line[gap[1]]}"

    flip = "without --find-fix" if job.options.find_fix else "with --find-fix"
    for found in conclusion.reversals:
        yield f"Part of it is undone {between(found.gap)}: {size(job, found)}. A run {flip} on those two finds where."
    for found in conclusion.creeps:
        yield f"It also creeps {between(found.gap)}, where no single step was found: {size(job, found)}."
    if conclusion.unsettled:
        places = " or ".join(map(between, conclusion.unsettled))
        yield f"There may be a further step {places}. A run on those ends would tell."


def creep(job: Job) -> str:
    return f"It is a slow creep with no single culprit: no step reaches {job.options.min_effect:g}%. {FIND_PARTS}"


def not_narrowed(answer: Answer, commits: int) -> str:
    """Why the commits between two wheels gave no narrower range."""
    match answer:
        case Answer.NONE | Answer.OPPOSITE:
            return (
                "Local builds of the two ends do not show it: it is only in the official or prebuilt wheels, so look "
                "at their compiler and flags. To search the commits, build as those wheels were built."
            )
        case Answer.CREEP:
            return f"Over its {commits} commits it is a slow creep with no single culprit. {FIND_PARTS}"
        case Answer.UNFINISHED:
            return f"The search of its {commits} commits stopped short, for want of budget or builds. Run it again."
        case Answer.UNTESTABLE:
            return f"Its {commits} commits could not be built or run. Mend the build, then run this again."
        case Answer.NOISY:
            return f"Local builds were too noisy to search its {commits} commits. {LESS_NOISE}"
        case _:
            return f"The budget ran out before its {commits} commits were narrowed. {MORE_BUDGET}"


def broken_ends(working: Sequence[Commit]) -> str:
    return (
        f"Local builds from {working[0].id[:10]} to {working[-1].id[:10]} do not show it, and no build further out "
        "could be had. It is in the commits outside those two, or only in the official wheels. Mend the build to go on."
    )


def commit_range(lab: Lab, found: Found, line: Sequence[Candidate], changes: Sequence[Commit]) -> str:
    older, newer = found.gap
    inside, suspects = line[older + 1 : newer], changes[older:newer]
    broken = [candidate for candidate in inside if candidate in lab.untestable]
    listed = ": " + "; ".join(f"{c.id[:10]} {c.subject}" for c in suspects) if len(suspects) <= LISTED_COMMITS else ""
    text = f"The change is in one of {len(suspects)} commits{listed}." if len(suspects) > 1 else ""
    if not found.confirmed:
        return f"{text} {UNCONFIRMED}".strip()
    if broken:
        text += f" {len(broken)} of them cannot be built or run; mend that (--patch or --build-command) to go on."
    if len(broken) < len(inside) and (lab.job.options.max_builds is not None or lab.job.options.max_time is not None):
        text += " To go on, run the same command again, or raise --max-builds or --max-time: builds are kept."
    return text
