"""The search. It is pure: given a line of candidates and what was observed, it returns what to do next.

docs/search.md explains the method.
"""

from ort_bisect.search.model import Answer, Block, Build, Conclusion, Found, Line, Measure, Observations, Purpose
from ort_bisect.search.policy import decide

__all__ = ["Answer", "Block", "Build", "Conclusion", "Found", "Line", "Measure", "Observations", "Purpose", "decide"]
