"""A GPU kernel that takes longer, or that was replaced by a slower one."""

from collections.abc import Iterator

from ort_profiles.findings.comparison import SHRINK, Comparison, listed
from ort_profiles.findings.side import Cost
from ort_profiles.records import Finding

NOISE_RATIO = 1.15
"""Kernels repeat closely, but share the GPU with whatever overlaps them."""


def find(comparison: Comparison) -> Iterator[Finding]:
    for stage, good, bad in comparison.kernels():
        # Work that only moved from one kernel to another is no slowdown.
        if not comparison.is_material(Cost.total(bad.values()).median - Cost.total(good.values()).median):
            continue
        for name in (name for name in bad if name in good):
            yield from _if_slower(comparison, stage, {name: good[name]}, {name: bad[name]})
        gone = {name: cost for name, cost in good.items() if name not in bad}
        yield from _if_slower(comparison, stage, gone, {name: cost for name, cost in bad.items() if name not in good})


def kernel_verdict(comparison: Comparison) -> str:
    """A sentence for other findings, where it rules the kernels out."""
    if not (comparison.good.kernels and comparison.bad.kernels) or any(find(comparison)):
        return ""
    good, bad = comparison.good.kernel_time, comparison.bad.kernel_time
    slower = comparison.worded("slower", "faster")
    return "" if comparison.is_material(bad - good) else f" Kernels are no {slower}: {comparison.change(good, bad)}."


def _if_slower(
    comparison: Comparison, stage: str | None, good: dict[str, Cost], bad: dict[str, Cost]
) -> Iterator[Finding]:
    before, after = Cost.total(good.values()), Cost.total(bad.values())
    cost = after.median - before.median
    if not (comparison.is_material(cost) and comparison.is_slower(before, after, NOISE_RATIO)):
        return
    old, new = (sorted(side, key=lambda name: -side[name].median) for side in (good, bad))
    where, (earlier, later) = comparison.in_stage(stage), comparison.in_order(old, new)
    times = comparison.change(before.median, after.median)
    if old == new:
        were, are = comparison.in_order(round(before.calls), round(after.calls))
        launches = f", in {are} launches where there were {were}" if were != are else ""
        text = f"Kernel {listed(new)}{where} {comparison.slowed(before.median, after.median)}{launches}."
    elif old:
        text = f"Kernel {listed(later, 2)}{where} replaced {listed(earlier, 2)}: {times}."
    else:
        text = f"Kernel {listed(new, 2)}{where} is {comparison.worded('new', 'gone')}: {times}."
    yield comparison.finding(
        "slower-kernel",
        new[0],
        text + comparison.part_of_slowdown(cost),
        SHRINK,
        cost,
        stage=stage,
        good_ns=round(before.median),
        bad_ns=round(after.median),
        good_kernels=old,
        bad_kernels=new,
    )
