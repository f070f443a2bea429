"""One module for each kind of finding. To add one, write its `KIND` and `find`, and list it in `FINDERS`.

`find` looks only for what got worse. For a speed-up it is called with the sides swapped, so word it with
`Comparison.worded`, and give its `KIND` a name for the gain.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from ort_common.sentences import NOTHING
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kind import FindingKind, Pointer
from ort_profiles.findings.kinds import (
    changed_setting,
    default_stream,
    graph_changed,
    lost_overlap,
    lost_parallelism,
    measured,
    provider_fallback,
    slower_kernel,
    slower_load,
    slower_op,
    slower_overall,
)
from ort_profiles.records import Finding


class FindingModule(Protocol):
    KIND: FindingKind

    def find(self, comparison: Comparison) -> Iterator[Finding]: ...


FINDERS: tuple[FindingModule, ...] = (
    provider_fallback,
    lost_overlap,
    lost_parallelism,
    default_stream,
    changed_setting,
    graph_changed,
    slower_load,
    slower_kernel,
    slower_op,
)
"""Findings of equal cost keep this order, causes before their effects."""

KINDS = (*(finder.KIND for finder in FINDERS), slower_overall.KIND, *measured.KINDS)

_BY_NAME = {name: kind for kind in KINDS for name in (kind.name, kind.gain) if name}
_OTHER_SIDE = {"good": "bad", "bad": "good"}


def kind_of(finding: Finding) -> FindingKind:
    """A loss and its gain are one kind. A stored kind that is not known points at nothing."""
    return _BY_NAME.get(finding.kind) or FindingKind(name=finding.kind, points_at=lambda _: None)


def pointer_of(finding: Finding) -> Pointer | None:
    return kind_of(finding).points_at(finding)


def is_gain(finding: Finding) -> bool:
    return finding.kind == kind_of(finding).gain


def is_loss(finding: Finding) -> bool:
    """A kind that has no opposite, such as a changed graph, is neither a loss nor a gain."""
    return kind_of(finding).gain is not None and not is_gain(finding)


def as_gain(finding: Finding) -> Finding:
    """A loss that was found with the sides swapped, as the gain that it is. Its text must be worded so already."""
    figures = {
        re.sub("^(good|bad)", lambda side: _OTHER_SIDE[side[0]], key): -value if key == "cost_ns" else value
        for key, value in finding.figures.items()
    }
    return replace(finding, kind=kind_of(finding).gain or finding.kind, advice=NOTHING, figures=figures)
