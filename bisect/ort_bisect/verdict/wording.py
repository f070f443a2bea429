"""The sentences of a verdict. What depends on the metric is in its phrases."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from statistics import median

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import BuiltBothWays, Change, Stop
from ort_bisect.measure.bounds import over_times
from ort_bisect.measure.log import TrialLog
from ort_bisect.search import Answer
from ort_bisect.search.outcomes import RISK_OF_A_VERDICT, excluded_rate
from ort_builds.history import Commit
from ort_common.sentences import NOTHING, Sentence, Template, joined, listed, named, private, public, quoted, say
from ort_harness.plan import Plan
from ort_profiles.units import in_unit

LESS_NOISE = say(
    "Close other programs, try --threads 1, measure longer with the workload's `seconds`, or raise --min-effect."
)
MORE_BUDGET = say("Raise --max-builds or --max-time.")
MORE_TIME = say("Raise --max-time.")
FIND_PARTS = say("Lower --min-effect to find its parts.")
A_PROGRAM = say("the program")
NO_FINDING = "No finding: the profiles do not show why."
LISTED_COMMITS = 10

WHOLE_SHARE = 0.9
WHY_NO_NARROWER = {
    Stop.UNCONFIRMED: Template(
        "The search stopped before it could confirm a narrower range. Run it again with more time."
    ),
    Stop.PYTHON: Template("The change comes with the Python version, not with ONNX Runtime."),
    Stop.CREEP: Template("Over its {commits} commits it is a slow creep with no single culprit. {find_parts}"),
    Stop.NO_COMMITS: Template("Its commits could not be had."),
    Stop.SAME_COMMIT: Template("Both were built from one commit, so the difference is in how they were built."),
    Stop.ONLY_IN_WHEELS: Template(
        "Local builds of the two ends do not show it: it is only in the official or prebuilt wheels, "
        "so look at their compiler and flags. To search the commits, build as those wheels were built."
    ),
    Stop.BUILT_DIFFERENTLY: Template("No change in the source is to blame."),
    Stop.CANNOT_BUILD: Template(
        "Its {commits} commits could not be built or run here. Once they can be, run this again."
    ),
    Stop.BROKEN_ENDS: Template(
        "Local builds from {working} do not show it, and no build further out could be had. "
        "It is in the commits outside those two, or only in the official wheels. Mend the build to go on."
    ),
    Stop.NOISY: Template("Local builds were too noisy to search its {commits} commits. {less_noise}"),
    Stop.OUT_OF_BUDGET: Template("The budget ran out before its {commits} commits were narrowed. {more_budget}"),
    Stop.OUT_OF_BUILDS: Template(
        "To go on, run the same command again, or raise --max-builds or --max-time: builds are kept."
    ),
    Stop.UNFINISHED: Template(
        "The search of its {commits} commits stopped short, for want of budget or builds. Run it again."
    ),
}


def workload_name(plan: Plan) -> Sentence:
    """A program is called after its script, or else its executable. That is part of its command, and so private."""
    if plan.builtin:
        return say("the built-in pipeline")
    if not plan.command:
        return named(plan.name)
    names = [PureWindowsPath(word).name for word in plan.command]
    for before, name in zip(["", *names], names, strict=False):
        is_script_or_app = re.fullmatch(r"\S+\.(py|sh|bat|cmd|ps1|[cm]?[jt]s)|[\w.]+:[a-z_]\w*", name)
        if is_script_or_app or (before == "-m" and names[0].startswith("python")):
            return private(name, instead=str(A_PROGRAM))
    is_interpreter = re.fullmatch(r"python[\d.]*(exe)?|(ba)?sh|env|node|np[mx]|\W.*", names[0])
    return A_PROGRAM if is_interpreter else private(names[0], instead=str(A_PROGRAM))


def between(first: object, last: object) -> Sentence:
    """Such as `from 1.20.1 to 1.21.0`."""
    return say("from {first} to {last}", first=named(first), last=named(last))


def size(change: Change) -> Sentence:
    """Such as `1.31x (95% interval 1.28 to 1.34)`."""
    if not change.ratio:
        return NOTHING
    if change.is_bound:
        return _degree(change, None)
    ratio = say("{ratio}x", ratio=public(rounded(change.ratio)))
    return _with_interval(ratio, *map(rounded, change.interval)) if change.interval else ratio


def _with_interval(text: Sentence, low: str, high: str) -> Sentence:
    return say("{text} (95% interval {low} to {high})", text=text, low=public(low), high=public(high))


def rounded(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.5 else f"{ratio:#.2g}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 1.995 else f"{ratio:.1f}" if ratio < 99.95 else f"{ratio:.0f}"


def _fill(
    phrase: Template, change: Change, how: str | None = None, bad: Sentence = NOTHING, good: Sentence = NOTHING
) -> Sentence:
    """A metric's phrase about a change. `bad` and `good` replace the names of its two trials."""
    passes = change.size.passes if change.size else 0
    good_workload, workload = (workload_name(trial.workload.plan) for trial in (change.good, change.bad))
    if good_workload != workload:
        bad, good = named(change.bad.candidate), good_workload
        if change.good.candidate != change.bad.candidate:
            good = say("{candidate} on {workload}", candidate=named(change.good.candidate), workload=good_workload)
    return phrase(
        good=good or named(change.good),
        bad=bad or named(change.bad),
        ill=named(change.sides.ill),
        workload=workload,
        noun=public(change.goal.metric.noun),
        bar=public(change.bad.workload.plan.bar),
        how=_degree(change, how),
        passes=passes,
        excluded_rate=public(f"{math.ceil(100 * excluded_rate(passes or 1))}%"),
        confidence=public(f"{1 - RISK_OF_A_VERDICT:.1%}"),
    )


def _degree(change: Change, how: str | None) -> Sentence:
    """`how` with the direction that was sought, as in `no slower`, or else what was measured: `2.3 times faster`."""
    goal, phrases, ratio = change.goal, change.goal.metric.phrases, change.ratio
    is_higher = bool(goal.figure and goal.figure.higher_is_better) == goal.find_fix
    if ratio and how is None:
        how = f"{times(max(ratio, 1 / ratio))} times" if goal.is_told_by_ratio(ratio) else ""
        if change.is_bound:
            how = over_times(max(ratio, 1 / ratio))
        is_higher = ratio > 1
    return joined([public(how or ""), public(phrases.higher if is_higher else phrases.lower)])


def changed(change: Change, log: TrialLog, bad: Sentence = NOTHING, good: Sentence = NOTHING) -> Sentence:
    """Such as `1.21.0 runs lrn.onnx 5.6 times slower than 1.20.1 (95% interval 5.4 to 5.8)`."""
    phrases, ratio = change.goal.metric.phrases, change.ratio or 1
    got_better = change.goal.find_fix != (change.answer == Answer.OPPOSITE)
    text = _fill(phrases.fixed if got_better and phrases.fixed else phrases.changed, change, bad=bad, good=good)
    if levels := _levels(change, log):
        return say("{text} ({levels})", text=text, levels=levels)
    if not (change.ratio and change.interval):
        return text
    low, high = sorted(end if ratio > 1 else 1 / end for end in change.interval)
    digits = len(times(max(ratio, 1 / ratio)).partition(".")[2])
    return _with_interval(text, f"{low:.{digits}f}", f"{high:.{digits}f}")


def verdict(change: Change, log: TrialLog) -> Sentence:
    """`changed` as a whole sentence."""
    return say("{changed}.", changed=changed(change, log))


def _levels(change: Change, log: TrialLog) -> Sentence:
    """Such as `50 kB against 0 B`, where a ratio would say nothing."""
    metric = change.goal.figure
    if change.is_bound or not (metric and change.ratio and metric.by_levels(change.ratio)):
        return NOTHING
    sides = (metric.values_of(trial, log) for trial in (change.bad, change.good))
    return joined((public(in_unit(median(values), metric.unit)) for values in sides if values), " against ")


def no_step(change: Change, log: TrialLog) -> Sentence:
    goal, phrases, levels = change.goal, change.goal.metric.phrases, _levels(change, log)
    so_far = (levels or say("the ratio is {size}", size=size(change))) if change.ratio else NOTHING
    if change.answer == Answer.OPPOSITE:
        add = public("leave out" if goal.find_fix else "add")
        return joined([verdict(change, log), say("To find where that happened, {add} --find-fix.", add=add)])
    if change.answer == Answer.NONE and phrases.same:
        return _fill(phrases.same, change)
    if change.answer == Answer.NONE:
        same = _fill(phrases.changed, change, "no")
        if not levels:
            same = say("{same}, to within {percent:g}%", same=same, percent=goal.percent)
        return say("{verdict}.", verdict=joined([same, so_far], ": "))
    if change.answer == Answer.UNTESTABLE:
        return say("Too few candidates {between} could be built and run.", between=between(change.good, change.bad))
    sought = _fill(phrases.fixed if goal.find_fix and phrases.fixed else phrases.changed, change, how="")
    if goal.figure and not levels:
        sought = say("{sought}, by {percent:g}% or more", sought=sought, percent=goal.percent)
    question = joined([sought, so_far], ": ")
    if change.answer == Answer.OUT_OF_BUDGET:
        advice = MORE_BUDGET if change.good.candidate.commit or change.bad.candidate.commit else MORE_TIME
        return say(
            "The budget ran out before it was clear whether {question}. {advice}", question=question, advice=advice
        )
    if phrases.noisy:
        return _fill(phrases.noisy, change)
    return say("The timings are too noisy to say whether {question}. {advice}", question=question, advice=LESS_NOISE)


def step(change: Change, log: TrialLog) -> Sentence:
    if culprit := change.culprit:
        with_culprit = say(
            '{having} commit {commit}, "{subject}", ONNX Runtime',
            having=public("Without" if change.path and change.path.undone else "With"),
            commit=public(culprit.id[:10]),
            subject=quoted(culprit.subject),
        )
        text = changed(change, log, bad=with_culprit, good=say("before"))
    else:
        text = changed(change, log)
    if change.both_ways and change.stop == Stop.BUILT_DIFFERENTLY:
        return say("{text}. {why}", text=text, why=_by_build(change.both_ways, log))
    if change.size and change.size.undone and change.size.lasting and not _levels(change, log):
        factor = public(times(math.exp(change.size.lasting)))
        return say("{text}, of which a factor of {factor} lasts.", text=text, factor=factor)
    return say("{text}.", text=text)


def _by_build(both_ways: BuiltBothWays, log: TrialLog) -> Sentence:
    commit = public(both_ways.change.good.candidate)
    later = say("commit {commit}, built with {way},", commit=commit, way=both_ways.bad_way)
    earlier = say("the same commit with {way}", way=both_ways.good_way)
    shown = changed(both_ways.change, log, bad=later, good=earlier)
    return say("The cause is how the wheels were built: {shown}.", shown=shown)


def step_note(change: Change) -> Sentence:
    """What is known of a step's commits, and why it was narrowed no further."""
    if change.answer == Answer.CREEP:
        percent = change.goal.percent
        creep = say("It is a slow creep with no single culprit: no step reaches {percent:g}%.", percent=percent)
        return joined([creep, FIND_PARTS])
    if change.path and change.culprit:
        return joined(_about_culprit(change, change.path, change.culprit))
    commits, sentences = change.path.changes if change.path else [], []
    if change.stop in (Stop.UNCONFIRMED, Stop.BROKEN_COMMITS, Stop.OUT_OF_BUILDS) and len(commits) > 1:
        sentences.append(_one_of(commits))
    if change.stop in (Stop.BROKEN_COMMITS, Stop.OUT_OF_BUILDS) and change.broken:
        sentences.append(
            say(
                "{count} of them cannot be built or run; mend that (--patch or --build-command) to go on.",
                count=len(change.broken),
            )
        )
    if change.stop == Stop.BUILT_DIFFERENTLY and (change.share_of_build or 1) < WHOLE_SHARE:
        sentences.append(say("No commit was found for the rest of the change."))
    elif change.stop in WHY_NO_NARROWER:
        ends = (*change.working[:1], *change.working[-1:])
        why = WHY_NO_NARROWER[change.stop](
            commits=len(commits),
            working=joined((public(commit.id[:10]) for commit in ends), " to "),
            find_parts=FIND_PARTS,
            less_noise=LESS_NOISE,
            more_budget=MORE_BUDGET,
        )
        sentences.append(why)
    return joined(sentences)


def _about_culprit(change: Change, path: CommitPath, culprit: Commit) -> Iterator[Sentence]:
    if path.undone:
        yield say(
            "That commit is in the history of the first end and not of the second, like a fix on a release branch."
        )
    if numbers := path.repository.squashed_prs(culprit):
        yield say("It squashes the pull requests {numbers}.", numbers=listed(public(f"#{each}") for each in numbers))
    if path.commits != [change.good.candidate.commit, change.bad.candidate.commit]:
        where = between(change.good, change.bad)
        yield say("It is the only commit {between} that changes a file which their builds read.", between=where)


def _one_of(commits: Sequence[Commit]) -> Sentence:
    if len(commits) > LISTED_COMMITS:
        return say("The change is in one of {count} commits.", count=len(commits))
    each = (joined([public(commit.id[:10]), quoted(commit.subject)]) for commit in commits)
    return say("The change is in one of {count} commits: {commits}.", count=len(commits), commits=joined(each, "; "))


def asides(changes: Sequence[Change], log: TrialLog) -> Iterator[Sentence]:
    for each in changes:
        where, measured = between(each.good, each.bad), _levels(each, log) or size(each)
        if each.is_step:
            yield joined([step(each, log), say("That is undone later.")])
        elif each.answer == Answer.OUT_OF_BUDGET:
            yield say("There was no time to try every release {where}. One of them may undo the step.", where=where)
        elif each.answer == Answer.OPPOSITE:
            yield say(
                "It changes the other way {where}: {size}. A run {having} --find-fix on those two finds where.",
                where=where,
                size=measured,
                having=public("without" if each.goal.find_fix else "with"),
            )
        elif each.answer == Answer.CREEP:
            yield say("It also creeps {where}, where no single step was found: {size}.", where=where, size=measured)
    if places := joined((between(each.good, each.bad) for each in changes if each.answer == Answer.NOISY), " or "):
        yield say("There may be a further step {places}. A run on those ends would tell.", places=places)
