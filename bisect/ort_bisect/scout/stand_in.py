"""What runs in the workload's place while a search is scouted."""

from typing import NamedTuple

from ort_harness.plan import Plan

LEAST_SHARE = 0.6
"""Of the change between the ends, how much must lie in the part that stands in for the whole."""
ITEMS = 3
"""How many of the workload's inputs a stand-in goes through."""


class StandIn(NamedTuple):
    plan: Plan
    description: str
