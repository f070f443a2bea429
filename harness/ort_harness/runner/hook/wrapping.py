"""Reaches into ONNX Runtime's classes."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from .reports import harmless

CREATE = "_create_inference_session"
"""Every way to a session ends here: the constructor, `set_providers`, and falling back to another provider."""
FEEDS = ("input_feed", "input_dict_ort_values")
RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector")


def wrap(owner: Any, names: tuple[str, ...], wrapper_of: Callable[[Any], Any]) -> None:
    """Those that this release lacks are left out."""
    for name in names:
        if method := getattr(owner, name, None):
            setattr(owner, name, wraps(method)(wrapper_of(method)))


def argument(arguments: tuple[Any, ...], named: dict[str, Any], place: int, *names: str) -> Any:
    """Whether it was given by place or by name. Wrappers take any arguments, so that errors are ONNX Runtime's own."""
    return arguments[place] if place < len(arguments) else next((named[each] for each in names if each in named), None)


def with_callback(
    arguments: tuple[Any, ...], named: dict[str, Any], first: Callable[[Any, str], None]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of `run_async`, with a callback that begins by giving `first` the outputs and the error."""
    callback = argument(arguments, named, 2, "callback")

    def on_end(outputs: Any, user_data: Any, error: str) -> Any:
        with harmless:
            first(outputs, error)
        return callback(outputs, user_data, error)

    if not callable(callback):
        return arguments, named
    if len(arguments) > 2:
        return (*arguments[:2], on_end, *arguments[3:]), named
    return arguments, {**named, "callback": on_end}
