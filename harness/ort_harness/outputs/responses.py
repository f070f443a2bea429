"""Compares a service's responses field by field, so that an id or a timestamp does not hide the results beside it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ort_harness.outputs.calls import Array, ResponseField
from ort_harness.outputs.comparing import Output, OutputChange, output_changes

RESPONSES = "responses"
"""The name of the one output that stands for all fields, whose own names are private."""
SHOWN_CHARACTERS = 60
SPREAD_OF_ROUNDING = 30
"""What a server makes of its sessions' outputs, such as a softmax, may move this much further than they do."""


def field_changes(
    before: Mapping[str, ResponseField],
    after: Mapping[str, ResponseField],
    tolerance: float | None = None,
    rounding: float = 0,
) -> list[OutputChange]:
    """Those beyond rounding, named after their fields. `rounding` is how far that has moved the sessions' outputs."""
    changes = []
    for name in {**before, **after}:
        sides = [side[name] for side in (before, after) if name in side]
        if all(field.varies for field in sides) or any(field.is_opaque and (rounding or tolerance) for field in sides):
            continue
        if any(field.varies for field in sides):
            verb = "is no longer the same" if after[name].varies else "is now the same"
            changes.append(OutputChange(name, f"{verb} for equal requests"))
        elif len(sides) == 1:
            changes.append(OutputChange(name, "is missing" if name in before else "is new"))
        elif change := _change(name, sides[0], sides[1], tolerance, SPREAD_OF_ROUNDING * rounding):
            changes.append(change)
    return changes


def _change(
    name: str, old: ResponseField, new: ResponseField, tolerance: float | None, floor: float
) -> OutputChange | None:
    # JavaScript writes 1.0 as 1.
    as_fractions = any(item is not None and item.dtype.kind == "f" for item in (*old.items, *new.items))
    before, after = (_as_output(field, as_fractions) for field in (old, new))
    changes = output_changes({name: before}, {name: after}, tolerance, floor)
    if not (changes and changes[0].beyond_rounding):
        return None
    change = changes[0]
    values = [side.items[change.item] if change.item < len(side.items) else None for side in (before, after)]
    if values[0] is None or values[1] is None or values[0].shape != values[1].shape or as_fractions or old.is_opaque:
        return change
    at = int(np.argmax(values[0] != values[1]))
    return replace(change, text=f"was {_shown(values[0], at)} and is {_shown(values[1], at)}")


def _as_output(field: ResponseField, as_fractions: bool) -> Output:
    def converted(item: Array | None) -> Array | None:
        if not (as_fractions and item is not None and item.dtype.kind in "if"):
            return item
        with np.errstate(over="ignore"):
            return item.astype(np.float32)

    return Output(list(map(converted, field.items)), precision=field.precision)


def _shown(values: Array, at: int) -> str:
    text = repr(values.ravel()[at].item())
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"
