"""Chooses the shapes of a model's generated inputs."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal

from ort_harness.errors import BadWorkload
from ort_harness.inputs.operator_needs import SAMPLE_RATE
from ort_harness.inputs.uses import readers_of
from ort_harness.inputs.variants import Variant
from ort_harness.model.decoder import PAST_LENGTH, TOTAL_LENGTH, token_input
from ort_harness.model.shapes import Dims, with_named_axes
from ort_harness.model.signature import Signature, Tensor
from ort_harness.model.walk import attribute
from ort_harness.plan import AxisSize, Drawn

SIZE = re.compile(r"(\d{1,18})(?::(\d{1,18})(?::(\d{1,18}))?(?:#(\d{1,9}))?)?")
"""A size as users write it: `N`, or `LOW:HIGH` with an optional `:STEP` and `#DRAW`."""
OPEN = "?"
"""In a given shape, a size that is chosen as if there were no shape."""
IMAGE_SIDE = 224
STREAMED_SAMPLES = 512
FIRST_OWN_DRAW = 1000
"""The first number for draws that the user did not number. Users count from 0 or 1."""
SAMPLE_RATE_NAME = re.compile(r"sr|sampl(e|ing)_?rate", re.IGNORECASE)
_STATE = re.compile(r"state(?!s)|(^|_)[hc][_\d]*(in)?$", re.IGNORECASE)


class Draws:
    """Reads sizes as users write them, and numbers the draws of one workload."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def size(self, given: int | str, label: Hashable) -> AxisSize:
        """A fixed size or a range. Ranges of the same `label` are drawn together."""
        if isinstance(given, int):
            return given
        if not (parts := SIZE.fullmatch(given.replace(" ", ""))):
            raise BadWorkload(f"'{given}' is no size. Write a whole number, or a range as in 16:256.")
        low, high, step = int(parts[1]), int(parts[2] or parts[1]), int(parts[3] or 1)
        if low > high or not step:
            raise BadWorkload(f"'{given}' is no range of sizes. Write LOW:HIGH or LOW:HIGH:STEP, as in 16:256.")
        if high - low < step:
            return low
        draw = int(parts[4]) if parts[4] else self._numbers.setdefault(label, FIRST_OWN_DRAW + len(self._numbers))
        return Drawn(low, high - (high - low) % step, step, draw)

    def shape(self, given: Sequence[int | str], tensor: Tensor) -> list[AxisSize | None]:
        """An input's given shape, with None for an open size.

        An unnamed dimension is labelled by its range, and by how often that came before.
        """
        names = tensor.dims if tensor.dims and len(tensor.dims) == len(given) else [""] * len(given)
        shape = []
        for axis, size in enumerate(given):
            label = names[axis] or (size, given[:axis].count(size))
            shape.append(None if size == OPEN else self.size(size, label))
        if not tensor.allows([OPEN if size is None else size for size in shape]):
            written = "x".join(map(str, given))
            raise BadWorkload(f"the shape {written} does not fit input {tensor}. Change only the dynamic sizes.")
        return shape


class Sizes:
    """One model's dynamic dimensions. Each name has one size, in every input that has it."""

    def __init__(self, model: Signature, given: Mapping[str, AxisSize], variant: Variant) -> None:
        self._model, self.variant = model, variant
        self._given = set(given)
        self.by_name = dict(given)

    def learn(self, tensor: Tensor, shape: Sequence[AxisSize | None]) -> None:
        """Takes the sizes of an input whose shape was given."""
        for name, size in zip(_names(tensor), shape, strict=False):
            if isinstance(name, str) and size is not None:
                self.by_name.setdefault(name, size)
                self._given.add(name)

    def completed(self, tensor: Tensor, given: Sequence[AxisSize | None]) -> list[AxisSize]:
        """The given shape, with its open sizes chosen."""
        return [self.choose(tensor)[axis] if size is None else size for axis, size in enumerate(given)]

    def choose(self, tensor: Tensor) -> list[AxisSize]:
        if tensor.dims is None:
            raise BadWorkload(
                f"the model does not give the rank of '{tensor.name}'. Add --shape {tensor.name}=1x3x224x224."
            )
        shape = [self._size(tensor, axis) for axis in range(len(tensor.dims))]
        # Some exports give the mask's length the name of the new tokens', though it covers the cache too.
        is_misnamed = tensor.name == "attention_mask" and shape and self._is_of_new_tokens(_names(tensor)[-1])
        if is_misnamed and isinstance(self.past_tokens, int):
            shape[-1] = _sum(self.past_tokens, shape[-1])
        return shape

    def guessed(self, tensor: Tensor) -> list[Literal["shape", "some sizes"]]:
        """Whether all of the input's dynamic sizes were chosen here, or only some. Empty if all were given."""
        dynamic = {name for name in _names(tensor) if isinstance(name, str)}
        if dynamic <= self._given:
            return []
        return ["some sizes"] if dynamic & self._given else ["shape"]

    @property
    def past_tokens(self) -> AxisSize:
        """The length of a decoder's cache, or 0."""
        return self.by_name.get(self._past, self.variant.cached_tokens) if self._past else 0

    @cached_property
    def _past(self) -> str | None:
        """The name of the length of a decoder's cache."""
        names = (name for tensor in self._model.inputs for name in _names(tensor) if isinstance(name, str))
        return next((name for name in names if PAST_LENGTH.fullmatch(name.lower())), None)

    @cached_property
    def _token_inputs(self) -> list[Tensor]:
        return list(filter(None, [token_input(self._model)]))

    def _is_of_new_tokens(self, name: int | str) -> bool:
        """Whether the dimension counts the tokens that a decoder adds to its cache."""
        lengths = [_names(tensor)[1] for tensor in self._token_inputs]
        return bool(self._past or self.variant.is_of_a_decoder) and isinstance(name, str) and name in lengths

    def _size(self, tensor: Tensor, axis: int) -> AxisSize:
        name = _names(tensor)[axis]
        if isinstance(name, int):
            return name
        if name not in self.by_name:
            is_total = TOTAL_LENGTH.fullmatch(name.lower())
            size = self._past_and_new(name) if is_total else self._size_by_use(tensor, axis)
            self.by_name[name] = _usual_size(tensor.dims or [], axis, self.variant) if size is None else size
        return self.by_name[name]

    def _past_and_new(self, name: str) -> AxisSize | None:
        """The length of a decoder's cache and its new tokens together, which its mask covers."""
        for tensor in self._token_inputs:
            if name not in _names(tensor):
                past, new = self.past_tokens, self._size(tensor, 1)
                if isinstance(past, Drawn) and isinstance(new, Drawn):
                    raise BadWorkload(
                        f"'{name}' adds up two sizes that are both drawn. Give one of them a single size."
                    )
                return _sum(past, new)
        return None

    def _size_by_use(self, tensor: Tensor, axis: int) -> int | None:
        """The size that the input's readers fix, or that its kind usually has."""
        graph, rank = self._model.graph, len(tensor.dims or [])
        if self.variant.new_tokens and self._is_of_new_tokens(_names(tensor)[axis]):
            return self.variant.new_tokens
        for node, position in graph.readers(tensor.name):
            with suppress(LookupError, TypeError):
                if (node.op_type, position, axis) == ("Conv", 0, 1):
                    return int(_fixed(graph.dims(node.input[1]))[1] * attribute(node, "group", 1))
                if (node.op_type, position, axis) == ("MatMul", 0, rank - 1):
                    weight = _fixed(graph.dims(node.input[1]))
                    return weight[-2] if len(weight) > 1 else weight[0]
                if (node.op_type, position, axis) == ("Gemm", 0, 1) and not attribute(node, "transA"):
                    return _fixed(graph.dims(node.input[1]))[int(attribute(node, "transB", 0))]
        if axis == rank - 1 and self._is_waveform(tensor):
            # A model that is fed its own state works on a stream, in short chunks.
            return STREAMED_SAMPLES if any(map(_is_state, self._model.inputs)) else SAMPLE_RATE
        return self.variant.batch if axis == 1 and _is_state(tensor) else None

    def _is_waveform(self, tensor: Tensor) -> bool:
        if len(tensor.dims or []) > 2 or not str(tensor.dtype).startswith("float"):
            return False
        if any(SAMPLE_RATE_NAME.fullmatch(each.name) for each in self._model.inputs):
            return True
        values = [tensor.name]
        for _ in range(2):  # The input itself, then the input after padding.
            readers = [each for value in values for each in readers_of(value, self._model.graph) if each.position == 0]
            if any(each.node.op_type in ("Conv", "STFT") for each in readers):
                return True
            values = [each.node.output[0] for each in readers if each.node.op_type == "Pad"]
        return False


def _names(tensor: Tensor) -> Dims:
    return with_named_axes(tensor.name, tensor.dims or [])


def _is_state(tensor: Tensor) -> bool:
    """Whether it is the state of a recurrent net, with a fixed number of layers, a batch, and a fixed width."""
    match tensor.dims:
        case [int(), _, int()]:
            return bool(_STATE.search(tensor.name))
    return False


def _fixed(dims: Dims | None) -> list[int]:
    if dims is None or any(isinstance(dim, str) for dim in dims):
        raise LookupError(dims)
    return list(map(int, dims))


def _sum(one: AxisSize, other: AxisSize) -> AxisSize:
    drawn, fixed = (one, other) if isinstance(other, int) else (other, one)
    assert isinstance(fixed, int)
    return drawn + fixed if isinstance(drawn, int) else replace(drawn, low=drawn.low + fixed, high=drawn.high + fixed)


def _usual_size(dims: Dims, axis: int, variant: Variant) -> int:
    size_by_name = {
        r"batch|^n$|^b$": variant.batch,
        r"height|width|^h$|^w$": IMAGE_SIDE,
        r"channel|^c$": 3,
        rf"^{PAST_LENGTH.pattern}$": variant.cached_tokens,
        r"seq|len|token|time": variant.sequence,
    }
    for pattern, size in size_by_name.items():
        if re.search(pattern, str(dims[axis]).lower()):
            return size
    if axis == 0:
        return variant.batch
    if len(dims) == 4:
        return 3 if axis == 1 and dims[3] not in (1, 3) else IMAGE_SIDE
    return variant.sequence
