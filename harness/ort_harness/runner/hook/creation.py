"""Reports each session that is made, and lays the plan's changes over its settings."""

from __future__ import annotations

import json
import os
from time import monotonic_ns
from typing import Any
from weakref import WeakKeyDictionary

import onnxruntime as ort

from ..common import memory
from ..common.disabling import disabled_by_entry
from ..common.options import as_text, set_options, settings_in_effect
from . import calls
from .models import absolute, identity, saved_copy, standing_in
from .reports import KEEP, tell
from .wrapping import CREATE, wrap

CHANGES = json.loads(os.environ.get("ORT_BISECT_SESSION_CHANGES", "null"))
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
        _given_to(options)["custom_ops"].append(absolute(path))

    return register_library


def _noting_use(method: Any) -> Any:
    def use(options: Any, *arguments: Any) -> None:
        method(options, *arguments)
        if method.__name__ not in (used := _given_to(options)["unrecorded"]):
            used.append(method.__name__)

    return use


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


def _reported(create: Any) -> Any:
    def create_session(session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None) -> None:
        if not session._ort_bisect_number:
            session._ort_bisect_number = 1 + int.from_bytes(os.urandom(7), "big")
        is_fallback = providers is not None and providers is getattr(session, "_fallback_providers", None)
        asked = _options_by_provider(providers, provider_options)
        if not is_fallback:
            session._ort_bisect_asked = asked
        lacking = []
        if CHANGES:
            session._sess_options = session._sess_options or ort.SessionOptions()
            lacking = set_options(session._sess_options, CHANGES)
            if added := CHANGES["disabled_optimizers"]:
                entries = _given_to(session._sess_options)["config_entries"]
                disabled_optimizers = {*(disabled_optimizers or disabled_by_entry(entries, ort.__version__)), *added}
            if changed := CHANGES["provider_options"]:
                providers, provider_options = list(asked), [{**asked[name], **changed.get(name, {})} for name in asked]
        given = {**_given_to(session._sess_options), "disabled_optimizers": sorted(disabled_optimizers or ())}
        before = None if calls.any_made() else memory.resident()

        model = identity(session)
        saves_to = session._sess_options and session._sess_options.optimized_model_filepath
        with standing_in(session):
            began = monotonic_ns()
            create(session, providers, provider_options, disabled_optimizers)
            loaded = monotonic_ns()

        tell(
            session._ort_bisect_number,
            began=began,
            loaded=loaded,
            pid=os.getpid(),
            model=model,
            graph=session.get_modelmeta().graph_name,
            asked=list(session._ort_bisect_asked),
            got=session.get_providers(),
            given={**given, "provider_options": session._ort_bisect_asked},
            settings=settings_in_effect(session, given),
            lacking=lacking,
            saves_to=absolute(saves_to) if saves_to else "",
            memory={"before": before, "after": memory.resident(), "peak": memory.peak()} if before else {},
        )
        if KEEP == "inputs":
            chosen = as_text(session.get_session_options()).items() - as_text(ort.SessionOptions()).items()
            tell(session._ort_bisect_number, copy=saved_copy(session), chosen=sorted(key for key, _ in chosen))
        elif KEEP == "outputs" and not session._model_path:
            tell(session._ort_bisect_number, copy=saved_copy(session))

    return create_session


def _options_by_provider(providers: Any, provider_options: Any) -> dict[str, dict[str, str]]:
    """Empty where they are malformed, which ONNX Runtime then says in its own words."""
    try:
        pairs = zip(providers, provider_options) if provider_options else providers or ()
        by_name = dict((each, {}) if isinstance(each, str) else each for each in pairs)
        return {str(name): {str(key): str(value) for key, value in own.items()} for name, own in by_name.items()}
    except (TypeError, ValueError, AttributeError):
        return {}
