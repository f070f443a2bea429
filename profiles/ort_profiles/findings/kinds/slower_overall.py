"""An item that takes longer, by far more than the other findings account for."""

from collections.abc import Iterator

from ort_common.sentences import NOTHING, Sentence, joined, listed, named, public, say
from ort_profiles.findings.comparison import MATERIAL, TIMELINE, Comparison
from ort_profiles.findings.kind import FindingKind, SourceArea
from ort_profiles.findings.kinds.slower_op import NOISE_RATIO
from ort_profiles.records import Finding
from ort_profiles.units import duration

MOST_OF = 0.5
LEAST_NAMED = 0.1
"""Of the slowdown."""

KIND = FindingKind(
    name="slower-overall",
    gain="faster-overall",
    points_at=lambda finding: SourceArea.BETWEEN_OPERATORS if "between_ns" in finding.figures else None,
    is_vague=True,
)


def find(comparison: Comparison) -> Iterator[Finding]:
    """`diff` asks this last, and only if the other findings explain little."""
    good, bad = comparison.good, comparison.bad
    # Where samples have shown the slowdown, the profiles need only show half of it.
    least = 1 + max(MATERIAL, (comparison.measured_ratio - 1) / 2) if comparison.measured_ratio else NOISE_RATIO
    if not (comparison.is_worse and 0 < min(least, NOISE_RATIO) * good.time_per_item < bad.time_per_item):
        return
    sentences = [say("The whole went {change}.", change=comparison.change(good.time_per_item, bad.time_per_item))]
    advice, figures = NOTHING, {"good_ns": round(good.time_per_item), "bad_ns": round(bad.time_per_item)}
    work, before, after = say("kernels"), good.kernel_time, bad.kernel_time
    if not (before and after):
        work, before, after = say("operators"), good.operator_time, bad.operator_time
    if before and after:
        together = say("All {work} together went {change}", work=work, change=comparison.change(before, after))
        if after - before >= MOST_OF * comparison.slowdown:
            sentences += [say("{together}, which is most of it.", together=together), _largest_parts(comparison)]
            if not comparison.measured_ratio:
                advice = say("To rule out a busy machine, use `ort-bisect compare`.")
        else:
            lost = comparison.worded("lost", "won")
            sentences += [say("{together}, so most of the time was {lost} between them.", together=together, lost=lost)]
            advice, figures["between_ns"] = TIMELINE, round(comparison.slowdown - (after - before))
    yield comparison.finding(KIND, say("item"), joined(sentences), advice, None, **figures)


def _largest_parts(comparison: Comparison) -> Sentence:
    timed = (each for each in comparison.operators if each.is_timed and not each.gained)
    costs = sorted(((each.costs[1].median - each.costs[0].median, each.op_type) for each in timed), reverse=True)
    parts = [
        say("{op_type} ({cost})", op_type=named(op_type), cost=public(duration(cost)))
        for cost, op_type in costs[:3]
        if cost >= LEAST_NAMED * comparison.slowdown
    ]
    return say("The largest parts: {parts}.", parts=listed(parts)) if parts else NOTHING
