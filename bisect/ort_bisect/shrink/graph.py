"""The nodes of all of a workload's stages, as numbers. A node comes after those that it reads."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

Cut = frozenset[int]
"""The nodes that are kept."""


@dataclass(frozen=True)
class NodeGraph:
    producers: Sequence[Cut]
    """For each node, those of its own stage whose results it reads."""
    kinds: Sequence[Hashable]
    """Equal for nodes that do the same to the same sort of input, as in a model's repeated layers."""

    @cached_property
    def nodes(self) -> Cut:
        return frozenset(range(len(self.producers)))

    @cached_property
    def consumers(self) -> Sequence[Cut]:
        readers: list[set[int]] = [set() for _ in self.producers]
        for node, producers in enumerate(self.producers):
            for producer in producers:
                readers[producer].add(node)
        return [frozenset(each) for each in readers]

    def upstream(self, start: Iterable[int]) -> Cut:
        """These nodes and all that they depend on."""
        return frozenset().union(*_rings(start, self.nodes, self.producers))

    def connected(self, start: Iterable[int], among: Cut) -> Cut:
        """These nodes and all that are joined to them within `among`."""
        return frozenset().union(*_rings(start, among, self.producers, self.consumers))

    def with_paths(self, ends: Cut, among: Cut) -> Cut:
        """These nodes and those on a path from one of them to another."""
        above, below = (frozenset().union(*_rings(ends, among, way)) for way in (self.producers, self.consumers))
        return above & below

    def by_nearness(self, start: Cut, among: Cut) -> list[int]:
        """The other nodes of `among`: neighbours first, and last those that no path leads to."""
        near = [node for ring in _rings(start, among, self.producers, self.consumers) for node in sorted(ring)]
        return [*near[len(start) :], *sorted(among.difference(near))]


def _rings(start: Iterable[int], among: Cut, *ways: Sequence[Cut]) -> Iterator[Cut]:
    """A breadth-first search: the start, then the nodes one step away, and so on."""
    ring = frozenset(start)
    seen = set(ring)
    while ring:
        yield ring
        ring = frozenset(other for node in ring for way in ways for other in way[node] if other in among) - seen
        seen |= ring
