"""The sentences of a verdict. What depends on the metric is in its phrases."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from statistics import median

from ort_bisect.change import Change, Stop
from ort_bisect.measure.log import TrialLog
from ort_bisect.search import Answer
from ort_bisect.search.outcomes import RISK_OF_A_VERDICT, excluded_rate
from ort_harness.plan import Plan
from ort_profiles.units import in_unit

LESS_NOISE = (
    "Close other programs, try --threads 1, measure longer with the workload's `seconds`, or raise --min-effect."
)
MORE_BUDGET = "Raise --max-builds or --max-time."
MORE_TIME = "Raise --max-time."
A_PROGRAM = "the program"
FIND_PARTS = "Lower --min-effect to find its parts."
NO_FINDING = "No finding: the profiles do not show why."
LISTED_COMMITS = 10

WHY_NO_NARROWER = {
    Stop.UNCONFIRMED: "{suspects} The search stopped before it could confirm a narrower range. "
    "Run it again with more time.",
    Stop.PYTHON: "The change comes with the Python version, not with ONNX Runtime.",
    Stop.CREEP: "Over its {commits} commits it is a slow creep with no single culprit. " + FIND_PARTS,
    Stop.NO_COMMITS: "Its commits could not be had.",
    Stop.SAME_COMMIT: "Both were built from one commit, so the difference is in how they were built.",
    Stop.ONLY_IN_WHEELS: "Local builds of the two ends do not show it: it is only in the official or prebuilt wheels, "
    "so look at their compiler and flags. To search the commits, build as those wheels were built.",
    Stop.CANNOT_BUILD: "Its {commits} commits could not be built or run. Mend the build, then run this again.",
    Stop.BROKEN_ENDS: "Local builds from {working[0]} to {working[1]} do not show it, and no build further out could "
    "be had. It is in the commits outside those two, or only in the official wheels. Mend the build to go on.",
    Stop.BROKEN_COMMITS: "{suspects}{broken}",
    Stop.NOISY: "Local builds were too noisy to search its {commits} commits. " + LESS_NOISE,
    Stop.OUT_OF_BUDGET: "The budget ran out before its {commits} commits were narrowed. " + MORE_BUDGET,
    Stop.OUT_OF_BUILDS: "{suspects}{broken} To go on, run the same command again, or raise --max-builds or "
    "--max-time: builds are kept.",
    Stop.UNFINISHED: "The search of its {commits} commits stopped short, for want of budget or builds. Run it again.",
}


@dataclass(frozen=True)
class _Degree:
    """Fills `{how:slower/faster}` with `5.6 times slower`, `2.3 times faster` or `no slower`."""

    amount: str
    is_higher: bool

    def __format__(self, words: str) -> str:
        higher, _, lower = words.partition("/")
        return f"{self.amount} {higher if self.is_higher else lower}".strip()


def workload_name(plan: Plan) -> str:
    """A program is called after its script, or else its executable."""
    if plan.builtin:
        return "the built-in pipeline"
    if not plan.command:
        return plan.name
    names = [PurePosixPath(word).name for word in plan.command]
    for before, name in zip(["", *names], names, strict=False):
        if re.fullmatch(r"\S+\.(py|sh)", name) or (before == "-m" and names[0].startswith("python")):
            return name
    return A_PROGRAM if re.fullmatch(r"python[\d.]*|(ba)?sh|env|\W.*", names[0]) else names[0]


def size(change: Change) -> str:
    """Such as `1.31x (95% interval 1.28 to 1.34)`."""
    spread = " (95% interval {} to {})".format(*map(rounded, change.interval)) if change.interval else ""
    return f"{rounded(change.ratio)}x{spread}" if change.ratio else ""


def rounded(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.5 else f"{ratio:#.2g}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 1.995 else f"{ratio:.1f}" if ratio < 99.95 else f"{ratio:.0f}"


def _fill(phrase: str, change: Change, how: str | None = None, bad: str = "", good: str = "") -> str:
    """`how` goes with the direction that was sought. Without it, the measured size and direction are given."""
    metric, (well, ill), passes = change.goal.metric, change.sides, change.size.passes if change.size else 0
    names = [workload_name(trial.workload.plan) for trial in (change.good, change.bad)]
    higher_is_better = bool(change.goal.figure and change.goal.figure.higher_is_better)
    degree = _Degree(how or "", higher_is_better == change.goal.find_fix)
    if change.ratio and how is None:
        factor = times(max(change.ratio, 1 / change.ratio))
        amount = f"{factor} times" if change.goal.is_told_by_ratio(change.ratio) else ""
        degree = _Degree(amount, change.ratio > 1)
    if names[0] != names[1]:
        is_one_candidate = change.good.candidate == change.bad.candidate
        bad, good = (
            str(change.bad.candidate),
            names[0] if is_one_candidate else f"{change.good.candidate} on {names[0]}",
        )
    return phrase.format(
        good=good or change.good,
        bad=bad or change.bad,
        well=well,
        ill=ill,
        workload=names[1],
        noun=metric.noun,
        bar=change.bad.workload.plan.bar,
        how=degree,
        passes=passes,
        excluded_rate=f"{math.ceil(100 * excluded_rate(passes or 1))}%",
        confidence=f"{1 - RISK_OF_A_VERDICT:.1%}",
    )


def changed(change: Change, log: TrialLog, bad: str = "", good: str = "") -> str:
    """Such as `1.21.0 runs lrn.onnx 5.6 times slower than 1.20.1 (95% interval 5.4 to 5.8)`."""
    phrases, ratio = change.goal.metric.phrases, change.ratio or 1
    got_better = change.goal.find_fix != (change.answer == Answer.OPPOSITE)
    text = _fill((got_better and phrases.fixed) or phrases.changed, change, bad=bad, good=good)
    if levels := _levels(change, log):
        return f"{text} ({levels})"
    if not (change.ratio and change.interval):
        return text
    low, high = sorted(end if ratio > 1 else 1 / end for end in change.interval)
    digits = len(times(max(ratio, 1 / ratio)).partition(".")[2])
    return f"{text} (95% interval {low:.{digits}f} to {high:.{digits}f})"


def _levels(change: Change, log: TrialLog) -> str:
    """Such as `50 kB against 0 B`, where a ratio would say nothing."""
    metric = change.goal.figure
    if not (metric and change.ratio and metric.by_levels(change.ratio)):
        return ""
    sides = (metric.values_of(trial, log) for trial in (change.bad, change.good))
    return " against ".join(in_unit(median(values), metric.unit) for values in sides if values)


def no_step(change: Change, log: TrialLog) -> str:
    goal, phrases, levels = change.goal, change.goal.metric.phrases, _levels(change, log)
    so_far = f": {levels or f'the ratio is {size(change)}'}" if change.ratio else ""
    if change.answer == Answer.OPPOSITE:
        flip = "leave out" if goal.find_fix else "add"
        return f"{changed(change, log)}. To find where that happened, {flip} --find-fix."
    if change.answer == Answer.NONE and phrases.same:
        return _fill(phrases.same, change)
    if change.answer == Answer.NONE:
        return _fill(phrases.changed, change, "no") + f", to within {goal.percent:g}%" * (not levels) + f"{so_far}."
    if change.answer == Answer.UNTESTABLE:
        return f"Too few candidates from {change.good} to {change.bad} could be built and run."
    whether = f"whether {_fill((goal.find_fix and phrases.fixed) or phrases.changed, change, how='')}{so_far}."
    if change.answer == Answer.OUT_OF_BUDGET:
        is_built = change.good.candidate.commit or change.bad.candidate.commit
        return f"The budget ran out before it was clear {whether} {MORE_BUDGET if is_built else MORE_TIME}"
    return _fill(phrases.noisy, change) or f"The timings are too noisy to say {whether} {LESS_NOISE}"


def step(change: Change, log: TrialLog) -> str:
    if culprit := change.culprit:
        preposition = "Without" if change.path and change.path.undone else "With"
        text = changed(
            change, log, f'{preposition} commit {culprit.id[:10]}, "{culprit.subject}", ONNX Runtime', "before"
        )
    else:
        text = changed(change, log)
    if change.size and change.size.undone and change.size.lasting and not _levels(change, log):
        text += f", of which a factor of {times(math.exp(change.size.lasting))} lasts"
    return f"{text}."


def step_note(change: Change) -> str:
    if change.answer == Answer.CREEP:
        return f"It is a slow creep with no single culprit: no step reaches {change.goal.percent:g}%. {FIND_PARTS}"
    if change.path and (culprit := change.culprit):
        undone = (
            "That commit is in the history of the first end and not of the second, like a fix on a release branch. "
        )
        numbers = ", ".join(f"#{number}" for number in change.path.repository.squashed_prs(culprit))
        squashes = numbers and f"It squashes the pull requests {numbers}. "
        twins = f"It is the only commit from {change.good} to {change.bad} that changes a file which their builds read."
        is_own_pair = change.path.commits == [change.good.candidate.commit, change.bad.candidate.commit]
        return (undone * bool(change.path.undone) + squashes + ("" if is_own_pair else twins)).strip()
    commits = change.path.changes if change.path else []
    listed = ": " + "; ".join(f"{c.id[:10]} {c.subject}" for c in commits) if len(commits) <= LISTED_COMMITS else ""
    broken = f" {len(change.broken)} of them cannot be built or run; mend that (--patch or --build-command) to go on."
    text = (WHY_NO_NARROWER.get(change.stop, "") if change.stop else "").format(
        commits=len(commits),
        suspects=f"The change is in one of {len(commits)} commits{listed}." if len(commits) > 1 else "",
        broken=broken if change.broken else "",
        working=[commit.id[:10] for commit in (*change.working[:1], *change.working[-1:])],
    )
    return text.strip()


def asides(changes: Sequence[Change], log: TrialLog) -> Iterator[str]:
    for each in changes:
        where, flip = f"from {each.good} to {each.bad}", "without" if each.goal.find_fix else "with"
        measured = _levels(each, log) or size(each)
        if each.is_step:
            yield f"{step(each, log)} That is undone later."
        elif each.answer == Answer.OUT_OF_BUDGET:
            yield f"There was no time to try every release {where}. One of them may undo the step."
        elif each.answer == Answer.OPPOSITE:
            yield f"It changes the other way {where}: {measured}. A run {flip} --find-fix on those two finds where."
        elif each.answer == Answer.CREEP:
            yield f"It also creeps {where}, where no single step was found: {measured}."
    if places := [f"from {each.good} to {each.bad}" for each in changes if each.answer == Answer.NOISY]:
        yield f"There may be a further step {' or '.join(places)}. A run on those ends would tell."
