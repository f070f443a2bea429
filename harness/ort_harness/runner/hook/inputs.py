"""For `record`: keeps each session's model and the inputs of its first calls."""

from __future__ import annotations

import hashlib
from time import monotonic_ns
from typing import Any

import onnxruntime as ort

from ..common.options import as_text
from .reports import FOLDER, new_file, tell
from .sample import FIRST_CALLS, model_content, sample_of
from .tensors import Tensors, watch_calls
from .wrapping import CREATE, wrap


def install() -> None:
    wrap(ort.InferenceSession, (CREATE,), _keeping_model)
    watch_calls(lambda session: sample_of(session).has_room(FIRST_CALLS), _keep)


def _keep(session: Any, inputs: Tensors, is_bound: bool) -> Any:
    """Saved now, since the call may write over them. Reported after it, since it may refuse them."""
    sample = sample_of(session)
    sample.calls += 1
    kept = {"at": monotonic_ns(), "files": sample.save(inputs), "io_binding": is_bound}
    return lambda outputs: tell(session._ort_bisect_number, kept=kept)


def _keeping_model(create: Any) -> Any:
    """The program may delete the file, or never have had one."""

    def create_session(session: Any, *arguments: Any, **named: Any) -> None:
        create(session, *arguments, **named)
        content = model_content(session)
        copy = FOLDER / f"{hashlib.sha256(content).hexdigest()}.model"
        if not copy.exists():
            part = new_file(".part")
            part.write_bytes(content)
            part.replace(copy)
        chosen = as_text(session.get_session_options()).items() - as_text(ort.SessionOptions()).items()
        tell(session._ort_bisect_number, copy=str(copy), chosen=sorted(key for key, _ in chosen))

    return create_session
