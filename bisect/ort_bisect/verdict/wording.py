"""The sentences of a verdict. What depends on the metric is in its phrases."""

import math
from collections.abc import Iterator, Sequence

from ort_bisect.measure.change import Change, Stop
from ort_bisect.search import Answer
from ort_bisect.search.yes_or_no import RISK_OF_A_VERDICT, excluded_rate

LESS_NOISE = (
    "Close other programs, try --threads 1, measure longer with the workload's `seconds`, or raise --min-effect."
)
MORE_BUDGET = "Raise --max-builds or --max-time."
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


def size(change: Change) -> str:
    """Such as `1.31x (95% interval 1.28 to 1.34)`."""
    spread = " (95% interval {} to {})".format(*map(rounded, change.interval)) if change.interval else ""
    return f"{rounded(change.ratio)}x{spread}" if change.ratio else ""


def rounded(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.5 else f"{ratio:#.2g}"


def fill(phrase: str, change: Change) -> str:
    """`well` is the side that should be without the fault, and `ill` the other."""
    metric, fixing = change.goal.metric, change.goal.find_fix
    (well, ill), passes = change.sides, change.size.passes if change.size else 0
    better, worse = ("faster", "slower") if metric.is_speed else ("better", "worse")
    return phrase.format(
        good=change.good,
        bad=change.bad,
        well=well,
        ill=ill,
        noun=metric.noun,
        size=size(change),
        measured=f": {metric.noun} is {size(change)}" if change.ratio else "",
        min_effect=f"{change.goal.percent:g}",
        sought="better" if fixing else "worse",
        unsought=worse if fixing else better,
        flip="leave out --find-fix" if fixing else "add --find-fix",
        less_noise=LESS_NOISE,
        passes=passes,
        excluded_rate=f"{math.ceil(100 * excluded_rate(passes or 1))}%",
        confidence=f"{1 - RISK_OF_A_VERDICT:.1%}",
    )


def no_step(change: Change) -> str:
    phrases = change.goal.metric.phrases
    by_answer: dict[Answer | None, str] = {
        Answer.NONE: phrases.same,
        Answer.OPPOSITE: phrases.opposite,
        Answer.NOISY: phrases.noisy,
        Answer.UNTESTABLE: "Too few candidates from {good} to {bad} could be built and run.",
        Answer.OUT_OF_BUDGET: "The budget ran out before the samples of {good} and {bad} settled it{measured}. "
        + MORE_BUDGET,
    }
    return fill(by_answer[change.answer], change)


def step(change: Change) -> str:
    phrases, culprit = change.goal.metric.phrases, change.culprit
    changed = fill(phrases.fixed if change.goal.find_fix else phrases.changed, change)
    if change.size and change.size.undone and change.size.lasting:
        lasting = change.goal.metric.ratio(math.copysign(change.size.lasting, change.size.change))
        changed += f", of which {rounded(lasting)}x lasts"
    if not culprit:
        return f"From {change.good} to {change.bad}, {changed}."
    preposition = "Without" if change.path and change.path.undone else "With"
    return f'{preposition} commit {culprit.id[:10]}, "{culprit.subject}", {changed}.'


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


def asides(changes: Sequence[Change]) -> Iterator[str]:
    for each in changes:
        where, flip = f"from {each.good} to {each.bad}", "without" if each.goal.find_fix else "with"
        if each.is_step:
            yield f"{step(each)} That is undone later."
        elif each.answer == Answer.OUT_OF_BUDGET:
            yield f"There was no time to try every release {where}. One of them may undo the step."
        elif each.answer == Answer.OPPOSITE:
            yield f"It changes the other way {where}: {size(each)}. A run {flip} --find-fix on those two finds where."
        elif each.answer == Answer.CREEP:
            yield f"It also creeps {where}, where no single step was found: {size(each)}."
    if places := [f"from {each.good} to {each.bad}" for each in changes if each.answer == Answer.NOISY]:
        yield f"There may be a further step {' or '.join(places)}. A run on those ends would tell."
