"""Copies or stages that ran side by side now take turns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ort_common.sentences import joined, public, say
from ort_profiles.findings.comparison import TIMELINE, Comparison
from ort_profiles.findings.kind import Cause, FindingKind, SourceArea
from ort_profiles.findings.kinds.slower_kernel import kernel_verdict
from ort_profiles.findings.side import Side
from ort_profiles.intervals import busy
from ort_profiles.records import Finding
from ort_profiles.slices import Kind, Timings

KIND = FindingKind(
    name="lost-overlap", gain="gained-overlap", cause=Cause.SCHEDULING, points_at=lambda _: SourceArea.STREAMS
)

LEAST_FALL = 0.35
"""Of the overlap that was possible. Scheduling alone moves it by less."""
LEAST_COST = 0.1
"""Of an item's time."""


@dataclass(frozen=True)
class Overlap:
    """Nanoseconds per item."""

    achieved: float
    possible: float
    """If all but the longest activity were hidden behind it."""
    whole: float
    """What the reported share is a share of."""

    @property
    def share(self) -> float:
        return self.achieved / self.whole


def copy_overlap(side: Side, kind: Kind) -> Overlap | None:
    """Of copies with kernels on the same GPU."""
    copies, kernels = (
        dict(side.profile.grouped(side.gpu_work(each), lambda label: label.device)) for each in (kind, Kind.KERNEL)
    )
    parts = [_overlap((copies[device], kernels[device]), side.items) for device in copies.keys() & kernels.keys()]
    overlaps = [part for part in parts if part]
    if not overlaps:
        return None
    copying = sum(busy(each) for each in copies.values()) / side.items
    return Overlap(sum(each.achieved for each in overlaps), sum(each.possible for each in overlaps), copying)


def _kernel_overlap(side: Side) -> Overlap | None:
    stages = side.profile.grouped(side.gpu_work(Kind.KERNEL), lambda label: label.stage)
    return _overlap([timings for _, timings in stages], side.items) if side.profile.one_clock else None


def _stage_overlap(side: Side) -> Overlap | None:
    """Only on the CPU: on a GPU a stage that waits for its turn looks busy."""
    if (
        side.kernels
        or not side.profile.one_clock
        or not all(n.is_timed for nodes in side.nodes.values() for n in nodes)
    ):
        return None
    return _overlap(list(side.spans.values()), side.items)


def _overlap(activities: Sequence[Timings], items: int) -> Overlap | None:
    alone = [busy(activity) for activity in activities]
    possible = sum(alone) - max(alone, default=0)
    if not possible:
        return None
    return Overlap((sum(alone) - busy(*activities)) / items, possible / items, possible / items)


_MEASURES: dict[str, tuple[Callable[[Side], Overlap | None], str]] = {
    "upload": (lambda side: copy_overlap(side, Kind.UPLOAD), "uploads and kernels"),
    "download": (lambda side: copy_overlap(side, Kind.DOWNLOAD), "downloads and kernels"),
    "kernel": (_kernel_overlap, "the stages' kernels"),
    "stage": (_stage_overlap, "the stages"),
}


def find(comparison: Comparison) -> Iterator[Finding]:
    for subject, (measure, who) in _MEASURES.items():
        good, bad = measure(comparison.good), measure(comparison.bad)
        if good is None or bad is None:
            continue
        # Judged against what was possible, since faster kernels or a slower bus also leave less to hide behind.
        fall = good.achieved / good.possible - bad.achieved / bad.possible
        cost = fall * min(good.possible, bad.possible)
        if fall >= LEAST_FALL and cost >= LEAST_COST * min(comparison.good.time_per_item, comparison.bad.time_per_item):
            was, now = comparison.in_order(good.share, bad.share)
            text = say(
                "{subject} overlap {fell} from {was:.0%} to {now:.0%}: {who} now {take_turns}.",
                subject=public(subject.capitalize()),
                fell=comparison.worded("fell", "rose"),
                was=was,
                now=now,
                who=public(who),
                take_turns=comparison.worded("take turns", "run side by side"),
            )
            yield comparison.finding(
                KIND,
                public(subject),
                joined([text, comparison.part_of_slowdown(cost), kernel_verdict(comparison)]),
                TIMELINE,
                cost,
                good_overlap=round(good.share, 4),
                bad_overlap=round(bad.share, 4),
            )
