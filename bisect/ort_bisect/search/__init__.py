"""The search. It is pure: given a line of candidates and what was observed, it returns what to do next.

From all samples so far, `belief.py` gives the chance of a step between each two neighbours. `figures.py` then builds
or measures again, whichever tells more for its cost. The samples that led to a pair are never used to confirm it.
"""

from ort_bisect.search.model import Answer, Block, Build, Conclusion, Found, Line, Measure, Observations, Purpose
from ort_bisect.search.policy import decide

__all__ = ["Answer", "Block", "Build", "Conclusion", "Found", "Line", "Measure", "Observations", "Purpose", "decide"]
