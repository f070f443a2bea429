"""Which steps the last candidate still has, and which a later change undoes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.search.model import Build, Found, Gap, Line, Observations

CHECKED_AT_ONCE = 16


def cancel_out(changes: Sequence[Found], sign: int, min_effect: float) -> dict[Gap, Found]:
    """The rises among `changes`, which are oldest first, each with what is undone of it.

    A fall undoes an earlier rise of its own size. Failing that, it takes from the latest rises.
    """
    rises: dict[Gap, Found] = {}
    for change in changes:
        size = sign * change.change
        if size > 0:
            rises[change.gap] = change
            continue
        latest_first = [rise for rise in reversed(rises.values()) if rise.lasting > 0]
        twins = [r for r in latest_first if abs(r.lasting + size) < _tolerance(r, change, min_effect)]
        for rise in twins[:1] or latest_first:
            left = rise.lasting + size
            is_gone = twins or left < min(min_effect, abs(rise.change) / 2)
            rises[rise.gap], size = replace(rise, undone=abs(rise.change) - (0 if is_gone else left)), left
            if size >= 0:
                break
    return rises


def _tolerance(rise: Found, fall: Found, min_effect: float) -> float:
    """By how much two sizes may differ and be the same. Noise never excuses more than a quarter."""
    doubt = math.hypot(*((each.interval[1] - each.interval[0]) / 2 for each in (rise, fall) if each.interval))
    # A few samples can understate their own noise.
    noise = max(1.5 * doubt, min_effect, rise.lasting / 10)
    return max(min_effect / 2, min(noise, rise.lasting / 4))


def unchecked(line: Line, seen: Observations, steps: Sequence[Gap]) -> tuple[Gap, ...]:
    in_doubt = [step for step in steps if untried(line, seen, step)]
    return ((min(in_doubt)[1], len(line.costs) - 1),) if in_doubt else ()


def check_later(line: Line, seen: Observations, step: Gap) -> Build | None:
    """The newest first, since the last change is the one that lasts."""
    wanted = [position for position in untried(line, seen, step) if position not in seen.ready]
    return Build(tuple(wanted[:CHECKED_AT_ONCE]), (step,), is_later_check=True) if wanted else None


def untried(line: Line, seen: Observations, step: Gap) -> list[int]:
    later = set(range(step[1], len(line.costs))) if line.checks_later else set()
    if step in line.scouted.steps:
        later &= line.scouted.untestable
    if not line.outcomes:
        # Timing them all would double the search, and a fix in a patch release alone does not reach later versions.
        later -= line.patches
    return sorted(later - seen.untestable - seen.unaffordable - set(seen.measured()), reverse=True)
