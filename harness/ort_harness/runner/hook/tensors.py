"""Shows a call's inputs and outputs as plain arrays, whichever way the program passes them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Dict, Tuple

import numpy as np
import onnxruntime as ort

from ..common.values import flatten
from .wrapping import wrap

Tensors = Dict[Tuple[str, str], Any]
"""Arrays by name and part."""


def watch_calls(is_wanted: Callable[[Any], bool], on_inputs: Callable[[Any, Tensors, bool], Any]) -> None:
    """`on_inputs` is also told whether the call uses an `IOBinding`.

    It may return a function, which after the call is given a function that fetches the outputs.
    """

    def begin(session: Any, feeds: Callable[[], dict[str, Any]], is_bound: bool = False) -> Any:
        if is_wanted(session):
            inputs = _arrays({name: _as_taken(feed) for name, feed in feeds().items()})
            if on_outputs := on_inputs(session, inputs, is_bound):
                return on_outputs
        return lambda outputs: None

    def named_outputs(session: Any, names: Any, values: Any) -> Tensors:
        return _arrays(dict(zip(names or [each.name for each in session.get_outputs()], values)))

    def with_feeds(run: Any) -> Any:
        def watched(session: Any, output_names: Any, *arguments: Any, **named: Any) -> Any:
            feeds = arguments[0] if arguments else named.get("input_feed", named.get("input_dict_ort_values", {}))
            end = begin(session, lambda: feeds)
            values = run(session, output_names, *arguments, **named)
            end(partial(named_outputs, session, output_names, values))
            return values

        return watched

    def in_background(run_async: Any) -> Any:
        def watched(session: Any, output_names: Any, input_feed: Any, callback: Any, *more: Any, **named: Any) -> Any:
            def on_end(values: Any, user_data: Any, error: str) -> Any:
                if not error:
                    end(partial(named_outputs, session, output_names, values))
                return callback(values, user_data, error)

            end = begin(session, lambda: input_feed)
            return run_async(session, output_names, input_feed, on_end, *more, **named)

        return watched

    def with_binding(run: Any) -> Any:
        def watched(session: Any, iobinding: Any, *arguments: Any, **named: Any) -> Any:
            end = begin(session, lambda: {name: read() for name, read in _bound(iobinding, "inputs").items()}, True)
            result = run(session, iobinding, *arguments, **named)
            end(lambda: named_outputs(session, list(_bound(iobinding, "outputs")), iobinding.get_outputs()))
            return result

        return watched

    wrap(ort.InferenceSession, ("run", "run_with_ort_values"), with_feeds)
    wrap(ort.InferenceSession, ("run_async",), in_background)
    wrap(ort.InferenceSession, ("run_with_iobinding",), with_binding)
    _watch_bindings()


def _bound(binding: Any, side: str) -> dict[str, Any]:
    """By name, in the order of binding, a function that reads the value as it is now."""
    bound: dict[str, Any] = vars(binding).setdefault(f"_ort_bisect_{side}", {})
    return bound


def _watch_bindings() -> None:
    def noting(side: str, read: Callable[..., Any], bind: Any) -> Any:
        def noted(binding: Any, name: str, *arguments: Any, **named: Any) -> None:
            bind(binding, name, *arguments, **named)
            _bound(binding, side)[name] = partial(read, *arguments, **named)

        return noted

    def forgetting(side: str, clear: Any) -> Any:
        def forgotten(binding: Any) -> None:
            clear(binding)
            _bound(binding, side).clear()

        return forgotten

    wrap(ort.IOBinding, ("bind_cpu_input",), partial(noting, "inputs", lambda arr_on_cpu: arr_on_cpu))
    wrap(ort.IOBinding, ("bind_ortvalue_input",), partial(noting, "inputs", lambda ortvalue: ortvalue))
    wrap(ort.IOBinding, ("bind_input",), partial(noting, "inputs", _at_address))
    wrap(ort.IOBinding, ("bind_output", "bind_ortvalue_output"), partial(noting, "outputs", lambda *_, **__: None))
    for side in ("inputs", "outputs"):
        wrap(ort.IOBinding, (f"clear_binding_{side}",), partial(forgetting, side))


def _at_address(device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int) -> Any:
    """None for an address on a device, and for a type that numpy lacks."""
    if device_type != "cpu" or isinstance(element_type, int):
        return None
    values = np.empty(shape, element_type)
    ctypes.memmove(values.ctypes.data, buffer_ptr, values.nbytes)
    return values


def _arrays(values: dict[str, Any]) -> Tensors:
    return {(name, part): array for name, value in values.items() for part, array in flatten(value)}


def _as_taken(feed: Any) -> Any:
    """ONNX Runtime takes nested lists for a tensor, and a list of arrays for a sequence."""
    if isinstance(feed, (list, tuple)) and feed and not isinstance(feed[0], (dict, np.ndarray)):
        # A malformed input is for ONNX Runtime to refuse.
        with suppress(ValueError, TypeError):
            return np.asarray(feed)
    return feed
