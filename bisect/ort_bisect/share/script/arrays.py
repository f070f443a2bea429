"""Inputs and weights as numpy expressions."""

from decimal import ROUND_DOWN, Context

import numpy as np

from ort_harness.outputs.comparing import Array
from ort_harness.plan import InputPlan

MOST_LISTED_VALUES, MOST_LISTED_FLOATS = 16, 4
"""Integers are mostly shapes, and so few floats are scales."""
SEEDING = "np.random.seed(0)"


class NotPlain(Exception):
    """A short script cannot do what the workload does."""


def as_generated(plan: InputPlan) -> str:
    """The values that the runner generates for an input."""
    made = plan.generated
    if not made or plan.draws_sizes or made.bits or made.tail or made.order == "vocabulary" or made.dtype == "str":
        raise NotPlain
    if not np.isfinite(np.array([made.low, made.high, *made.values], float)).all():
        raise NotPlain
    shape, dtype, random = tuple(made.shape), made.dtype, f"np.random.RandomState({made.seed})"
    if made.order == "counting":
        counted = f"np.minimum({made.low} + np.arange({shape[-1] if shape else 1}), {made.high})"
        return f"np.resize({counted}, {shape}).astype({dtype!r})"
    if made.values:
        return f"np.resize(np.array({made.values}, {dtype!r}), {shape})"
    if "int" in dtype:
        return f"{random}.randint({int(made.low)}, {int(made.high) + 1}, {shape}, {dtype!r})"
    if dtype == "bool":
        return f"{random}.randint({int(made.low)}, {int(made.high) + 1}, {shape}, 'int64').astype(bool)"
    return f"{random}.uniform({made.low}, {made.high}, {shape}).astype({dtype!r})"


def is_listed(array: Array) -> bool:
    """Whether a script gives its very values: a single number, or a short list such as a shape."""
    most = MOST_LISTED_FLOATS if array.dtype.kind == "f" else MOST_LISTED_VALUES
    return array.size == 1 or (array.ndim == 1 and 0 < array.size <= most)


def as_listed_or_random(array: Array) -> str:
    """The very values of a small array. For a larger one, random values in about its range."""
    dtype, shape = array.dtype.name, array.shape
    if array.dtype.kind not in "biuf" or not hasattr(np, dtype) or not np.isfinite(array).all():
        raise NotPlain
    if not array.size:
        return f"np.zeros({shape}, {dtype!r})"
    if is_listed(array):
        # As text, a float32 has no more digits than it needs.
        values = array.astype(str).astype(float) if array.dtype.kind == "f" else array
        return f"np.array({values.tolist()}, {dtype!r})"
    low, high = (_to_two_digits(each.item()) for each in (array.min(), array.max()))
    if low == high:
        return f"np.full({shape}, {low}, {dtype!r})"
    if array.dtype.kind == "f":
        return f"np.random.uniform({low}, {high}, {shape}).astype({dtype!r})"
    return f"np.random.randint({low}, {high + 1}, {shape}, {dtype!r})"


def _to_two_digits(value: float) -> float:
    """Rounded towards zero, so that an index stays in its range and a number in that of its type."""
    rounded = Context(prec=2, rounding=ROUND_DOWN).create_decimal(value)
    return float(rounded) if isinstance(value, float) else int(rounded)
