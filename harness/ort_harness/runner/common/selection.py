"""Chooses the calls of a stage to keep. The hook and the shim choose in each process, and the parent among those."""

from __future__ import annotations

import bisect
import math
from typing import Tuple

Rank = Tuple[float, int]
"""The priority and the digest of a call's inputs."""


class Selection:
    """The first calls, and the distinct calls of lowest rank. The latter are the same in whatever order calls come."""

    def __init__(self, first_calls: float, first_bytes: float, most_calls: float, most_bytes: float) -> None:
        self._first_calls_left, self._first_bytes_left = first_calls, min(first_bytes, most_bytes)
        self._most_calls, self._bytes_left = most_calls, most_bytes
        self._first: set[str] = set()
        self._chosen: list[tuple[Rank, float, str]] = []
        self._ranks: set[Rank] = set()
        self._lowest_dropped: Rank = (math.inf, 0)

    def has_room_among_first(self) -> bool:
        return self._first_calls_left > 0 and self._first_bytes_left > 0

    def wants(self, rank: Rank) -> bool:
        return self.has_room_among_first() or self._may_choose(rank)

    def add(self, rank: Rank, size: float, file: str) -> list[str]:
        """Returns the files that are no longer needed, which may include this one."""
        if self.has_room_among_first():
            self._first.add(file)
            self._first_calls_left -= 1
            self._first_bytes_left -= size
        dropped = []
        if self._may_choose(rank):
            bisect.insort(self._chosen, (rank, size, file))
            self._ranks.add(rank)
            self._bytes_left -= size
        else:
            dropped.append(file)
        while len(self._chosen) > self._most_calls or self._bytes_left < 0:
            self._lowest_dropped, its_size, its_file = self._chosen.pop()
            self._ranks.remove(self._lowest_dropped)
            self._bytes_left += its_size
            dropped.append(its_file)
        return [each for each in dropped if each not in self._first]

    def _may_choose(self, rank: Rank) -> bool:
        return rank < self._lowest_dropped and rank not in self._ranks
