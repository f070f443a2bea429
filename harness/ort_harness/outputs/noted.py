"""Compares the calls that were only noted. A hash and a sum can vouch for a call, and cannot describe a change."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ort_harness.outputs.calls import Array, StageCalls
from ort_harness.outputs.matching import LEAST_TOLERANCE, MOST_ROUNDING, ROUNDING_GAIN, CallPair


class NotedAgreement(NamedTuple):
    """Counts of calls with equal inputs, beyond the kept pairs."""

    agreeing: int
    differing: int


def noted_agreement(old: StageCalls, new: StageCalls, pairs: Sequence[CallPair]) -> NotedAgreement:
    """The kept `pairs` show how far rounding moves a sum."""
    theirs = defaultdict(list)
    for call in reversed(new.noted):
        theirs[call.inputs].append(call)
    noted = [(call, theirs[call.inputs].pop()) for call in old.noted if theirs[call.inputs]]
    equal = [pair.old.inputs.digest for pair in pairs if pair.old.inputs == pair.new.inputs]
    kept = set(equal)
    rounding = max((abs(one.size - other.size) for one, other in noted if one.inputs in kept), default=0)
    # Where whole numbers are quantised values, rounding tips them.
    has_exact_frames = all(one.frame == other.frame for one, other in noted if one.inputs in kept)
    most = max(LEAST_TOLERANCE, ROUNDING_GAIN * rounding)
    differing = sum(
        abs(one.size - other.size) > most or (has_exact_frames and one.frame != other.frame) for one, other in noted
    )
    return NotedAgreement(max(0, len(noted) - len(equal) - differing), differing)


def shared_inputs(old: StageCalls, new: StageCalls) -> set[int]:
    """The digests of the inputs that both sides had."""
    return {call.inputs for call in old.noted} & {call.inputs for call in new.noted}


def inputs_lost(old: StageCalls, new: StageCalls, comes_by_chance: Callable[[int], bool]) -> int:
    """How many inputs one side has that the other lacks.

    `comes_by_chance` tells the digests that processes of one side have been seen to differ in.
    """
    shared = shared_inputs(old, new)
    before, after = (
        [call.inputs for call in side.noted if call.inputs not in shared and not comes_by_chance(call.inputs)]
        for side in (old, new)
    )
    if not has_rounded_inputs(old, new):
        return max(len(set(before)), len(set(after)))
    # Rounding changes digests, but on both sides alike.
    return 0 if len(before) == len(after) else abs(len(set(before)) - len(set(after)))


def has_rounded_inputs(old: StageCalls, new: StageCalls) -> bool:
    """Whether the two sides had inputs that differ as if by rounding. Unequal digests then prove nothing."""
    ours, theirs = _own_sketches(old, new), _own_sketches(new, old)
    for frame in ours.keys() & theirs.keys():
        others = np.array(theirs[frame])
        for sketch in ours[frame]:
            gaps = np.abs(others - sketch).max(axis=1, initial=0)
            if gaps.min() <= MOST_ROUNDING * np.abs(sketch).max(initial=0):
                return True
    return False


def _own_sketches(side: StageCalls, other: StageCalls) -> dict[int, list[Array]]:
    """By their frame, the sketches of the kept inputs that the other side never had."""
    theirs = {call.inputs for call in other.noted}
    sketches = defaultdict(list)
    for call in side.kept:
        if call.sketch and call.inputs.digest not in theirs:
            sketches[call.inputs.frame].append(np.nan_to_num(np.concatenate(call.sketch), posinf=0, neginf=0))
    return sketches
