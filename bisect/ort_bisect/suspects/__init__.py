"""Which commits to build first. A weight steers the search; only measurement convicts."""

from ort_bisect.suspects.weights import Suspect, weigh

__all__ = ["Suspect", "weigh"]
