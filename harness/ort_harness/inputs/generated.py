"""Plans how the runner makes an input that comes from no file and no other stage."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import ml_dtypes
import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.inputs.files import as_bits
from ort_harness.inputs.operator_needs import Need
from ort_harness.inputs.values import POSITIONS
from ort_harness.model.signature import Tensor
from ort_harness.plan import AxisSize, Drawn, Generated, InputPlan, most

MAX_ELEMENTS = 2**33
BITS_TO_DRAW_FROM = 256


def require_generable(tensor: Tensor) -> None:
    if tensor.dtype is None or "complex" in tensor.dtype or (tensor.container and tensor.onnx_type):
        raise BadWorkload(
            f"input {tensor} is of a type that cannot be generated. Feed it from a stage with a 'function'."
        )


def generate(tensor: Tensor, shape: list[AxisSize], need: Need, seed: int) -> InputPlan:
    if tensor.is_map:
        shape = [len(need.vocabulary)]
    largest = list(map(most, shape))
    if math.prod(largest) > MAX_ELEMENTS:
        raise BadWorkload(f"input '{tensor.name}' would have {math.prod(largest):,} elements. Give it a smaller shape.")
    is_one_number = len(need.values) == 1 and not isinstance(need.values[0], Drawn)
    made = Generated(
        str(tensor.dtype),
        largest,
        *_bounds(tensor, need),
        seed,
        sizes=shape if shape != largest else [],
        values=[] if is_one_number else list(need.values),
        order=_order(need),
        tail=need.tail,
    )
    return InputPlan(
        tensor.name,
        generated=replace(made, bits=_bits(made)) if tensor.onnx_type else made,
        container=tensor.container,
        onnx_type=tensor.onnx_type,
        vocabulary=list(need.vocabulary),
        note=need.role,
    )


def numbers_in(given: str | Sequence[float | str], tensor: Tensor) -> list[float | str]:
    """The numbers typed after `--value`, or listed in a workload file. A range of sizes stays text."""
    words = re.split(r"[\s,;x]+", given.strip("[]() ").lower()) if isinstance(given, str) else given
    try:
        return [_number(word) if isinstance(word, str) and ":" not in word else word for word in words]
    except ValueError:
        raise BadWorkload(f"input {tensor} takes numbers, not '{given}'. Write them as in 2,3,4.") from None


def _number(word: str) -> float:
    if word in ("true", "false"):
        return int(word == "true")
    if not math.isfinite(float(word)):
        raise ValueError(word)
    return int(word) if re.fullmatch(r"[+-]?\d+", word) else float(word)


def _order(need: Need) -> Literal["random", "counting", "vocabulary"]:
    if need.role == POSITIONS:
        return "counting"
    return "random" if need.range or need.values else "vocabulary"


def _bounds(tensor: Tensor, need: Need) -> tuple[float, float]:
    """The lowest and the highest value, which an integer type must be able to hold."""
    ends: list[float] = []
    for each in need.values:
        ends += [each.low, each.high] if isinstance(each, Drawn) else [each]
    if ends:
        low, high = min(ends), max(ends)
    else:
        low, high = need.range or (0, len(need.vocabulary) - 1)
    if "int" not in str(tensor.dtype):
        return low, high
    limits = ml_dtypes.iinfo(tensor.dtype)  # type: ignore[no-untyped-call]
    low, high = math.ceil(low), math.floor(high)
    if need.role and not ends:
        low, high = max(low, limits.min), min(high, limits.max)
    if not limits.min <= low <= high <= limits.max or any(end % 1 for end in ends):
        raise BadWorkload(f"input '{tensor.name}' is {tensor.dtype}. Give it whole numbers that this type holds.")
    return low, high


def _bits(made: Generated) -> list[int]:
    """The stored form of its values, or of random ones to draw from, for a type that numpy lacks."""
    if made.values:
        numbers = np.resize([most(each) if isinstance(each, Drawn) else each for each in made.values], made.shape)
    else:
        low = max(made.low, 2.0**-7) if "e8m0" in made.dtype else made.low  # That type has no sign and no zero.
        numbers = np.random.RandomState(0).uniform(low, made.high, 4 * BITS_TO_DRAW_FROM)
        numbers = numbers.round() if "int" in made.dtype else numbers
    bits = as_bits(numbers.astype(made.dtype)).reshape(-1)
    return list((bits if made.values else bits[:BITS_TO_DRAW_FROM]).tolist())
