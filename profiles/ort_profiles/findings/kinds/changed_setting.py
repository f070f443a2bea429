"""Threads, an option or its default, a library version or the machine differs."""

from collections.abc import Iterator

from ort_common.sentences import NOTHING, joined, listed, named, option_value, say
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kind import ChangedOption, FindingKind, names_in
from ort_profiles.records import Finding

_ASKED_THREADS, _USED_THREADS = "intra_op_num_threads", "threads"
_MACHINE = ("machine", "gpu", "driver")
_UNSET = "unset"


def _option(finding: Finding) -> ChangedOption:
    option, good, bad = (str(finding.figures.get(key, "")) for key in ("option", "good", "bad"))
    return ChangedOption(option or finding.subject, good, bad, names_in(finding, "stages"))


KIND = FindingKind(name="changed-setting", points_at=_option, is_vague=True)


def find(comparison: Comparison) -> Iterator[Finding]:
    changes: dict[tuple[str, str, str], list[str]] = {}
    stages = sorted({*comparison.bad.profile.stages, *comparison.bad.profile.context.providers}, key=len, reverse=True)
    for key, (good, bad) in _differences(comparison).items():
        stage = next((stage for stage in stages if key.startswith(f"{stage}.")), "")
        changes.setdefault((key.removeprefix(f"{stage}."), good, bad), []).append(stage)
    threads_asked = {stage for change, where in changes.items() if change[0] == _ASKED_THREADS for stage in where}
    for (option, good, bad), where in changes.items():
        if option != _USED_THREADS or not threads_asked.issuperset(where):
            yield _finding(comparison, option, good, bad, [stage for stage in where if stage])


def _differences(comparison: Comparison) -> dict[str, tuple[str, str]]:
    good, bad = (
        side.profile.context.settings | ({"machine": side.profile.machine} if side.profile.machine else {})
        for side in (comparison.good, comparison.bad)
    )
    for before, stage in comparison.stages:
        if before != stage:
            good = {
                f"{stage}{key.removeprefix(str(before))}" if key.startswith(f"{before}.") else key: value
                for key, value in good.items()
            }
    # An option on one side only is one that the other release lacks. A variable on one side only was really set.
    keys = good.keys() & bad.keys()
    if comparison.good.profile.context.candidate and comparison.bad.profile.context.candidate:
        keys |= {key for key in good.keys() ^ bad.keys() if key.startswith("env.")}
    # Each candidate has cache folders of its own.
    keys = {key for key in keys if not key.endswith("_path")}
    pairs = {key: (good.get(key, _UNSET), bad.get(key, _UNSET)) for key in sorted(keys)}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _finding(comparison: Comparison, option: str, good: str, bad: str, stages: list[str]) -> Finding:
    names_stages = bool(stages) and len(comparison.bad.profile.stages) > 1
    values = option_value(option, good), option_value(option, bad)
    earlier, later = comparison.in_order(*values)
    text = say(
        "{option}{where} changed from {earlier} to {later}.",
        option=say("The number of intra-op threads") if option == _USED_THREADS else named(option),
        where=say(" in {stages}", stages=listed(map(named, stages), 4)) if names_stages else NOTHING,
        earlier=earlier,
        later=later,
    )
    advice, cost = NOTHING, None
    if option in _MACHINE:
        text = joined([text, say("Timings from different machines cannot be compared.")])
    elif option.startswith("library."):
        advice = say("To tell its effect from ORT's, run both sides on one version of it with --cuda-libs system.")
    elif option in (_ASKED_THREADS, _USED_THREADS, "cpus") and _is_fewer(bad, good):
        # Fewer threads slow every operator on the CPU, so this is the cause behind their findings.
        costs = (operator.costs for operator in comparison.operators if operator.is_timed)
        cost = sum(max(0.0, after.median - before.median) for before, after in costs)
        if option == _USED_THREADS:
            advice = say("To see what is left without this, run both sides with --threads {count}.", count=values[0])
    return comparison.finding(
        KIND,
        joined([named(stages[0]), named(option)], ".") if names_stages and len(stages) == 1 else named(option),
        text,
        advice,
        cost,
        option=named(option),
        stages=[named(stage) for stage in stages],
        good=values[0],
        bad=values[1],
    )


def _is_fewer(threads: str, than: str) -> bool:
    """Zero means one for each core."""
    return threads.isdecimal() and than.isdecimal() and 0 < float(threads) < (float(than) or float("inf"))
