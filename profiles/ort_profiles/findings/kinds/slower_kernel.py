"""A GPU kernel that takes longer, or that was replaced by a slower one."""

from collections.abc import Iterator

from ort_common.sentences import NOTHING, Sentence, joined, listed, named, say
from ort_profiles.findings.comparison import SHRINK, Comparison, stage_figure
from ort_profiles.findings.kind import Cause, FindingKind, GpuKernel, names_in
from ort_profiles.findings.side import Cost
from ort_profiles.records import Finding

NOISE_RATIO = 1.15
"""Kernels repeat closely, but share the GPU with whatever overlaps them."""

KIND = FindingKind(
    name="slower-kernel",
    gain="faster-kernel",
    cause=Cause.OPERATORS,
    points_at=lambda finding: GpuKernel(finding.subject, names_in(finding, "good_kernels", "bad_kernels")),
)


def find(comparison: Comparison) -> Iterator[Finding]:
    for stage, good, bad in comparison.kernels():
        # Work that only moved from one kernel to another is no slowdown.
        if not comparison.is_material(Cost.total(bad.values()).median - Cost.total(good.values()).median):
            continue
        for name in (name for name in bad if name in good):
            yield from _if_slower(comparison, stage, {name: good[name]}, {name: bad[name]})
        gone = {name: cost for name, cost in good.items() if name not in bad}
        yield from _if_slower(comparison, stage, gone, {name: cost for name, cost in bad.items() if name not in good})


def kernel_verdict(comparison: Comparison) -> Sentence:
    """A sentence for other findings, where it rules the kernels out."""
    if not (comparison.good.kernels and comparison.bad.kernels) or any(find(comparison)):
        return NOTHING
    good, bad = comparison.good.kernel_time, comparison.bad.kernel_time
    if comparison.is_material(bad - good):
        return NOTHING
    slower, change = comparison.worded("slower", "faster"), comparison.change(good, bad)
    return say("Kernels are no {slower}: {change}.", slower=slower, change=change)


def _if_slower(
    comparison: Comparison, stage: str | None, good: dict[str, Cost], bad: dict[str, Cost]
) -> Iterator[Finding]:
    before, after = Cost.total(good.values()), Cost.total(bad.values())
    cost = after.median - before.median
    if not (comparison.is_material(cost) and comparison.is_slower(before, after, NOISE_RATIO)):
        return
    old, new = (_dearest_first(side) for side in (good, bad))
    earlier, later = comparison.in_order(old, new)
    change = comparison.change(before.median, after.median)
    if old == new:
        kernels, happened = new, comparison.slowed(before.median, after.median)
        were, are = comparison.in_order(round(before.calls), round(after.calls))
        if were != are:
            happened = say("{slowed}, in {are} launches where there were {were}", slowed=happened, are=are, were=were)
    elif old:
        kernels, happened = later, say("replaced {kernels}: {change}", kernels=listed(earlier, 2), change=change)
    else:
        kernels, happened = new, say("is {new}: {change}", new=comparison.worded("new", "gone"), change=change)
    where = comparison.in_stage(stage)
    text = say("Kernel {kernels}{where} {happened}.", kernels=listed(kernels, 2), where=where, happened=happened)
    yield comparison.finding(
        KIND,
        new[0],
        joined([text, comparison.part_of_slowdown(cost)]),
        SHRINK,
        cost,
        stage=stage_figure(stage),
        good_ns=round(before.median),
        bad_ns=round(after.median),
        good_kernels=old,
        bad_kernels=new,
    )


def _dearest_first(kernels: dict[str, Cost]) -> list[Sentence]:
    return [named(name) for name in sorted(kernels, key=lambda name: -kernels[name].median)]
