"""An item that takes longer, by far more than the other findings account for."""

from collections.abc import Iterator

from ort_profiles.findings.comparison import MATERIAL, TIMELINE, Comparison, listed
from ort_profiles.findings.slower_op import NOISE_RATIO
from ort_profiles.records import Finding
from ort_profiles.units import duration

MOST_OF = 0.5
LEAST_NAMED = 0.1
"""Of the slowdown."""


def find(comparison: Comparison) -> Iterator[Finding]:
    good, bad = comparison.good, comparison.bad
    # Where samples have shown the slowdown, the profiles need only show half of it.
    least = 1 + max(MATERIAL, (comparison.measured_ratio - 1) / 2) if comparison.measured_ratio else NOISE_RATIO
    if not (comparison.is_worse and 0 < min(least, NOISE_RATIO) * good.time_per_item < bad.time_per_item):
        return
    where, advice, figures = "", "", {"good_ns": round(good.time_per_item), "bad_ns": round(bad.time_per_item)}
    what, before, after = "kernels", good.kernel_time, bad.kernel_time
    if not (before and after):
        what, before, after = "operators", good.operator_time, bad.operator_time
    if before and after:
        where = f" All {what} together went {comparison.change(before, after)}"
        if after - before >= MOST_OF * comparison.slowdown:
            where += f", which is most of it.{_largest_parts(comparison)}"
            advice = "" if comparison.measured_ratio else "To rule out a busy machine, use `ort-bisect compare`."
        else:
            where += f", so most of the time was {comparison.worded('lost', 'won')} between them."
            advice, figures["between_ns"] = TIMELINE, round(comparison.slowdown - (after - before))
    text = f"The whole went {comparison.change(good.time_per_item, bad.time_per_item)}.{where}"
    yield comparison.finding("slower-overall", "item", text, advice, None, **figures)


def _largest_parts(comparison: Comparison) -> str:
    timed = (each for each in comparison.operators if each.is_timed and not each.gained)
    costs = sorted(((each.costs[1].median - each.costs[0].median, each.op_type) for each in timed), reverse=True)
    parts = [f"{name} ({duration(cost)})" for cost, name in costs[:3] if cost >= LEAST_NAMED * comparison.slowdown]
    return f" The largest parts: {listed(parts)}." if parts else ""
