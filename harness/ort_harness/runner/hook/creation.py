"""Reports each session that is made, and lays the plan's changes over its settings."""

from __future__ import annotations

import json
import os
import threading
from typing import Any
from weakref import WeakKeyDictionary

import onnxruntime as ort

from ..common import memory
from ..common.disabling import disabled_by_entry
from ..common.options import as_text, set_options, settings_in_effect
from ..common.system import real
from . import calls
from .decoders import decoder_of
from .models import absolute, content_of, graph_name, identity, saved_copy, standing_in
from .reports import KEEP, TOLD, described, harmless, tell
from .wrapping import CREATE, wrap

CHANGES = json.loads(TOLD.get("ORT_BISECT_SESSION_CHANGES", "null"))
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
    ort.InferenceSession._ort_bisect_kind = ""
    ort.InferenceSession._ort_bisect_decoder = None
    wrap(ort.InferenceSession, (CREATE,), _reported)
    wrap(ort.SessionOptions, ("add_session_config_entry",), _noting_entry)
    wrap(ort.SessionOptions, ("register_custom_ops_library",), _noting_library)
    wrap(ort.SessionOptions, UNRECORDED, _noting_use)


def _given_to(options: Any) -> dict[str, Any]:
    nothing: dict[str, Any] = {"config_entries": {}, "custom_ops": [], "unrecorded": []}
    return _given.setdefault(options, nothing) if isinstance(options, ort.SessionOptions) else nothing


def _noting_entry(add: Any) -> Any:
    def add_entry(options: Any, key: str, value: str) -> None:
        add(options, key, value)
        with harmless:
            _given_to(options)["config_entries"][_text(key)] = _text(value)

    return add_entry


def _noting_library(register: Any) -> Any:
    def register_library(options: Any, path: str) -> None:
        register(options, path)
        with harmless:
            _given_to(options)["custom_ops"].append(absolute(path))

    return register_library


def _noting_use(method: Any) -> Any:
    def use(options: Any, *arguments: Any) -> None:
        method(options, *arguments)
        with harmless:
            if method.__name__ not in (used := _given_to(options)["unrecorded"]):
                used.append(method.__name__)

    return use


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


def _reported(create: Any) -> Any:
    def create_session(session: Any, providers: Any, provider_options: Any, disabled_optimizers: Any = None) -> None:
        own = vars(session)
        number = own.setdefault("_ort_bisect_number", 1 + int.from_bytes(real.urandom(7), "big"))
        facts: dict[str, Any] = {"pid": real.getpid(), "lacking": []}
        with harmless:
            asked = _options_by_provider(providers, provider_options)
            if providers is None or providers is not own.get("_fallback_providers"):
                own["_ort_bisect_asked"] = asked
            if CHANGES:
                session._sess_options = session._sess_options or ort.SessionOptions()
                facts["lacking"] = set_options(session._sess_options, CHANGES)
                disabled_optimizers = _with_disabled_by_changes(disabled_optimizers, session._sess_options)
                if changed := CHANGES["provider_options"]:
                    providers = list(asked)
                    provider_options = [{**asked[name], **changed.get(name, {})} for name in asked]
            facts["model"] = identity(session)
            if not calls.any_made():
                facts["memory"] = {"before": memory.resident()}

        # ONNX Runtime replaces them with the session's own copy.
        options = session._sess_options
        with standing_in(session):
            facts["began"] = real.now()
            try:
                create(session, providers, provider_options, disabled_optimizers)
            except Exception as error:
                with harmless:
                    tell(number, model=identity(session), load_error=described(error))
                raise
            facts["loaded"] = real.now()

        with harmless:
            own["_ort_bisect_decoder"] = decoder_of(session)
            _report(session, options, facts, sorted(disabled_optimizers or ()))

    return create_session


def _with_disabled_by_changes(disabled: Any, options: Any) -> Any:
    if not (added := CHANGES["disabled_optimizers"]):
        return disabled
    return {*(disabled or disabled_by_entry(_given_to(options)["config_entries"], ort.__version__)), *added}


def _report(session: Any, options: Any, facts: dict[str, Any], disabled_optimizers: list[str]) -> None:
    number, native = session._ort_bisect_number, session._sess
    given = {**_given_to(options), "disabled_optimizers": disabled_optimizers}
    settings, asked = settings_in_effect(session, given), session._ort_bisect_asked
    if KEEP == "outputs":
        facts["content"] = content_of(session)
    vars(session)["_ort_bisect_kind"] = f"{identity(session)} {facts.get('content')} {list(asked)} {settings}"
    if "memory" in facts:
        facts["memory"].update(after=memory.resident(), peak=memory.peak())
    if options and options.optimized_model_filepath:
        facts["saves_to"] = absolute(options.optimized_model_filepath)
    tell(
        number,
        **facts,
        graph=graph_name(session),
        is_of_main_thread=threading.current_thread() is threading.main_thread(),
        asked=list(asked),
        got=native.get_providers(),
        given={**given, "provider_options": asked},
        settings=settings,
    )
    if KEEP == "inputs":
        chosen = as_text(native.session_options).items() - as_text(ort.SessionOptions()).items()
        tell(number, copy=saved_copy(session), chosen=sorted(key for key, _ in chosen))
    elif KEEP == "outputs" and not session._model_path:
        tell(number, copy=saved_copy(session))


def _options_by_provider(providers: Any, provider_options: Any) -> dict[str, dict[str, str]]:
    """Empty where they are malformed, which ONNX Runtime then says in its own words."""
    try:
        pairs = zip(providers, provider_options) if provider_options else providers or ()
        by_name = dict((each, {}) if isinstance(each, str) else each for each in pairs)
        return {str(name): {str(key): str(value) for key, value in own.items()} for name, own in by_name.items()}
    except (TypeError, ValueError, AttributeError):
        return {}
