"""Threads, an option or its default, a library version or the machine differs."""

from collections.abc import Iterator

from ort_profiles.findings.comparison import Comparison, listed
from ort_profiles.records import Finding

KIND = "changed-setting"
_ASKED_THREADS, _USED_THREADS = "intra_op_num_threads", "threads"
_MACHINE = ("machine", "gpu", "driver")
_UNSET = "unset"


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
    where = f" in {listed(stages)}" if stages and len(comparison.bad.profile.stages) > 1 else ""
    what = "The number of intra-op threads" if option == _USED_THREADS else option
    earlier, later = comparison.in_order(good, bad)
    text, advice, cost = f"{what}{where} changed from {earlier} to {later}.", "", None
    if option in _MACHINE:
        text += " Timings from different machines cannot be compared."
    elif option.startswith("library."):
        advice = "To tell its effect from ORT's, run both sides on one version of it with --cuda-libs system."
    elif option in (_ASKED_THREADS, _USED_THREADS, "cpus") and _is_fewer(bad, good):
        # Fewer threads slow every operator on the CPU, so this is the cause behind their findings.
        costs = (operator.costs for operator in comparison.operators if operator.is_timed)
        cost = sum(max(0.0, after.median - before.median) for before, after in costs)
        advice = (
            f"To see what is left without this, run both sides with --threads {good}."
            if option == _USED_THREADS
            else ""
        )
    subject = f"{stages[0]}.{option}" if len(stages) == 1 and where else option
    return comparison.finding(KIND, subject, text, advice, cost, option=option, stages=stages, good=good, bad=bad)


def _is_fewer(threads: str, than: str) -> bool:
    """Zero means one for each core."""
    return threads.isdecimal() and than.isdecimal() and 0 < float(threads) < (float(than) or float("inf"))
