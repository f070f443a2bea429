"""Saves the inputs or the outputs of each session's calls, within the quota. No process that does so is timed."""

from __future__ import annotations

import json
import math
import multiprocessing
import os
import threading
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from time import monotonic_ns
from typing import Any

import onnxruntime as ort

from ..common.values import as_bytes
from .models import identity
from .reports import KEEP, new_file, quota, tell
from .tensors import Tensors, watch_calls


class Tally:
    """What has been kept of one session, and of the closed ones of its model before it."""

    def __init__(self) -> None:
        self.digests: list[int] = []
        self.bytes = 0.0

    def has_room(self) -> bool:
        return len(self.digests) < quota("most_calls") and self.bytes < quota("stage_bytes")


_unused: defaultdict[str, list[Tally]] = defaultdict(list)


def install() -> None:
    if KEEP == "outputs":
        ort.set_seed(0)
    watch_calls(lambda session: _tally_of(session).has_room(), _begin_keeping)


def _tally_of(session: Any) -> Tally:
    """A session goes on with the tally of a closed one of its model, so that reloading does not lift the quota."""
    if "_ort_bisect_tally" not in vars(session):
        unused = _unused[identity(session)]
        session._ort_bisect_tally = unused.pop() if unused else Tally()
        weakref.finalize(session, unused.append, session._ort_bisect_tally)
    tally: Tally = session._ort_bisect_tally
    return tally


def _begin_keeping(session: Any, inputs: Tensors, is_bound: bool) -> Callable[[Callable[[], Tensors]], None] | None:
    """The inputs are saved now, since the call may write over them. It is reported afterwards, since it may fail."""
    tally, digest = _tally_of(session), _digest(inputs)
    if len(tally.digests) >= quota("first_calls") and digest in tally.digests:
        return None
    tally.digests.append(digest)
    path = new_file(".tensors")
    is_main = threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
    caller = os.getpid() if is_main else 0
    call = {"file": str(path), "at": monotonic_ns(), "digest": digest, "caller": caller, "io_binding": is_bound}

    def keep(tensors: Tensors) -> None:
        _append(path, "kept", tensors)
        tally.bytes += sum(max(array.nbytes, quota("least_array_bytes")) for array in tensors.values())

    def end_keeping(fetch_outputs: Callable[[], Tensors]) -> None:
        if KEEP == "outputs":
            keep(fetch_outputs())
        tell(session._ort_bisect_number, kept=call)

    if KEEP == "inputs":
        keep(inputs)
    else:
        _append(path, "excerpt", inputs)
    return end_keeping


def _digest(tensors: Tensors) -> int:
    digest = 0
    for key, array in sorted(tensors.items()):
        digest = zlib.crc32(as_bytes(array), zlib.crc32(ascii((key, array.shape)).encode(), digest))
    return digest


def _append(path: Path, group: str, tensors: Tensors) -> None:
    with path.open("ab") as file:
        for (name, part), array in tensors.items():
            step = max(1, math.ceil(array.size / quota("excerpt_values"))) if group == "excerpt" else 1
            file.write(json.dumps([group, name, part, array.dtype.str, array.shape, step]).encode() + b"\n")
            file.write(as_bytes(array.reshape(-1)[::step]))
