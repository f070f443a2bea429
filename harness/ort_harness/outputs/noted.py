"""Compares the calls that were only noted. A hash and a sum can vouch for a call, and cannot describe a change."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ort_harness.outputs.calls import StageCalls
from ort_harness.outputs.matching import LEAST_TOLERANCE, ROUNDING_GAIN, CallPair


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


def inputs_lost(old: StageCalls, new: StageCalls, comes_by_chance: Callable[[int], bool]) -> int:
    """How many more inputs one side has that the other lacks. Rounding changes digests, but on both sides alike.

    `comes_by_chance` tells the digests that processes of one side have been seen to differ in.
    """
    shared = {call.inputs for call in old.noted} & {call.inputs for call in new.noted}
    before, after = (
        [call.inputs for call in side.noted if call.inputs not in shared and not comes_by_chance(call.inputs)]
        for side in (old, new)
    )
    return 0 if len(before) == len(after) else abs(len(set(before)) - len(set(after)))
