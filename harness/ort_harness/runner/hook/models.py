"""A session's model: what identifies it, a copy of it, and its stand-in."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .reports import FOLDER, new_file

CHECKED_BYTES = int(os.environ["ORT_BISECT_CHECKED_BYTES"])
STAND_INS = os.environ.get("ORT_BISECT_STAND_INS")


def absolute(path: Any) -> str:
    # A link stays as it is: in Hugging Face's cache, it bears the model's name and its target does not.
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def identity(session: Any) -> str:
    """The same for all sessions of one model, as `ReportedSession.model` defines it."""
    if "_ort_bisect_model" not in vars(session):
        path, content = session._model_path, session._model_bytes
        session._ort_bisect_model = absolute(path) if path else _size_and_checksum(content, CHECKED_BYTES)
    return str(session._ort_bisect_model)


def _size_and_checksum(content: bytes, checked: int) -> str:
    return f"{len(content)}-{zlib.crc32(content[-checked:])}"


def saved_copy(session: Any) -> str:
    """The program may delete the file, or never have had one."""
    content = session._model_bytes or Path(session._model_path).read_bytes()
    copy = Path(STAND_INS or FOLDER, f"{_size_and_checksum(content, len(content))}.model")
    if not copy.exists():
        part = copy.with_name(new_file(".part").name)
        part.write_bytes(content)
        part.replace(copy)
    return str(copy)


@contextmanager
def standing_in(session: Any) -> Iterator[None]:
    """Meanwhile the session loads its model's stand-in, if it has one. See `ort_harness/program/stand_ins.py`."""
    path, content = session._model_path, session._model_bytes
    if STAND_INS and path:
        stand_in = Path(STAND_INS + os.path.realpath(os.fsdecode(path)))
        if stand_in.is_file():
            session._model_path = str(stand_in)
    elif STAND_INS:
        stand_in = Path(STAND_INS, _size_and_checksum(content, len(content)))
        if stand_in.is_file():
            # ONNX Runtime may go on reading these bytes.
            session._model_bytes = session._ort_bisect_stand_in = stand_in.read_bytes()
    try:
        yield
    finally:
        session._model_path, session._model_bytes = path, content
