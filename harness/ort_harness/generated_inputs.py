"""Chooses the shape and values of an input that the user left open."""

import math
import re
from collections.abc import Mapping

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.plan import Generated, InputPlan
from ort_harness.signature import Signature, Tensor
from ort_harness.workload_file import Input

MAX_ELEMENTS = 2**33
GENERATED_TYPES = re.compile(r"bool|str|u?int(8|16|32|64)|float(16|32|64)")
SEQUENCE_LENGTH = 128
IMAGE_SIDE = 224
SIZE_BY_NAME = {
    r"batch|^n$|^b$": 1,
    r"height|width|^h$|^w$": IMAGE_SIDE,
    r"channel|^c$": 3,
    # An empty cache is the one length that agrees with masks and positions of any other.
    r"^past[a-z_]*$": 0,
    r"seq|len|token|time": SEQUENCE_LENGTH,
}


def generate(tensor: Tensor, given: Input, model: Signature, dims: Mapping[str, int], seed: int) -> Generated:
    if not GENERATED_TYPES.fullmatch(tensor.dtype or ""):
        kind = tensor.dtype or "a sequence or map"
        raise BadWorkload(f"input '{tensor.name}' is {kind}, which cannot be generated. Time a command instead.")
    assert tensor.dtype
    shape = _shape(tensor, given, dims)
    if math.prod(shape) > MAX_ELEMENTS:
        raise BadWorkload(f"input '{tensor.name}' would have {math.prod(shape):,} elements. Give it a smaller shape.")
    low, high = given.range or ((given.value,) * 2 if given.value is not None else _usual_range(tensor, model))
    if "int" in tensor.dtype:
        limits = np.iinfo(tensor.dtype)
        low, high = math.ceil(low), math.floor(high)
        if not limits.min <= low <= high <= limits.max:
            raise BadWorkload(f"input '{tensor.name}' is {tensor.dtype}. Give it whole numbers that this type holds.")
    return Generated(tensor.dtype, shape, low, high, seed if given.seed is None else given.seed)


def like_counterpart(given: Input, tensor: Tensor, model: Signature, counterpart: InputPlan | None) -> Input:
    """Leaves nothing to be chosen by an input's name that another workload's input has chosen by its own."""
    made = counterpart.generated if counterpart else None
    if not (counterpart and made and tensor.fits(Tensor(tensor.name, tensor.dtype, list(made.shape)))):
        return given
    settled: dict[str, object] = {"seed": made.seed if given.seed is None else given.seed}
    if counterpart.name != tensor.name and made.dtype == tensor.dtype:
        if given.shape is None:
            settled["shape"] = made.shape
        if given.range is None and given.value is None and tensor.name not in model.table_rows:
            settled["range"] = (made.low, made.high)
    return given.model_copy(update=settled)


def _shape(tensor: Tensor, given: Input, dims: Mapping[str, int]) -> list[int]:
    if given.shape is not None:
        if not tensor.fits(Tensor(tensor.name, tensor.dtype, list(given.shape))):
            raise BadWorkload(f"the shape {given.shape} does not fit input {tensor}. Change only the dynamic sizes.")
        return given.shape
    if tensor.dims is None:
        raise BadWorkload(
            f"the model does not give the rank of '{tensor.name}'. Add --shape {tensor.name}=1x3x224x224."
        )
    return [
        dim if isinstance(dim, int) else dims.get(dim, _usual_size(dim, axis, tensor.dims))
        for axis, dim in enumerate(tensor.dims)
    ]


def _usual_size(name: str, axis: int, dims: list[int | str]) -> int:
    for pattern, size in SIZE_BY_NAME.items():
        if re.search(pattern, name.lower()):
            return size
    if axis == 0:
        return 1
    if len(dims) == 4:
        return 3 if axis == 1 and dims[3] not in (1, 3) else IMAGE_SIDE
    return SEQUENCE_LENGTH


def _usual_range(tensor: Tensor, model: Signature) -> tuple[float, float]:
    name, dtype = tensor.name.lower(), tensor.dtype or ""
    if dtype.startswith("float"):
        return -1, 1
    if dtype in ("uint8", "int8"):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if "mask" in name:
        return 1, 1
    if "token_type" in name or "segment" in name:
        return 0, 0
    if tensor.name in model.table_rows:
        return 0, model.table_rows[tensor.name] - 1
    return (0, 99) if name.endswith("ids") else (0, 1)
