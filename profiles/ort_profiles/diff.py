"""Why one profile is slower or faster than another."""

import math
from dataclasses import dataclass

from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kinds import FINDERS, as_gain, is_loss, slower_op, slower_overall
from ort_profiles.findings.likeness import why_not_comparable
from ort_profiles.findings.side import LAUNCHING_PROVIDERS
from ort_profiles.records import Finding
from ort_profiles.slices import Kind, Profile
from ort_profiles.units import duration


@dataclass(frozen=True)
class Difference:
    """All that two profiles say of each other. `dataclasses.asdict` of it is fit for JSON."""

    summary: str
    """Both totals, and whatever stands in for findings where there are none."""
    good_ns: float
    bad_ns: float
    """Time per item; 0 for a profile that shows none."""
    comparable: bool
    findings: list[Finding]
    notes: list[str]


def difference(good: Profile, bad: Profile, *, measured_ratio: float | None = None) -> Difference:
    comparison = Comparison(good, bad, measured_ratio)
    before, after = comparison.good.time_per_item, comparison.bad.time_per_item
    if obstacle := why_not_comparable(comparison):
        totals = " and ".join(duration(total) if total else "an unknown time" for total in (before, after))
        summary = (
            f"Cannot compare these profiles: {obstacle}. An item takes {totals}. Profile the same work both times."
        )
        return Difference(summary, before, after, False, [], [])
    findings = _findings(comparison)
    summary = (
        f"Time went {comparison.change(before, after)}." if before and after else "The profiles mark no items to time."
    )
    if not findings and before and after:
        if max(before, after) > slower_op.NOISE_RATIO * min(before, after):
            summary += " The samples do not bear that out."
        else:
            summary += f" No finding. One profile a side cannot tell less than {slower_op.NOISE_RATIO}x from noise."
    return Difference(summary, before, after, True, findings, blind_spots(good, bad))


def diff(
    good: Profile, bad: Profile, *, measured_ratio: float | None = None, measured_slowdown: float | None = None
) -> list[Finding]:
    """Findings, most important first.

    `measured_ratio` is bad's time over good's, where samples have measured it. It tells changes from noise.
    `measured_slowdown`, the nanoseconds an item lost or gained, is then the whole of which findings' costs are parts.
    """
    return _findings(Comparison(good, bad, measured_ratio, measured_slowdown))


def blind_spots(good: Profile, bad: Profile) -> list[str]:
    """Notes on what these profiles cannot show, lest the lack of a finding be taken for no change."""
    kinds = [{kind for kind in (Kind.NODE, Kind.KERNEL) if len(side.select(kind))} for side in (good, bad)]
    notes = []
    if not kinds[0] & kinds[1]:
        # Where neither has any, they were profiled alike: a model may be all constants.
        advice = " Profile both sides the same way." if any(kinds) else ""
        notes.append(f"The two profiles share no steady-state node or kernel times.{advice}")
    on_gpu = any(label.provider in LAUNCHING_PROVIDERS for label in (*good.labels, *bad.labels))
    if on_gpu and Kind.KERNEL not in kinds[0] & kinds[1]:
        notes.append(
            "On a GPU, ORT's node times are only launch times, so they were not compared. Kernels, streams and "
            "overlap need Nsight Systems: `nsys profile -t cuda,nvtx`."
        )
    return notes


def _findings(comparison: Comparison) -> list[Finding]:
    losses, ratio = _losses(comparison), comparison.measured_ratio
    if comparison.is_worse or (ratio or 0) >= 1:
        return losses
    good, bad = comparison.good.profile, comparison.bad.profile
    back = Comparison(bad, good, ratio and 1 / ratio, comparison.measured_slowdown, is_gain=True)
    if not back.is_worse:
        return losses
    # Kinds that have no opposite, such as a changed graph, are among the gains already.
    found = [*map(as_gain, _losses(back)), *(finding for finding in losses if is_loss(finding))]
    return sorted(found, key=lambda finding: not finding.figures.get("whole_session"))


def _losses(comparison: Comparison) -> list[Finding]:
    found = sorted(
        (finding for finder in FINDERS for finding in finder.find(comparison)), key=_importance, reverse=True
    )
    # A change of unknown cost may explain it all.
    explained = sum(max(0, finding.figures.get("cost_ns", math.inf)) for finding in found)
    is_unexplained = explained < comparison.as_measured(comparison.slowdown) / 3
    return [*found, *slower_overall.find(comparison)] if is_unexplained else found


def _importance(finding: Finding) -> tuple[bool, float]:
    """A sort key. A change of unknown cost comes after those that cost time, and before those that save it."""
    return bool(finding.figures.get("whole_session")), finding.figures.get("cost_ns", 0)
