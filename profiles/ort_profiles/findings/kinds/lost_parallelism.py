"""Nodes of one run, or runs of one session, that ran side by side now take turns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ort_common.sentences import joined, public, say
from ort_profiles.findings.comparison import TIMELINE, Comparison, stage_figure
from ort_profiles.findings.kinds import lost_overlap
from ort_profiles.findings.side import LAUNCHING_PROVIDERS, LEAST_AT_ONCE, Side
from ort_profiles.intervals import busy
from ort_profiles.records import Finding
from ort_profiles.slices import Kind

KIND = lost_overlap.KIND

LEAST_FALL = 2 / 3
"""Of the work that ran in parallel, beyond one at a time."""


class Work(NamedTuple):
    at_once: float
    """How many are at work on average while any is."""
    working: float
    """The time per item in which any is at work."""
    between: float = 0
    """The time per item in which a run goes on with no node at work."""
    threads: int = 1
    """How many threads a run's nodes usually use. Unlike `at_once`, this shows on a busy machine too."""


def find(comparison: Comparison) -> Iterator[Finding]:
    if comparison.slowdown < lost_overlap.LEAST_COST * comparison.good.time_per_item:
        return
    for subject, who, measure in (("node", "Independent nodes", _nodes), ("caller", "The session's callers", _runs)):
        for good_stage, stage in comparison.stages:
            good, bad = measure(comparison.good, good_stage), measure(comparison.bad, stage)
            if good and bad and _take_turns(good, bad):
                yield from _if_material(comparison, subject, who, stage, good, bad)


def _take_turns(good: Work, bad: Work) -> bool:
    has_fallen = good.at_once >= LEAST_AT_ONCE and good.at_once - bad.at_once >= LEAST_FALL * (good.at_once - 1)
    return has_fallen or good.threads > bad.threads == 1


def _if_material(
    comparison: Comparison, subject: str, who: str, stage: str | None, good: Work, bad: Work
) -> Iterator[Finding]:
    cost, details = max(0, bad.working * (1 - bad.at_once / good.at_once)), []
    if good.threads != bad.threads:
        before, after = comparison.in_order(good.threads, bad.threads)
        details.append(say("A run's threads went from {before} to {after}.", before=before, after=after))
    # The executor that runs them in turn is also what keeps them waiting.
    if comparison.is_material(bad.between - good.between):
        cost += bad.between - good.between
        change = comparison.change(good.between, bad.between)
        details.append(say("The time between nodes went {change}.", change=change))
    if not comparison.is_material(cost):
        return
    was, now = comparison.in_order(good.at_once, bad.at_once)
    text = say(
        "{who}{where} {no_longer} run in parallel: {now:.1f} at the same time, {down} from {was:.1f}.",
        who=public(who),
        where=comparison.in_stage(stage),
        no_longer=comparison.worded("no longer", "now"),
        now=now,
        down=comparison.worded("down", "up"),
        was=was,
    )
    yield comparison.finding(
        KIND,
        public(subject),
        joined([text, *details, comparison.part_of_slowdown(cost)]),
        TIMELINE,
        cost,
        stage=stage_figure(stage),
        good_at_once=round(good.at_once, 2),
        bad_at_once=round(bad.at_once, 2),
    )


def _nodes(side: Side, stage: str | None) -> Work | None:
    nodes = side.profile.select(
        Kind.NODE, where=lambda label: label.stage == stage and label.provider not in LAUNCHING_PROVIDERS
    )
    runs = side.runs.get(stage)
    if runs is None or not (working := busy(nodes)):
        return None
    by_thread = [own for _, own in side.profile.grouped(nodes, lambda label: label.thread)]
    # Runs that overlap, from several callers of one session, are no parallelism inside a run.
    at_once = max(1.0, sum(map(busy, by_thread)) / working / side.callers[stage])
    _, threads = np.unique(np.concatenate([np.unique(own["item"]) for own in by_thread]), return_counts=True)
    return Work(at_once, working / len(runs), max(0, busy(runs) - working) / len(runs), int(np.median(threads)))


def _runs(side: Side, stage: str | None) -> Work | None:
    runs = side.runs.get(stage)
    return None if runs is None else Work(side.callers[stage], busy(runs) / len(runs))
