"""Reports each session that is made, and lays the plan's changes over its settings."""

from __future__ import annotations

import json
import os
import zlib
from time import monotonic_ns
from typing import Any
from weakref import WeakKeyDictionary

import onnxruntime as ort

from ..common import memory
from ..common.options import INCIDENTAL, set_options, settings_in_effect
from . import calls
from .reports import tell
from .wrapping import CREATE, wrap

CHANGES = json.loads(os.environ.get("ORT_BISECT_SESSION_CHANGES", "null"))
STAND_INS = os.environ.get("ORT_BISECT_STAND_INS")
CHECKED_BYTES = 2**16
UNRECORDED = (
    "add_free_dimension_override_by_name",
    "add_free_dimension_override_by_denotation",
    "add_initializer",
    "add_external_initializers",
)
"""A workload file has no keys for these."""

_given: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()
"""What was added to each `SessionOptions`, which cannot list that itself."""


def install() -> None:
    # The calls of a session that was made in some other way are then ignored.
    ort.InferenceSession._ort_bisect_number = 0
    wrap(ort.InferenceSession, (CREATE,), _reported)
    wrap(ort.SessionOptions, ("add_session_config_entry",), _noting_entry)
    wrap(ort.SessionOptions, ("register_custom_ops_library",), _noting_library)
    wrap(ort.SessionOptions, UNRECORDED, _noting_use)


def _given_to(options: Any) -> dict[str, Any]:
    nothing: dict[str, Any] = {"config_entries": {}, "custom_ops": [], "unrecorded": []}
    return nothing if options is None else _given.setdefault(options, nothing)


def _noting_entry(add: Any) -> Any:
    def add_entry(options: Any, key: str, value: str) -> None:
        add(options, key, value)
        _given_to(options)["config_entries"][_text(key)] = _text(value)

    return add_entry


def _noting_library(register: Any) -> Any:
    def register_library(options: Any, path: str) -> None:
        register(options, path)
        _given_to(options)["custom_ops"].append(_absolute(path))

    return register_library


def _noting_use(method: Any) -> Any:
    def use(options: Any, *arguments: Any) -> None:
        method(options, *arguments)
        if method.__name__ not in (used := _given_to(options)["unrecorded"]):
            used.append(method.__name__)

    return use


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


def _absolute(path: Any) -> str:
    # A link stays as it is: in Hugging Face's cache, it bears the model's name and its target does not.
    return os.path.abspath(_text(path))  # noqa: PTH100


def _reported(create: Any) -> Any:
    def create_session(session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None) -> None:
        if not session._ort_bisect_number:
            session._ort_bisect_number = 1 + int.from_bytes(os.urandom(7), "big")
        is_fallback = providers is not None and providers is getattr(session, "_fallback_providers", None)
        asked = _options_by_provider(providers, provider_options)
        if not is_fallback:
            session._ort_bisect_asked = {
                name: {key: value for key, value in own.items() if key not in INCIDENTAL} for name, own in asked.items()
            }
        lacking = []
        if CHANGES:
            session._sess_options = session._sess_options or ort.SessionOptions()
            lacking = set_options(session._sess_options, CHANGES)
            disabled_optimizers = {*(disabled_optimizers or ()), *CHANGES["disabled_optimizers"]}
            if changed := CHANGES["provider_options"]:
                providers, provider_options = list(asked), [{**asked[name], **changed.get(name, {})} for name in asked]
        given = {**_given_to(session._sess_options), "disabled_optimizers": sorted(disabled_optimizers or ())}
        before = None if calls.any_made() else memory.resident()

        path = session._model_path
        stand_in = STAND_INS and path and STAND_INS + os.path.realpath(_text(path))
        if stand_in and os.access(stand_in, os.R_OK):
            session._model_path = stand_in

        began = monotonic_ns()
        create(session, providers, provider_options, disabled_optimizers)
        loaded, session._model_path = monotonic_ns(), path

        tell(
            session._ort_bisect_number,
            began=began,
            loaded=loaded,
            pid=os.getpid(),
            **_model(session),
            asked=list(session._ort_bisect_asked),
            got=session.get_providers(),
            given={**given, "provider_options": session._ort_bisect_asked},
            settings=settings_in_effect(session, given),
            lacking=lacking,
            memory={"before": before, "after": memory.resident(), "peak": memory.peak()} if before else {},
        )

    return create_session


def _options_by_provider(providers: Any, provider_options: Any) -> dict[str, dict[str, str]]:
    """Empty where they are malformed, which ONNX Runtime then says in its own words."""
    try:
        pairs = zip(providers, provider_options) if provider_options else providers or ()
        by_name = dict((each, {}) if isinstance(each, str) else each for each in pairs)
        return {str(name): {str(key): str(value) for key, value in own.items()} for name, own in by_name.items()}
    except (TypeError, ValueError, AttributeError):
        return {}


def _model(session: Any) -> dict[str, Any]:
    graph = session.get_modelmeta().graph_name
    if session._model_path:
        return {"model": _absolute(session._model_path), "graph": graph}
    content = session._model_bytes
    return {"size": len(content), "checksum": zlib.crc32(content[-CHECKED_BYTES:]), "graph": graph}
