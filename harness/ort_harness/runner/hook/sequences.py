"""Follows the sequences that a program decodes, so that a call is kept without its cache. The shim does the same.

A step continues the sequence that gave its cache, in whatever thread. A cache that the program has edited, or that lies
on a device, is taken to continue the sequence of its thread's last call.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from ..common.decoders import NEXT_TOKEN, PAST, PHASE_NUMBERS, PRESENT, is_of_the_cache, is_of_the_encoder
from ..common.values import as_bytes, flatten
from .decoders import Decoder, Place, shape_of_input
from .sketches import sketch_of

HISTORY = "the tokens so far"
"""The input that stands for the cache where calls are matched. Unlike the cache, rounding does not move it."""
SOURCE = "what the prompt read"
"""It stands for the rest: a sketch of the prompt's largest input of floats, such as an encoder's output."""
MOST_MARKED_BYTES = 2**24
"""A larger tensor would take longer to hash than its step takes."""


class Sequence(NamedTuple):
    """Up to the end of one call. Several sessions may take part."""

    history: bytes = b""
    source: Any = None


class _ThisThread(threading.local):
    sequence = Sequence()
    started_by: Decoder | None = None
    """Until the next call."""


_this_thread = _ThisThread()
_by_cache: dict[bytes, Sequence] = {}


def continued(decoder: Decoder, inputs: dict[str, Any], place: Place) -> tuple[dict[str, Any], Sequence]:
    """The inputs by which the call is matched, and its sequence."""
    kept = {name: value for name, value in inputs.items() if not is_of_the_cache(name)}
    if place.is_start:
        before = Sequence(source=_sketch_of_the_largest(kept.values()))
    else:
        before = _by_cache.get(_mark_of_cache(inputs, PAST), _this_thread.sequence)
        if before.source is not None:
            kept[SOURCE] = before.source
    # A step's embedding is a row of a table. A prompt's may come from an encoder, and move with rounding.
    is_step = place.phase == PHASE_NUMBERS[NEXT_TOKEN]
    exact = (each for _, each in flatten(inputs[decoder.tokens]) if is_step or each.dtype.kind != "f")
    history = sha1(before.history + b"".join(each.tobytes() for each in exact)).digest()
    _this_thread.sequence = Sequence(history, before.source)
    return {**kept, HISTORY: np.frombuffer(history, np.uint8)}, _this_thread.sequence


def note_cache(sequence: Sequence, outputs: dict[str, Any]) -> None:
    if mark := _mark_of_cache(outputs, PRESENT):
        _by_cache[mark] = sequence


def to_replay(decoder: Decoder, inputs: dict[str, Any], place: Place) -> dict[str, Any] | None:
    """A prompt without a cache that holds nothing yet, or the first step of a model that reads no prompts."""
    started_by, _this_thread.started_by = _this_thread.started_by, decoder if place.is_start else None
    if not place.is_start:
        return inputs if started_by and started_by is not decoder else None
    return {name: v for name, v in inputs.items() if not is_of_the_cache(name) or 0 in shape_of_input(name, v)}


def _mark_of_cache(values: dict[str, Any], start: str) -> bytes:
    """A hash of its tensor whose name comes last, or nothing."""
    names = (name for name in values if is_of_the_cache(name, start) and not is_of_the_encoder(name))
    tensor = values.get(max(names, default=""))
    if isinstance(tensor, ort.OrtValue) and tensor.device_name() != "cpu":
        return b""
    arrays = (array for _, array in flatten(tensor) if 0 < array.nbytes <= MOST_MARKED_BYTES)
    return b"".join(sha1(as_bytes(array)).digest() for array in arrays)


def _sketch_of_the_largest(values: Iterable[Any]) -> Any:
    """Of those that hold floats. None without any."""
    floats = [each for value in values for _, each in flatten(value) if each.dtype.kind == "f" and each.size]
    return sketch_of(max(floats, key=lambda each: each.nbytes)) if floats else None
