"""Pieces in words."""

from collections import Counter

from ort_bisect.shrink.piece import Piece
from ort_common.sentences import listed, named

MOST_OPERATORS_LISTED = 4


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def describe_size(nodes: int, stages: int) -> str:
    size = counted(nodes, "node")
    return f"{size} in {stages} stages" if stages > 1 else size


def describe_piece(piece: Piece) -> str:
    operators = Counter(piece.whole.op_type(node) for node in sorted(piece.cut))
    counts = [f"{count} {name}" if count > 1 else name for name, count in operators.items()]
    names = listed(map(named, counts), MOST_OPERATORS_LISTED)
    items = f" on {len(piece.items)} items" if len(piece.items) > 1 else ""
    return f"{describe_size(len(piece.cut), len(piece.stages))} ({names or 'none'}){items}"
