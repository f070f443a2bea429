"""Recognises a decoder: a model that takes tokens, and keeps a cache of those that it has read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from ort_harness.model.shapes import Dims, with_named_axes
from ort_harness.model.signature import Signature, Tensor
from ort_harness.model.state import StatePairs, appending_node
from ort_harness.model.walk import attribute
from ort_harness.runner.common.decoders import (
    ALL_TOKENS,
    CACHED_TOKENS,
    HAS_CACHE,
    LAST_POSITION,
    LOGITS,
    PAST,
    PRESENT,
    TOKENS,
    is_of_the_encoder,
)

PAST_LENGTH = re.compile(r"past[a-z_]*")
TOTAL_LENGTH = re.compile(r"total_?seq\w*|past\w* *\+ *\w+")
"""The usual names of two dimensions: the cache's length, and that with the new tokens."""
POSITIONS_NAME = re.compile(r"position(_id)?s$|^cache_position$")
_COUNTED_BY_NAME = {
    r"seqlens_k": LAST_POSITION,
    r"total_\w*len\w*|seq_?lens": ALL_TOKENS,
    r"(past|cache)_\w*len\w*|(start_|cache_)?pos(ition)?|offset": CACHED_TOKENS,
}
_COUNTED_BY_READER = {("GroupQueryAttention", 5): LAST_POSITION, ("GroupQueryAttention", 6): ALL_TOKENS}
_TOKENS_BY_OTHER_NAMES = re.compile(r"(input_)?(ids|idx|tokens?|token_ids|x)|input(\.\d+)?")


@dataclass(frozen=True)
class Decoder:
    model: Signature
    state: StatePairs
    tokens: Tensor

    @classmethod
    def of(cls, model: Signature, state: StatePairs) -> "Decoder | None":
        """None also where we could make no step: for a cache, a prompt or a mask of a fixed size, or a 4-D mask."""
        if not (tokens := token_input(model)) or not all(each.can_be_bound for each in model.inputs):
            return None
        decoder = cls(model, state, tokens)
        if not state:
            return decoder if decoder.cache_outputs and not decoder.cache_inputs else None
        takes_one_token = isinstance(decoder._token_count, str) or decoder._token_count == 1
        return decoder if decoder.length_at and takes_one_token and decoder._has_growing_mask else None

    @cached_property
    def cache_inputs(self) -> list[str]:
        caches = (each for each in self.model.inputs if len(_dims(each)) > 2)
        return [each.name for each in caches if each.name in self.state or each.name.startswith(PAST)]

    @cached_property
    def cache_outputs(self) -> list[str]:
        names = (each.name for each in self.model.outputs)
        return [name for name in names if name.startswith(PRESENT) or name in self.state.values()]

    @cached_property
    def of_the_encoder(self) -> list[str]:
        """The inputs of the cache that hold what the prompt's call has made of an encoder's output."""
        return [name for name in self.cache_inputs if is_of_the_encoder(name)]

    @property
    def has_encoder(self) -> bool:
        return any(is_of_the_encoder(each.name) for each in self.model.inputs)

    @property
    def takes_prompts(self) -> bool:
        """If not, another model reads the prompt, as beside optimum's `decoder_with_past_model.onnx`."""
        return self._token_count != 1 and all(name in self.state for name in self.cache_inputs)

    @cached_property
    def mask(self) -> str | None:
        masks = sorted((each for each in self._own_inputs if "mask" in each.name), key=lambda each: len(_dims(each)))
        return masks[0].name if masks else None

    @property
    def with_each_token(self) -> list[str]:
        """The other inputs that hold a value for each new token, as `token_type_ids` does."""
        known = {self.tokens.name, self.mask, *self.positions, *self.cache_inputs, *self.state}
        others = (each for each in self._own_inputs if each.name not in known)
        length = self._token_count
        return [each.name for each in others if length and isinstance(length, str) and _dims(each)[1] == length]

    @property
    def positions(self) -> list[str]:
        return [each.name for each in self.model.inputs if POSITIONS_NAME.search(each.name) and each.dims]

    @cached_property
    def counters(self) -> dict[str, int]:
        """The inputs that hold a number of tokens, each with what it counts."""
        counters = {}
        for each in self.model.inputs:
            is_one_a_sequence = "int" in str(each.dtype) and _dims(each)[1:] in ([], [1])
            if is_one_a_sequence and each.name not in (*self.positions, *self.state):
                uses = ((node.op_type, position) for node, position in self.model.graph.readers(each.name))
                found = [_COUNTED_BY_READER[use] for use in uses if use in _COUNTED_BY_READER]
                found += [what for name, what in _COUNTED_BY_NAME.items() if re.fullmatch(name, each.name)]
                if found:
                    counters[each.name] = found[0]
        return counters

    @property
    def branch(self) -> str | None:
        return HAS_CACHE if HAS_CACHE in self.model.takes else None

    @cached_property
    def logits(self) -> str | None:
        """By its name, or else the output that has a value for each row of the table of tokens."""
        outputs = [each for each in self.model.outputs if each.name not in self.cache_outputs]
        graph = self.model.graph
        tables = [graph.dims(node.input[0]) for node, _ in graph.readers(self.tokens.name) if node.op_type == "Gather"]
        words = [dims[:1] for dims in tables if dims]
        named = [each for each in outputs if LOGITS in each.name] or [e for e in outputs if _dims(e)[-1:] in words]
        return named[0].name if named else None

    @cached_property
    def length_at(self) -> tuple[str, int] | None:
        """The first input of the cache that grows, with its axis. A convolution's or a state space's does not."""
        return next(((name, axis) for name, axis in self._length_axes.items() if axis is not None), None)

    def with_usual_dims(self, given: Mapping[str, int | str]) -> tuple[Signature, dict[str, int | str]]:
        """The model with its sizes named as `inputs/sizes.py` knows them, and the given sizes by those names too.

        Exporters leave them unnamed, call them `s7`, name each input's apart, or give all lengths one name.
        """
        inputs, sizes = dict(self.model.takes), dict(given)
        batch, new_tokens, *_ = with_named_axes(self.tokens.name, _dims(self.tokens))

        def rename(name: str, axis: int, new: int | str, usual: re.Pattern[str] | None = None) -> None:
            dims = list(_dims(inputs[name]))
            if isinstance(old := dims[axis], str) and not (usual and usual.fullmatch(old.lower())):
                if old in given and old != new_tokens:
                    sizes[str(new)] = given[old]
                dims[axis] = new
                inputs[name] = replace(inputs[name], dims=dims)

        for name, axis in self._length_axes.items():
            if axis is not None:
                rename(name, axis, "past_sequence_length", PAST_LENGTH)
        for name in self.positions:
            rename(name, -1, new_tokens)
        if self.mask:
            rename(self.mask, -1, "total_sequence_length" if self.state else new_tokens, TOTAL_LENGTH)
        for name in filter(None, [self.mask, *self.positions, *self.cache_inputs]):
            if len(_dims(inputs[name])) > 1 and self._length_axes.get(name) != 0:
                rename(name, 0, batch)
        return replace(self.model, inputs=[inputs[each.name] for each in self.model.inputs]), sizes

    @property
    def _own_inputs(self) -> list[Tensor]:
        """Those with a batch and a length that are not an encoder's."""
        prefix = "decoder" if self.tokens.name.startswith("decoder") else ""
        own = (each for each in self.model.inputs if each.name.startswith(prefix) and len(_dims(each)) > 1)
        return [each for each in own if not is_of_the_encoder(each.name)]

    @property
    def _has_growing_mask(self) -> bool:
        """Or none."""
        dims = _dims(self.model.takes[self.mask]) if self.mask else None
        return not dims or (len(dims) == 2 and isinstance(dims[1], str))

    @property
    def _token_count(self) -> int | str:
        return _dims(self.tokens)[1]

    @cached_property
    def _length_axes(self) -> dict[str, int | None]:
        return {name: self._length_axis(name) for name in self.state if name not in self.of_the_encoder}

    def _length_axis(self, name: str) -> int | None:
        dims = _dims(self.model.takes[name])
        batch = _dims(self.tokens)[0] or None
        dynamic = [axis for axis, dim in enumerate(dims) if isinstance(dim, str) and dim != batch]
        named = [axis for axis in dynamic if PAST_LENGTH.fullmatch(str(dims[axis]).lower())]
        node = appending_node(self.model, self.state[name])
        appended = [attribute(node, "axis") % len(dims)] if node and dims else []
        usual = [len(dims) - 2] if len(dims) > 3 else []
        return next((axis for axis in (*named, *appended, *usual) if axis in dynamic), None)


def with_head_sizes(model: Signature) -> Signature:
    """onnxruntime-genai's builder leaves them open in the cache. The projection that feeds the attention has them."""
    return replace(model, inputs=[_with_head_size(model, each) for each in model.inputs])


def _with_head_size(model: Signature, cache: Tensor) -> Tensor:
    dims = _dims(cache)
    for node, _ in model.graph.readers(cache.name) if dims and isinstance(dims[-1], str) else ():
        if node.op_type == "GroupQueryAttention" and cache.name in node.input[3:5]:
            is_packed = not node.input[1]
            heads = attribute(node, "kv_num_heads")
            heads = 2 * heads + attribute(node, "num_heads") if is_packed else heads
            if width := _width(model, node.input[0 if is_packed else 2]):
                return replace(cache, dims=[*dims[:-1], width // heads])
    return cache


def _width(model: Signature, value: str) -> int | None:
    with suppress(IndexError):
        if isinstance(width := (model.graph.dims(value) or [])[-1], int):
            return width
    return None


def token_input(model: Signature) -> Tensor | None:
    inputs = [each for each in model.inputs if len(_dims(each)) > 1]
    named = [each for each in inputs if each.name.endswith(TOKENS)]
    whole = [each for each in inputs if "int" in str(each.dtype) and _TOKENS_BY_OTHER_NAMES.fullmatch(each.name)]
    # A model that has an encoder in it takes that one's tokens too.
    return next(iter([each for each in named if each.name.startswith("decoder")] or named or whole), None)


def _dims(tensor: Tensor) -> Dims:
    return tensor.dims or []
