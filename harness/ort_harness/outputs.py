"""Tells a changed output from ordinary rounding."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Outputs = dict[str, NDArray[Any]]

# Between releases, float32 results differ by up to 4e-6 and float16 results by up to 8e-3.
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
HALF_PRECISION_TOLERANCE = TOLERANCES["float16"]
TF32_TOLERANCE = 1e-2


@dataclass(frozen=True)
class OutputChange:
    name: str
    text: str
    figures: dict[str, float] = field(default_factory=dict)
    beyond_rounding: bool = True


def output_changes(
    before: Outputs, after: Outputs, tolerance: float | None = None, floor: float = 0
) -> list[OutputChange]:
    """Every output that differs at all. `tolerance` replaces each type's own, and `floor` only raises it."""
    changes = [OutputChange(name, "is missing") for name in before if name not in after]
    changes += [OutputChange(name, "is new") for name in after if name not in before]
    for name in (name for name in before if name in after):
        types = [side[name].dtype for side in (before, after)]
        # Bytes are quantised values, which round. Wider integers are ids and counts, which do not.
        rounds = types[0].kind == "f" or types[0].itemsize == 1
        by_type = max(floor if rounds else 0, *(TOLERANCES.get(dtype.name, 0) for dtype in types))
        if change := _change(name, before[name], after[name], by_type if tolerance is None else tolerance):
            changes.append(change)
    return changes


def _change(name: str, old: NDArray[Any], new: NDArray[Any], tolerance: float) -> OutputChange | None:
    if old.shape != new.shape:
        return OutputChange(name, f"changed shape from {list(old.shape)} to {list(new.shape)}")
    if old.dtype.kind != new.dtype.kind:
        return OutputChange(name, f"changed type from {old.dtype} to {new.dtype}")
    if np.array_equal(old, new, equal_nan=old.dtype.kind == "f"):
        return None
    if old.dtype.kind not in "fiu":
        return OutputChange(name, f"differs in {np.count_nonzero(old != new):,} of {old.size:,} values")
    is_whole = old.dtype.kind != "f"
    old, new = old.astype(np.float64).ravel(), new.astype(np.float64).ravel()
    finite = np.isfinite(old) & np.isfinite(new)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        counts = [np.count_nonzero(~np.isfinite(side)) for side in (old, new)]
        return OutputChange(name, f"has other NaN or infinite values: {counts[0]:,} before, {counts[1]:,} after")
    old, new = old[finite], new[finite]
    # Rounding errors scale with the terms of a sum, not with its result, so a value near zero is judged by the
    # size of a typical value. The median keeps one huge value, such as a mask's -1e30, from hiding the rest.
    sizes = np.maximum(np.abs(old), np.abs(new))
    typical = min(np.sqrt(np.mean(sizes**2)), 1e3 * np.median(sizes[sizes > 0]))
    relative = np.abs(new - old) / np.maximum(sizes, typical)
    figures = {"max": float(relative.max()), "mean": float(relative.mean()), "median": float(np.median(relative))}
    text = "differs: relative difference " + ", ".join(f"{key} {value:.2g}" for key, value in figures.items())
    return OutputChange(name, text, figures, beyond_rounding=figures["max"] > tolerance or (is_whole and not tolerance))
