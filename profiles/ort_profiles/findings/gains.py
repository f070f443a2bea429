"""A change for the better is found as the change for the worse the other way round, and then turned to face forward."""

import re
from dataclasses import replace

from ort_profiles.records import Finding

GAINS = {
    "provider-fallback": "provider-regained",
    "lost-overlap": "gained-overlap",
    "default-stream": "off-default-stream",
    "slower-op": "faster-op",
    "slower-kernel": "faster-kernel",
    "slower-overall": "faster-overall",
    "slower-load": "faster-load",
    "slower-first": "faster-first",
    "more-memory": "less-memory",
    "more-cpu": "less-cpu",
    "leak": "less-leak",
}
_LOSSES = {gain: loss for loss, gain in GAINS.items()}
_OTHER_SIDE = {"good": "bad", "bad": "good"}


def as_gain(finding: Finding) -> Finding:
    """Its text must already be worded as a gain."""
    figures = {
        re.sub("^(good|bad)", lambda side: _OTHER_SIDE[side[0]], key): -value if key == "cost_ns" else value
        for key, value in finding.figures.items()
    }
    return replace(finding, kind=GAINS.get(finding.kind, finding.kind), advice="", figures=figures)


def as_loss(kind: str) -> str:
    """The kind of the same change for the worse."""
    return _LOSSES.get(kind, kind)
