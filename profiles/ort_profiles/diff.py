"""Why one profile is slower than another."""

from collections.abc import Callable, Iterator

from ort_profiles.findings import (
    changed_setting,
    default_stream,
    graph_changed,
    lost_overlap,
    provider_fallback,
    slower_kernel,
    slower_op,
)
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.side import LAUNCHING_PROVIDERS
from ort_profiles.profiles import load_profile
from ort_profiles.records import Finding
from ort_profiles.slices import Kind, Profile
from ort_profiles.store import Store

FINDERS: tuple[Callable[[Comparison], Iterator[Finding]], ...] = (
    provider_fallback.find,
    lost_overlap.find,
    default_stream.find,
    changed_setting.find,
    graph_changed.find,
    slower_kernel.find,
    slower_op.find,
)
"""Findings of equal cost keep this order, causes before their effects."""


def diff_profiles(store: Store, good: str, bad: str, *, measured_ratio: float | None = None) -> list[Finding]:
    return diff(load_profile(store, good), load_profile(store, bad), measured_ratio=measured_ratio)


def diff(good: Profile, bad: Profile, *, measured_ratio: float | None = None) -> list[Finding]:
    """Findings, most important first.

    `measured_ratio` is bad's time over good's, where samples have measured it. It tells changes from noise.
    """
    comparison = Comparison(good, bad, measured_ratio)
    return sorted((finding for find in FINDERS for finding in find(comparison)), key=_importance, reverse=True)


def blind_spots(good: Profile, bad: Profile) -> list[str]:
    """What these profiles cannot show, so that no finding is not taken for no change."""
    kinds = [{kind for kind in (Kind.NODE, Kind.KERNEL) if len(side.select(kind))} for side in (good, bad)]
    notes = []
    if not kinds[0] & kinds[1]:
        notes.append("The two profiles share no steady-state node or kernel times. Profile both sides the same way.")
    on_gpu = any(label.provider in LAUNCHING_PROVIDERS for label in (*good.labels, *bad.labels))
    if on_gpu and Kind.KERNEL not in kinds[0] & kinds[1]:
        notes.append(
            "On a GPU, ORT's node times are only launch times, so they were not compared. Kernels, streams and "
            "overlap need Nsight Systems: `nsys profile -t cuda,nvtx`."
        )
    return notes


def _importance(finding: Finding) -> tuple[bool, float]:
    """A change of unknown cost comes after those that cost time, and before those that save it."""
    return bool(finding.figures.get("whole_session")), finding.figures.get("cost_ns", 0)
