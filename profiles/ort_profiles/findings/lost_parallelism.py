"""Nodes of one session that ran side by side now take turns."""

from collections.abc import Iterator

from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.lost_overlap import LEAST_COST
from ort_profiles.findings.side import LAUNCHING_PROVIDERS, Side
from ort_profiles.intervals import busy
from ort_profiles.records import Finding
from ort_profiles.slices import Kind

LEAST_AT_ONCE = 1.15
LEAST_FALL = 2 / 3
"""Of what ran beside the first node."""


def find(comparison: Comparison) -> Iterator[Finding]:
    for good_stage, stage in comparison.stages:
        good, bad = _nodes_at_once(comparison.good, good_stage), _nodes_at_once(comparison.bad, stage)
        if not (good and bad and good[0] >= LEAST_AT_ONCE and good[0] - bad[0] >= LEAST_FALL * (good[0] - 1)):
            continue
        cost = bad[1] * (1 - bad[0] / good[0])
        if comparison.is_material(cost) and comparison.slowdown >= LEAST_COST * comparison.good.time_per_item:
            yield comparison.finding(
                "lost-overlap",
                "node",
                f"Nodes{comparison.in_stage(stage)} now take turns: {bad[0]:.1f} run at once, down from {good[0]:.1f}."
                f"{comparison.part_of_slowdown(cost)}",
                "Try execution_mode=sequential with more intra-op threads, or give each branch a session of its own.",
                cost,
                stage=stage,
                good_at_once=round(good[0], 2),
                bad_at_once=round(bad[0], 2),
            )


def _nodes_at_once(side: Side, stage: str | None) -> tuple[float, float] | None:
    """How many of a run's nodes are at work on average while any is, and for how long an item any is."""
    nodes = side.profile.select(
        Kind.NODE, where=lambda label: label.stage == stage and label.provider not in LAUNCHING_PROVIDERS
    )
    runs = side.runs.get(stage)
    if runs is None or not (working := busy(nodes)):
        return None
    threads = sum(busy(own) for _, own in side.profile.grouped(nodes, lambda label: label.thread))
    # Runs that overlap, from several callers of one session, are no parallelism inside a run.
    callers = max(1.0, runs["dur"].sum() / max(1, busy(runs)))
    return max(1.0, threads / working / callers), working / len(runs)
