"""An item that takes longer, by far more than the other findings account for."""

from collections.abc import Iterator

from ort_profiles.findings.comparison import MATERIAL, Comparison, change
from ort_profiles.findings.slower_op import NOISE_RATIO
from ort_profiles.records import Finding

MOST_OF = 0.5


def find(comparison: Comparison) -> Iterator[Finding]:
    good, bad = comparison.good, comparison.bad
    is_refuted = comparison.measured_ratio is not None and comparison.measured_ratio < 1 + MATERIAL
    if is_refuted or not 0 < NOISE_RATIO * good.time_per_item < bad.time_per_item:
        return
    where, advice = "", "Profile both sides with Nsight Systems, or time them with `ort-bisect compare`."
    what, before, after = "kernels", good.kernel_time, bad.kernel_time
    if not (before and after):
        what, before, after = "operators", good.operator_time, bad.operator_time
    if before and after:
        where = f" All {what} together went {change(before, after)}"
        if after - before >= MOST_OF * comparison.slowdown:
            where += ", which is most of it."
            advice = "Check the threads, the clock speed and what else ran on the machine, or use `ort-bisect compare`."
        else:
            where += ", so most of the time was lost between them."
            advice = "Look at the gaps in the timeline of `ort-bisect report`."
    text = f"The whole went {change(good.time_per_item, bad.time_per_item)}.{where}"
    yield comparison.finding(
        "slower-overall", "item", text, advice, None, good_ns=round(good.time_per_item), bad_ns=round(bad.time_per_item)
    )
