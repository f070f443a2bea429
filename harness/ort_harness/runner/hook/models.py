"""A session's model: what identifies it, a copy of it, and its stand-in."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..common.stand_ins import place_of
from ..common.system import append_to_file, read_file, real
from .reports import FOLDER, TOLD, harmless, new_file, quota

CHECKED_BYTES = int(quota("checked_bytes"))
STAND_INS = TOLD.get("ORT_BISECT_STAND_INS")


def absolute(path: Any) -> str:
    # A link stays as it is: in Hugging Face's cache, it bears the model's name and its target does not.
    name = os.fsdecode(path)
    return str(real.normpath(name if real.isabs(name) else real.join(real.getcwd(), name)))


def identity(session: Any) -> str:
    """The same for all sessions of one model, as `ReportedSession.model` defines it."""
    if "_ort_bisect_model" not in vars(session):
        path, content = session._model_path, session._model_bytes
        vars(session)["_ort_bisect_model"] = absolute(path) if path else _size_and_checksum(content, CHECKED_BYTES)
    return str(session._ort_bisect_model)


def content_of(session: Any) -> str:
    """What the identity would be if the model were in memory. A program may write many models under one name."""
    if not session._model_path:
        return identity(session)
    with real.open(session._model_path) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - CHECKED_BYTES))
        return f"{size}-{zlib.crc32(file.readall())}"


def graph_name(session: Any) -> str:
    """From the native session, since a subclass may override any method."""
    return str(session._sess.model_meta.graph_name)


def _size_and_checksum(content: bytes, checked: int) -> str:
    return f"{len(content)}-{zlib.crc32(content[-checked:])}"


def saved_copy(session: Any) -> str:
    """The program may delete the file, or never have had one."""
    content = session._model_bytes or read_file(session._model_path)
    folder = STAND_INS or FOLDER
    copy = f"{folder}/{_size_and_checksum(content, len(content))}.model"
    if not real.access(copy, os.F_OK):
        part = f"{folder}/{real.basename(new_file('.part'))}"
        append_to_file(part, content)
        real.replace(part, copy)
    return copy


@contextmanager
def standing_in(session: Any) -> Iterator[None]:
    """Meanwhile the session loads its model's stand-in, if it has one. See `ort_harness/program/stand_ins.py`."""
    path, content = session._model_path, session._model_bytes
    with harmless:
        if STAND_INS and path:
            stand_in = place_of(os.fsdecode(path), STAND_INS)
            if real.access(stand_in, os.R_OK):
                session._model_path = stand_in
        elif STAND_INS:
            stand_in = f"{STAND_INS}/{_size_and_checksum(content, len(content))}"
            if real.access(stand_in, os.R_OK):
                # ONNX Runtime may go on reading these bytes.
                session._model_bytes = vars(session)["_ort_bisect_stand_in"] = read_file(stand_in)
    try:
        yield
    finally:
        session._model_path, session._model_bytes = path, content
