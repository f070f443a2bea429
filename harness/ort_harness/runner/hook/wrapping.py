"""Reaches into ONNX Runtime's classes."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

CREATE = "_create_inference_session"
"""Every way to a session ends here: the constructor, `set_providers`, and falling back to another provider."""
RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector")


def wrap(owner: Any, names: tuple[str, ...], wrapper_of: Callable[[Any], Any]) -> None:
    """Those that this release lacks are left out."""
    for name in names:
        if method := getattr(owner, name, None):
            setattr(owner, name, wraps(method)(wrapper_of(method)))
