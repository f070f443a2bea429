"""Finds the calls of two processes that had the same inputs.

A later model's inputs come from an earlier model's outputs, so they may differ by rounding. But so may two inputs that
the program drew at random. Such a pair is trusted only if the outputs of other pairs have moved about as far, and no
other call is nearly as close. Any other pair counts only if its outputs agree, so it can never show a change.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ort_harness.outputs.calls import Array, Call, ProgramCalls

MOST_ROUNDING = 2e-2
"""However sensitive a model is, a larger difference is reported, unless the output is coarse."""
LEAST_TOLERANCE = 1e-4
ROUNDING_GAIN = 10
"""How much a model, or the program between two models, may amplify a difference."""
NEXT_OVER_NEAREST = 10


class CallPair(NamedTuple):
    old: Call
    new: Call
    distance: float = 0
    """The largest relative difference between their inputs."""


@dataclass
class StageMatch:
    pairs: list[CallPair] = field(default_factory=list)
    """In the order of the old process."""
    doubted: int = 0
    """How many calls clearly had nearly the same inputs, for no cause that was seen, and gave other outputs."""
    unexplained: int = 0
    """How many calls gave other outputs for inputs that could not be read, and so may have been the same."""

    @property
    def least_tolerance(self) -> float:
        """What the difference in the inputs explains in the outputs. The stage that caused it is judged for it."""
        return min(MOST_ROUNDING, ROUNDING_GAIN * max((pair.distance for pair in self.pairs), default=0))


@lru_cache(maxsize=4)
def matched_calls(old: ProgramCalls, new: ProgramCalls) -> dict[str, StageMatch]:
    """For each stage that both have."""
    matches: dict[str, StageMatch] = {}
    close: list[tuple[str, CallPair]] = []
    doubtful: list[tuple[str, CallPair]] = []
    for name in (name for name in old.stages if name in new.stages):
        ours, theirs = _by_digest(old.stages[name].kept), _by_digest(new.stages[name].kept)
        equal = [pair for digest in ours if digest in theirs for pair in _in_turn(ours[digest], theirs[digest], 0)]
        matches[name] = StageMatch([pair for pair in equal if pair.old.inputs.is_whole])
        clear, unclear = _nearest(ours, theirs)
        close += [(name, pair) for pair in clear]
        doubtful += [(name, pair) for pair in (*unclear, *(pair for pair in equal if not pair.old.inputs.is_whole))]

    reach = _rounding(pair for match in matches.values() for pair in match.pairs) if close else 0
    # Each step of a loop that feeds on its own outputs may move further than the last.
    while reached := [(name, pair) for name, pair in close if pair.distance <= ROUNDING_GAIN * reach]:
        close = [(name, pair) for name, pair in close if pair.distance > ROUNDING_GAIN * reach]
        reach = max(reach, _rounding(pair for _, pair in reached))
        for name, pair in reached:
            matches[name].pairs.append(pair)

    for name, pair in (*close, *doubtful):
        if _outputs_agree(pair, is_coarse=old.stages[name].is_coarse):
            matches[name].pairs.append(pair._replace(distance=0))
        elif (name, pair) in close:
            matches[name].doubted += 1
        elif not pair.old.inputs.is_whole:
            matches[name].unexplained += 1
    for name, match in matches.items():
        places = {call: place for place, call in enumerate(old.stages[name].kept)}
        match.pairs.sort(key=lambda pair: places[pair.old])
    return matches


def _by_digest(calls: Iterable[Call]) -> dict[int, list[Call]]:
    grouped = defaultdict(list)
    for call in calls:
        grouped[call.inputs.digest].append(call)
    return grouped


def _in_turn(old: Sequence[Call], new: Sequence[Call], distance: float) -> Iterator[CallPair]:
    """A seeded random operator gives other results each time that an input comes again."""
    return (CallPair(one, other, distance) for one, other in zip(old, new, strict=False))


def _nearest(ours: Mapping[int, list[Call]], theirs: Mapping[int, list[Call]]) -> tuple[list[CallPair], list[CallPair]]:
    """Among the inputs that only one side had, the pairs that are within rounding: the clear ones, and the others."""
    frames: defaultdict[int, tuple[list[list[Call]], list[list[Call]]]] = defaultdict(lambda: ([], []))
    for side, (own, opposite) in enumerate(((ours, theirs), (theirs, ours))):
        for digest, calls in own.items():
            if digest not in opposite and any(sums.size for sums in calls[0].sketch):
                frames[calls[0].inputs.frame][side].append(calls)
    clear, unclear = list[CallPair](), list[CallPair]()
    for old, new in (sides for sides in frames.values() if all(sides)):
        gaps, taken = _squared_gaps([calls[0] for calls in old], [calls[0] for calls in new]), set[int]()
        for row in np.argsort(gaps.min(axis=1)):
            column = int(gaps[row].argmin())
            one, other = old[row][0], new[column][0]
            distance = max(map(_distance, one.sketch, other.sketch))
            # Equal sums of unequal inputs say nothing about how far apart those are.
            if column not in taken and 0 < distance <= MOST_ROUNDING:
                taken.add(column)
                rivals = np.concatenate([np.delete(gaps[row], column), np.delete(gaps[:, column], row)])
                is_clear = one.inputs.is_whole and np.all(rivals > NEXT_OVER_NEAREST**2 * gaps[row, column])
                (clear if is_clear else unclear).extend(_in_turn(old[row], new[column], distance))
    # Among many random inputs, a few stand out by chance.
    return (clear, unclear) if len(clear) >= len(unclear) else ([], clear + unclear)


def _squared_gaps(old: Sequence[Call], new: Sequence[Call]) -> Array:
    """By old and new call. Large values are squashed, so that a mask's do not drown the rest."""
    ours, theirs = (np.arcsinh(np.nan_to_num([np.concatenate(call.sketch) for call in side])) for side in (old, new))
    ours, theirs = ours - ours[0], theirs - ours[0]
    return np.asarray(np.maximum((ours**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * ours @ theirs.T, 0))


def _distance(old: Array | None, new: Array | None) -> float:
    """The largest difference, over the value's own size or the mean size of those that moved."""
    if old is None or new is None or old.shape != new.shape or old.dtype.kind != new.dtype.kind:
        return np.inf
    if np.array_equal(old, new, equal_nan=old.dtype.kind == "f"):
        return 0
    if old.dtype.kind != "f":
        return np.inf
    moved = (old != new) & ~(np.isnan(old) & np.isnan(new))
    old, new = old[moved].astype(np.float64), new[moved].astype(np.float64)
    sizes = np.maximum(np.abs(old), np.abs(new))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(new - old) / np.maximum(sizes, sizes.mean()), nan=np.inf).max())


def _output_distances(pair: CallPair) -> list[float]:
    old, new = pair.old.outputs, pair.new.outputs
    return [_distance(old.get(name), new.get(name)) for name in {*old, *new}]


def _rounding(pairs: Iterable[CallPair]) -> float:
    """The furthest that an output has moved, short of a plain change."""
    return max((each for pair in pairs for each in _output_distances(pair) if each <= MOST_ROUNDING), default=0)


def _outputs_agree(pair: CallPair, *, is_coarse: bool) -> bool:
    return max(_output_distances(pair), default=0) <= (MOST_ROUNDING if is_coarse else LEAST_TOLERANCE)
