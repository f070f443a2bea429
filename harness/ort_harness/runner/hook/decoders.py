"""Tells a decoder's prompts from its steps. The shim does the same."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from ..common.decoders import FIRST_TOKEN, HAS_CACHE, MASK, NEXT_TOKEN, PHASE_NUMBERS, PRESENT, TOKENS, is_of_the_cache
from .reports import harmless
from .wrapping import FEEDS, argument, wrap


class Place(NamedTuple):
    """Where a call is in its sequence."""

    phase: int
    is_start: bool


class Decoder:
    def __init__(self, tokens: str, inputs: list[str]) -> None:
        self.tokens = tokens
        self._cache = next(filter(is_of_the_cache, inputs), None)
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
        if isinstance(given, Mapping):
            shapes = {name: shape_of_input(name, given[name]) for name in self._telling if name in given}
        else:
            shapes = getattr(given, "_ort_bisect_shapes", {})
        if len(tokens := shapes.get(self.tokens, ())) < 2:
            return None
        is_empty = 0 in shapes.get(self._cache or "", (0,)) or 0 in shapes.get(HAS_CACHE, ())
        # A cache that is allocated whole is never empty. Its mask then covers only the new tokens.
        is_start = is_empty or shapes.get(MASK, ())[-1:] == tokens[1:2]
        return Place(PHASE_NUMBERS[NEXT_TOKEN if tokens[1] == 1 and not is_start else FIRST_TOKEN], is_start)


def decoder_of(session: Any) -> Decoder | None:
    inputs = [each.name for each in session._sess.inputs_meta]
    tokens = next((name for name in inputs if name.endswith(TOKENS)), None)
    if not (tokens and any(each.name.startswith(PRESENT) for each in session._sess.outputs_meta)):
        return None
    _watch_bindings()
    return Decoder(tokens, inputs)


def shape_of_input(name: str, value: Any) -> tuple[int, ...]:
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

    wrap(ort.IOBinding, ("bind_cpu_input",), partial(noting, lambda name, arr_on_cpu: shape_of_input(name, arr_on_cpu)))
    wrap(
        ort.IOBinding, ("bind_ortvalue_input",), partial(noting, lambda name, ortvalue: shape_of_input(name, ortvalue))
    )
    wrap(ort.IOBinding, ("bind_input",), partial(noting, _shape_at_address))
