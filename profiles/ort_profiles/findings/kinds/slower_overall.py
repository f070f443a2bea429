"""An item that takes longer, by far more than the other findings account for."""

from collections.abc import Iterator

from ort_common.sentences import NOTHING, Sentence, joined, listed, named, public, say
from ort_profiles.findings.comparison import MATERIAL, TIMELINE, Comparison
from ort_profiles.findings.kind import FindingKind, SourceArea
from ort_profiles.findings.kinds.slower_op import NOISE_RATIO
from ort_profiles.findings.side import Side
from ort_profiles.intervals import busy
from ort_profiles.records import Finding
from ort_profiles.slices import GPU_WORK
from ort_profiles.units import duration

MOST_OF = 0.5
LEAST_NAMED = 0.1
"""Of the slowdown."""
LAUNCH_OVER_OTHERS = 1.12
"""How much more than the other operators' a launch must have slowed. A slow process slows them all alike."""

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
    whole = say("With profiling on, the whole") if comparison.measured_ratio else say("The whole")
    sentences = [
        say("{whole} went {change}.", whole=whole, change=comparison.change(good.time_per_item, bad.time_per_item))
    ]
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
            sentences.append(_slower_launch(comparison))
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


def _slower_launch(comparison: Comparison) -> Sentence:
    """A GPU that mostly waits for work holds no node up, so a node's time there is what its launch costs."""
    timed, sides = comparison.timed_item, (comparison.good, comparison.bad)
    if not (timed and comparison.measured_slowdown and all(_waits_for_work(side, timed) for side in sides)):
        return NOTHING
    launching = [each for each in comparison.operators if not each.is_timed and not each.gained]
    all_before, all_after = (sum(each.costs[side].median for each in launching) for side in (0, 1))
    for operator in sorted(launching, key=lambda each: each.costs[0].median - each.costs[1].median):
        before, after = (cost.median for cost in operator.costs)
        if not 0 < before < all_before:
            continue
        others = (all_after - after) / (all_before - before)
        usual = max(others, 1) * before
        if after >= LAUNCH_OVER_OTHERS * usual and after - usual >= MOST_OF * comparison.measured_slowdown:
            return say(
                "The GPU mostly waits for work. Launching {op_type} {slowed}, against {others:.2f}x for the "
                "other operators.",
                op_type=named(operator.op_type),
                slowed=comparison.slowed(before, after),
                others=1 / others if comparison.is_gain else others,
            )
    return NOTHING


def _waits_for_work(side: Side, timed_item: float) -> bool:
    """Only where one thread feeds the GPU. Several hold each other up, however idle it is."""
    is_one_thread = len(side.spans) == 1 and set(side.callers.values()) == {1}
    return is_one_thread and 0 < busy(side.gpu_work(*GPU_WORK)) / side.items < MOST_OF * timed_item
