"""Tells a decoder's prompts from its steps, and leaves its cache out of what is kept. The shim does the same."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from ..common.decoders import FIRST_TOKEN, HAS_CACHE, MASK, NEXT_TOKEN, PAST, PHASE_NUMBERS, PRESENT, TOKENS
from ..common.values import flatten
from .reports import KEEP, harmless
from .wrapping import FEEDS, argument, wrap

HISTORY = "the tokens so far"
"""The input that stands for the cache where calls are matched. Unlike the cache, rounding does not move it."""
SOURCE = "what the prompt read"
"""It stands for the rest: a sketch of the prompt's largest input of floats, such as an encoder's output."""


class Place(NamedTuple):
    """Where a call is in its sequence."""

    phase: int
    is_start: bool


class _Sequence(threading.local):
    """The one that this thread is decoding. Several sessions may take part."""

    history = b""
    source: Any = None
    started_by: Decoder | None = None
    """Until the next call."""


_sequence = _Sequence()


class Decoder:
    def __init__(self, tokens: str, inputs: list[str]) -> None:
        self._tokens = tokens
        self._cache = next((name for name in inputs if name.startswith(PAST)), None)
        self._telling = [name for name in (tokens, self._cache, MASK, HAS_CACHE) if name and name in inputs]
        _telling_names.update(self._telling)

    def phase(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> int:
        """Of a call with these arguments."""
        with harmless:
            binding = argument(arguments, named, 0, "iobinding")
            place = self.place(binding if isinstance(binding, ort.IOBinding) else argument(arguments, named, 1, *FEEDS))
            return place.phase if place else 0
        return 0

    def place(self, given: Any) -> Place | None:
        """From a call's feeds or its binding. None if those are malformed."""
        if isinstance(given, dict):
            shapes = {name: _shape(name, given[name]) for name in self._telling if name in given}
        else:
            shapes = getattr(given, "_ort_bisect_shapes", {})
        if len(tokens := shapes.get(self._tokens, ())) < 2:
            return None
        is_empty = 0 in shapes.get(self._cache or "", (0,)) or 0 in shapes.get(HAS_CACHE, ())
        # A cache that is allocated whole is never empty. Its mask then covers only the new tokens.
        is_start = is_empty or shapes.get(MASK, ())[-1:] == tokens[1:2]
        return Place(PHASE_NUMBERS[NEXT_TOKEN if tokens[1] == 1 and not is_start else FIRST_TOKEN], is_start)

    def kept_inputs(self, inputs: dict[str, Any], place: Place) -> dict[str, Any] | None:
        """None for a call that is not to be kept."""
        if KEEP == "inputs":
            return self._to_replay(inputs, place)
        from hashlib import sha1

        kept = {name: value for name, value in inputs.items() if not name.startswith(PAST)}
        if place.is_start:
            _sequence.history, _sequence.source = b"", _sketch_of_the_largest(kept.values())
        elif _sequence.source is not None:
            kept[SOURCE] = _sequence.source
        # A step's embedding is a row of a table. A prompt's may come from an encoder, and move with rounding.
        is_step = place.phase == PHASE_NUMBERS[NEXT_TOKEN]
        exact = (each for _, each in flatten(inputs[self._tokens]) if is_step or each.dtype.kind != "f")
        _sequence.history = sha1(_sequence.history + b"".join(each.tobytes() for each in exact)).digest()
        return {**kept, HISTORY: np.frombuffer(_sequence.history, np.uint8)}

    def _to_replay(self, inputs: dict[str, Any], place: Place) -> dict[str, Any] | None:
        """A prompt without a cache that holds nothing yet, or the first step of a model that reads no prompts."""
        started_by, _sequence.started_by = _sequence.started_by, self if place.is_start else None
        if not place.is_start:
            return inputs if started_by and started_by is not self else None
        return {name: v for name, v in inputs.items() if not name.startswith(PAST) or 0 in _shape(name, v)}


def decoder_of(session: Any) -> Decoder | None:
    inputs = [each.name for each in session._sess.inputs_meta]
    tokens = next((name for name in inputs if name.endswith(TOKENS)), None)
    if not (tokens and any(each.name.startswith(PRESENT) for each in session._sess.outputs_meta)):
        return None
    _watch_bindings()
    return Decoder(tokens, inputs)


def _sketch_of_the_largest(values: Iterable[Any]) -> Any:
    """Of those that hold floats. None without any."""
    from .summaries import sketch_of

    floats = [each for value in values for _, each in flatten(value) if each.dtype.kind == "f" and each.size]
    return sketch_of(max(floats, key=lambda each: each.nbytes)) if floats else None


def _shape(name: str, value: Any) -> tuple[int, ...]:
    """`HAS_CACHE` has its value in place of a shape."""
    if name == HAS_CACHE:
        return (int(np.any(value.numpy() if isinstance(value, ort.OrtValue) else value)),)
    return tuple(value.shape()) if isinstance(value, ort.OrtValue) else np.shape(value)


def _shape_at_address(
    name: str, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
) -> tuple[int, ...]:
    if name == HAS_CACHE and device_type == "cpu":
        return (ctypes.string_at(buffer_ptr, 1)[0],)
    return tuple(shape)


_telling_names: set[str] = set()


@lru_cache(maxsize=None)
def _watch_bindings() -> None:
    """A binding does not give its inputs back. Only a program that has a decoder pays for this."""

    def noting(shape_of: Any, bind: Any) -> Any:
        def noted(binding: Any, name: str, *arguments: Any, **named: Any) -> None:
            bind(binding, name, *arguments, **named)
            if name in _telling_names:
                with harmless:
                    vars(binding).setdefault("_ort_bisect_shapes", {})[name] = shape_of(name, *arguments, **named)

        return noted

    wrap(ort.IOBinding, ("bind_cpu_input",), partial(noting, lambda name, arr_on_cpu: _shape(name, arr_on_cpu)))
    wrap(ort.IOBinding, ("bind_ortvalue_input",), partial(noting, lambda name, ortvalue: _shape(name, ortvalue)))
    wrap(ort.IOBinding, ("bind_input",), partial(noting, _shape_at_address))
