"""Which commits to build first. A weight steers the search; only measurement convicts."""

from ort_bisect.suspects.evidence import Evidence
from ort_bisect.suspects.weights import Ranking, Suspect, rank

__all__ = ["Evidence", "Ranking", "Suspect", "rank"]
