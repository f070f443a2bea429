"""Whether two profiles are of the same work at all."""

import re
from collections.abc import Hashable, Iterable

from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.side import Node

LEAST_SHARED = 0.3


def why_not_comparable(comparison: Comparison) -> str | None:
    good, bad = comparison.good, comparison.bad
    if good.nodes and bad.nodes:
        if not comparison.operators:
            return "no stage of one matches a stage of the other"
        sides = [[node for nodes in side.nodes.values() for node in nodes] for side in (good, bad)]
        by_shape = all(any(node.shape for node in nodes) for nodes in sides)
        one, other = ([_marks(node, by_shape) for node in nodes] for nodes in sides)
        # One side is enough, since a whole graph can become a single TensorRT node.
        if max(_share(one, other), _share(other, one)) < LEAST_SHARED:
            return "few of their nodes have the same name or inputs, so they are of different models"
    elif good.kernels and bad.kernels:
        same_stages = good.profile.stages and set(good.profile.stages) == set(bad.profile.stages)
        old, new = ({name for kernels in side.kernels.values() for name in kernels} for side in (good, bad))
        if not same_stages and len(old & new) < LEAST_SHARED * max(len(old), len(new)):
            return "they share neither their stages nor many kernels, so they are of different programs"
    else:
        return "they share no steady-state node or kernel times"
    return None


def _marks(node: Node, by_shape: bool) -> set[Hashable]:
    """What a node is known by on the other side: its name and type, or else its first input's shape."""
    first_input = re.search(r"\[[\d,]+\]", node.shape or "")
    return {(node.name, node.op_type), first_input[0]} if by_shape and first_input else {node.name, node.op_type}


def _share(parts: list[set[Hashable]], among: Iterable[set[Hashable]]) -> float:
    known = set().union(*among)
    return sum(not part.isdisjoint(known) for part in parts) / len(parts)
