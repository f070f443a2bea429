"""A session that is made anew again and again takes longer to make."""

from collections.abc import Iterator

from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.slower_op import NOISE_RATIO
from ort_profiles.records import Finding


def find(comparison: Comparison) -> Iterator[Finding]:
    for good_stage, stage in comparison.stages:
        good, bad = comparison.good.reloading.get(good_stage), comparison.bad.reloading.get(stage)
        if not (good and bad):
            continue
        cost = bad.median - good.median
        if comparison.is_material(cost) and comparison.is_slower(good, bad, NOISE_RATIO):
            yield comparison.finding(
                "slower-load",
                "session",
                f"Making the session anew{comparison.in_stage(stage)} {comparison.slowed(good.median, bad.median)}."
                f"{comparison.part_of_slowdown(cost)}",
                "To see what in loading changed, compare the two with --metric load.",
                cost,
                stage=stage,
                good_ns=round(good.median),
                bad_ns=round(bad.median),
            )
