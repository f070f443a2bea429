"""Chooses the values of an input that the user left open, by what the model does with them and by its name."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.inputs.operator_needs import LENGTHS, SAMPLE_RATE, SIZING_ROLES, Need, need_of
from ort_harness.inputs.sizes import SAMPLE_RATE_NAME, Sizes
from ort_harness.inputs.uses import Reader, Use, readers_of
from ort_harness.model.decoder import POSITIONS_NAME
from ort_harness.model.signature import Signature, Tensor
from ort_harness.plan import AxisSize, Drawn, Tail, least, most
from ort_harness.runner.common.decoders import HAS_CACHE

POSITIONS = "positions"
MOST_SETTINGS = 16
"""An input of more values than this is data, even if some of them also serve as a size."""
MOST_FACTORS = 4
MAP_KEYS = 16
SECOND_SEGMENT_START, PADDING_START = 1 / 3, 2 / 3
"""As shares of a padded sequence."""
ADDED_TO_HIDE = -10_000
SENTENCES = (
    "The quick brown fox jumps over the lazy dog.",
    "How long does the train to the coast take on a Sunday?",
    "Please send the report before the meeting, and copy in the whole team.",
    "It rained all week, so we stayed in and read.",
)
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Min", "Max", "Neg", "Floor", "Ceil", "Round")
_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_LENGTHS = re.compile(r"(?!max|min|past|cache)(.*_)?(len|lens|length|lengths)")


@dataclass(frozen=True)
class ValueChooser:
    model: Signature
    sizes: Sizes
    shapes: Mapping[str, list[AxisSize]]
    """The shape of every input for which it is known."""
    varying: Collection[str] = ()
    """The inputs whose shape changes within the data."""

    def choose(self, tensor: Tensor) -> Need:
        count = math.prod(map(most, self.shapes.get(tensor.name, [])))
        readers = readers_of(tensor.name, self.model.graph)
        needs = list(self._needs(readers, count)) if count else []
        known = [need for need in needs if need.values or self._suits(need, tensor)]
        if tensor.is_map:
            keys = [f"key{number}" if tensor.container == "text map" else number for number in range(MAP_KEYS)]
            return replace(known[0] if known else Need("", vocabulary=keys), range=_usual(tensor).range or (0, 1))
        if tensor.dtype == "str":
            is_cast = any(node.op_type == "Cast" for node, _ in self.model.graph.readers(tensor.name))
            if is_cast:
                return Need("numbers", range=(0, 99))
            return known[0] if known else Need("sentences", vocabulary=SENTENCES)
        if known:
            return self._padded_lengths(known[0], count) if known[0].role == LENGTHS else known[0]
        bounds = _common_range([need for need in needs if need.range])
        if chosen := self._by_name(tensor, readers, bounds) or self._by_role(tensor, readers, count):
            return chosen
        unknown = [need for need in needs if need.is_unknown]
        if not unknown and not bounds:
            unknown = self._sizes_computed(tensor, count)
        if unknown:
            placeholders = ",".join("N" for _ in range(min(count, MOST_SETTINGS)))
            raise BadWorkload(
                f"input {tensor} decides {unknown[0].role}, and the model does not say which would be right. "
                f"Add --value {tensor.name}={placeholders}, or real inputs with --data."
            )
        return bounds or _usual(tensor)

    def is_setting(self, tensor: Tensor) -> bool:
        """Whether its values steer the model, as a shape or scales do. Those of any other input are data."""
        if math.prod(map(most, self.shapes[tensor.name])) > MOST_SETTINGS:
            return False
        try:
            return bool(self.choose(tensor).values)
        except BadWorkload:
            return True

    def _sizes_computed(self, tensor: Tensor, count: int) -> list[Need]:
        """The sizes that the model computes from this small input. If there are any, random values will not do."""
        if not 0 < count <= MOST_SETTINGS or len(self.shapes[tensor.name]) > 1 or tensor.dtype == "bool":
            return []
        needs = self._needs(readers_of(tensor.name, self.model.graph, _ARITHMETIC), count)
        return [need for need in needs if need.role in SIZING_ROLES]

    def _needs(self, readers: list[Reader], count: int) -> Iterator[Need]:
        for reader in readers:
            need = need_of(Use(reader, count, self.model.graph, self.sizes.by_name))
            if need and (need.range or need.vocabulary or reader.is_whole or count <= MOST_SETTINGS):
                yield need

    def _suits(self, need: Need, tensor: Tensor) -> bool:
        """Whether the need is a vocabulary of the input's own type."""
        is_text = tensor.container == "text map" or (tensor.dtype == "str" and not tensor.container)
        return bool(need.vocabulary) and isinstance(need.vocabulary[0], str) == is_text

    def _by_name(self, tensor: Tensor, readers: list[Reader], bounds: Need | None) -> Need | None:
        name, is_float = tensor.name.lower(), "float" in str(tensor.dtype)
        operators = {reader.node.op_type for reader in readers}
        if SAMPLE_RATE_NAME.fullmatch(name):
            return Need("a sample rate", [SAMPLE_RATE])
        if "mask" in name and not is_float:
            return self._mask(shows=0, hides=1) if "padding_mask" in name else self._mask(shows=1, hides=0)
        if "mask" in name and operators and not operators & {"Conv", "Resize", "MatMul"}:
            is_added = operators <= {"Add", "Attention"}
            return self._mask(shows=0, hides=ADDED_TO_HIDE) if is_added else self._mask(shows=1, hides=0)
        if is_float:
            return None
        if "token_type" in name or "segment" in name:
            has_two = not (bounds and bounds.range) or bounds.range[1] >= 1
            return Need("one segment", [0], tail=self._if_padded(Tail(1, SECOND_SEGMENT_START)) if has_two else None)
        if name == HAS_CACHE:
            return Need("whether there is a cache", [int(most(self.sizes.past_tokens) > 0)])
        if POSITIONS_NAME.search(name) and "masked" not in name:
            highest = bounds.range[1] if bounds and bounds.range else np.iinfo(np.int32).max
            return Need(POSITIONS, range=(min(least(self.sizes.past_tokens), highest), highest))
        return None

    def _mask(self, *, shows: int, hides: int) -> Need:
        padding = Tail(hides, PADDING_START, is_padding=True)
        return Need("a mask that hides nothing", [shows], tail=self._if_padded(padding))

    def _if_padded(self, tail: Tail) -> Tail | None:
        return tail if self.sizes.variant.is_padded else None

    def _padded_lengths(self, full: Need, count: int) -> Need:
        """The lengths, with the last sequence ending where a mask's padding would start."""
        if not (self.sizes.variant.is_padded and full.values and count <= MOST_SETTINGS):
            return full
        length = full.values[0]
        shortest = length.low if isinstance(length, Drawn) else length
        return replace(full, values=[*[length] * (count - 1), math.ceil(PADDING_START * shortest)])

    def _by_role(self, tensor: Tensor, readers: list[Reader], count: int) -> Need | None:
        is_float, rank = "float" in str(tensor.dtype), len(self.shapes[tensor.name])
        makes_mask = any(each.node.op_type in _COMPARISONS and self._counts_up(each) for each in readers)
        if rank <= 1 and not is_float and (makes_mask or _LENGTHS.fullmatch(tensor.name.lower())):
            full = self._length(tensor)
            return full and self._padded_lengths(full, count)
        is_setting = count <= MOST_FACTORS and any(len(shape) > max(1, rank) for shape in self.shapes.values())
        if is_float and is_setting and readers and all(each.node.op_type in ("Mul", "Div") for each in readers):
            return Need("factors", [1])
        return None

    def _counts_up(self, comparison: Reader) -> bool:
        """Whether the comparison's other side is a Range, as where lengths become a mask."""
        value = comparison.node.input[1 - comparison.position]
        while (node := self.model.graph.maker(value)) and node.op_type in ("Unsqueeze", "Cast", "Expand", "Reshape"):
            value = node.input[0]
        return bool(node and node.op_type == "Range")

    def _length(self, lengths: Tensor) -> Need | None:
        """The full length of the input that is named most alike."""
        others = [each for each in self.model.inputs if len(self.shapes.get(each.name, [])) > 1]
        if not others:
            return None
        tensor = max(others, key=lambda each: SequenceMatcher(None, each.name, lengths.name).find_longest_match().size)
        if tensor.name in self.varying:
            raise BadWorkload(f"'{tensor.name}' changes its shape within the data, which lacks {lengths}. Add that.")
        shape, dims = self.shapes[tensor.name], tensor.dims or []
        dynamic = [axis for axis, dim in enumerate(dims) if isinstance(dim, str) and axis]
        size = max((shape[axis] for axis in dynamic or range(1, len(shape))), key=most)
        return Need(f"the length of '{tensor.name}'", [size])


def _common_range(needs: list[Need]) -> Need | None:
    ranges = [need.range for need in needs if need.range]
    if not ranges:
        return None
    low, high = max(low for low, _ in ranges), min(high for _, high in ranges)
    return replace(needs[0], range=(low, high)) if low <= high else needs[0]


def _usual(tensor: Tensor) -> Need:
    dtype = str(tensor.dtype)
    if "float" in dtype:
        return Need("", range=(-1, 1))
    if dtype in ("uint8", "int8"):
        return Need("", range=(np.iinfo(dtype).min, np.iinfo(dtype).max))
    if re.search(r"byte|pixel|image$", tensor.name.lower()) and dtype != "bool":
        return Need("", range=(0, 255))
    return Need("", range=(0, 99 if tensor.name.lower().endswith("ids") else 1))
