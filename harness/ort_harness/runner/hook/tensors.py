"""Shows a call's inputs and outputs as plain arrays, whichever way the program passes them."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Dict, NamedTuple, Tuple

import numpy as np
import onnxruntime as ort

from ..common.decoders import PRESENT
from ..common.values import flatten
from . import sequences
from .reports import KEEP, harmless
from .wrapping import FEEDS, argument, with_callback, wrap

Tensors = Dict[Tuple[str, str], Any]
"""Arrays by name and part."""
UNREADABLE = object()


class Reading(NamedTuple):
    tensors: Tensors
    unread: list[str]
    """The names of the values that could not be read, or of a kind that has no arrays."""


class _Begun(NamedTuple):
    call: Any
    sequence: sequences.Sequence | None
    """Of a decoder whose outputs are kept."""


def watch_calls(is_wanted: Callable[[Any], bool], new_call: Callable[[Any, Reading, list[str], bool], Any]) -> None:
    """`new_call` gets the session, the inputs, the outputs' names, and whether the call uses an `IOBinding`.

    What it returns is told that the call `raised`, or, if it `is_wanted`, that the call `succeeded`.
    """

    def begin(session: Any, names: Any, feeds: Callable[[], Any], binding: Any = None) -> _Begun | None:
        with harmless:
            if is_wanted(session):
                given = feeds()
                # Malformed arguments are for ONNX Runtime to refuse.
                inputs = {str(name): _as_taken(given[name]) for name in given} if isinstance(given, Mapping) else {}
                wanted = list(map(str, names)) if isinstance(names, (list, tuple)) else []
                decoder = session._ort_bisect_decoder
                place = decoder and decoder.place(binding or inputs)
                kept: dict[str, Any] | None = inputs
                sequence = None
                if place and KEEP == "inputs":
                    kept = sequences.to_replay(decoder, inputs, place)
                elif place:
                    kept, sequence = sequences.continued(decoder, inputs, place)
                return None if kept is None else _Begun(new_call(session, _read(kept), wanted, bool(binding)), sequence)
        return None

    def end(begun: _Begun | None, session: Any, names: Any, values: Callable[[], Any]) -> None:
        with harmless:
            if begun and (begun.sequence or begun.call.is_wanted()):
                # A subclass may override `get_outputs`.
                names = names if names is not None and len(names) else [each.name for each in session._outputs_meta]
                outputs = dict(zip(names, values()))
                if begun.sequence:
                    sequences.note_cache(begun.sequence, outputs)
                if session._ort_bisect_decoder:
                    outputs = {name: value for name, value in outputs.items() if not name.startswith(PRESENT)}
                begun.call.succeeded(_read(outputs))

    def attempt(begun: _Begun | None, run: Callable[[], Any]) -> Any:
        try:
            return run()
        except Exception as error:
            with harmless:
                if begun:
                    begun.call.raised(error)
            raise

    def begin_with_feeds(session: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Any]:
        names = argument(arguments, named, 0, "output_names")
        return names, begin(session, names, lambda: argument(arguments, named, 1, *FEEDS))

    def with_feeds(run: Any) -> Any:
        def watched(session: Any, *arguments: Any, **named: Any) -> Any:
            names, begun = begin_with_feeds(session, arguments, named)
            values = attempt(begun, partial(run, session, *arguments, **named))
            end(begun, session, names, lambda: values)
            return values

        return watched

    def in_background(run_async: Any) -> Any:
        def watched(session: Any, *arguments: Any, **named: Any) -> Any:
            def on_end(values: Any, error: str) -> None:
                if not error:
                    end(begun, session, names, lambda: values)
                elif begun:
                    begun.call.raised(error)

            names, begun = begin_with_feeds(session, arguments, named)
            arguments, named = with_callback(arguments, named, on_end)
            return attempt(begun, partial(run_async, session, *arguments, **named))

        return watched

    def with_binding(run: Any) -> Any:
        def watched(session: Any, *arguments: Any, **named: Any) -> Any:
            binding = argument(arguments, named, 0, "iobinding")
            if not isinstance(binding, ort.IOBinding):
                return run(session, *arguments, **named)
            names, inputs = list(_bound(binding, "outputs")), _bound(binding, "inputs")
            begun = begin(session, names, lambda: {name: read(session) for name, read in inputs.items()}, binding)
            result = attempt(begun, partial(run, session, *arguments, **named))
            end(begun, session, names, partial(ort.IOBinding.get_outputs, binding))
            return result

        return watched

    wrap(ort.InferenceSession, ("run", "run_with_ort_values"), with_feeds)
    wrap(ort.InferenceSession, ("run_async",), in_background)
    wrap(ort.InferenceSession, ("run_with_iobinding",), with_binding)
    _watch_bindings()


def _bound(binding: Any, side: str) -> dict[str, Any]:
    """By name, in the order of binding, a function that takes the session and reads the value as it is now."""
    bound: dict[str, Any] = vars(binding).setdefault(f"_ort_bisect_{side}", {})
    return bound


def _watch_bindings() -> None:
    def noting(side: str, read: Callable[..., Any], bind: Any) -> Any:
        def noted(binding: Any, name: str, *arguments: Any, **named: Any) -> None:
            bind(binding, name, *arguments, **named)
            _bound(binding, side)[name] = lambda session: read(session, *arguments, **named)

        return noted

    def forgetting(side: str, clear: Any) -> Any:
        def forgotten(binding: Any) -> None:
            clear(binding)
            _bound(binding, side).clear()

        return forgotten

    wrap(ort.IOBinding, ("bind_cpu_input",), partial(noting, "inputs", lambda _, arr_on_cpu: arr_on_cpu))
    wrap(ort.IOBinding, ("bind_ortvalue_input",), partial(noting, "inputs", lambda _, ortvalue: ortvalue))
    wrap(ort.IOBinding, ("bind_input",), partial(noting, "inputs", _at_address))
    wrap(ort.IOBinding, ("bind_output", "bind_ortvalue_output"), partial(noting, "outputs", lambda *_, **__: None))
    for side in ("inputs", "outputs"):
        wrap(ort.IOBinding, (f"clear_binding_{side}",), partial(forgetting, side))


def _at_address(session: Any, device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int) -> Any:
    """A copy, an `OrtValue` over that memory, or `UNREADABLE`."""
    is_numpys = not isinstance(element_type, int)
    if 0 in shape or (device_type == "cpu" and is_numpys):
        values = np.empty(shape, element_type if is_numpys else np.float32)
        ctypes.memmove(values.ctypes.data, buffer_ptr, values.nbytes)
        return values
    # Python can make an `OrtValue` over an address only as the output of a binding.
    with suppress(Exception):
        name = next(each.name for each in session._outputs_meta if re.match(r"tensor\((?!string)", each.type))
        binding = ort.IOBinding(session)
        binding.bind_output(name, device_type, device_id, element_type, shape, buffer_ptr)
        # The program may have left the writing to a stream that the copy to the host would not wait for.
        binding.synchronize_outputs()
        return binding.get_outputs()[0]
    return UNREADABLE


def _read(values: dict[str, Any]) -> Reading:
    reading = Reading({}, [])
    for name, value in values.items():
        parts = {(name, part): array for part, array in flatten(value)}
        reading.tensors.update(parts)
        is_empty = value is None or (isinstance(value, (list, tuple, dict)) and not value)
        if not (parts or is_empty):
            reading.unread.append(name)
    return reading


def _as_taken(feed: Any) -> Any:
    """ONNX Runtime takes nested lists for a tensor, and a list of arrays for a sequence."""
    if isinstance(feed, (list, tuple)) and feed and not isinstance(feed[0], (dict, np.ndarray)):
        # A malformed input is for ONNX Runtime to refuse.
        with suppress(ValueError, TypeError):
            return np.asarray(feed)
    return feed
