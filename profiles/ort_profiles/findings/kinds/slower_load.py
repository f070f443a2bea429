"""A session that is made anew again and again takes longer to make."""

from collections.abc import Iterator

from ort_common.sentences import joined, say
from ort_profiles.findings.comparison import Comparison, stage_figure
from ort_profiles.findings.kind import FindingKind, mechanism_of
from ort_profiles.findings.kinds.slower_op import NOISE_RATIO
from ort_profiles.records import Finding

KIND = FindingKind(name="slower-load", gain="faster-load", points_at=mechanism_of)


def find(comparison: Comparison) -> Iterator[Finding]:
    for good_stage, stage in comparison.stages:
        good, bad = comparison.good.reloading.get(good_stage), comparison.bad.reloading.get(stage)
        if not (good and bad):
            continue
        cost = bad.median - good.median
        if comparison.is_material(cost) and comparison.is_slower(good, bad, NOISE_RATIO):
            where, slowed = comparison.in_stage(stage), comparison.slowed(good.median, bad.median)
            text = say("Making the session anew{where} {slowed}.", where=where, slowed=slowed)
            yield comparison.finding(
                KIND,
                say("session"),
                joined([text, comparison.part_of_slowdown(cost)]),
                say("To see what in loading changed, compare the two with --metric load."),
                cost,
                stage=stage_figure(stage),
                good_ns=round(good.median),
                bad_ns=round(bad.median),
            )
