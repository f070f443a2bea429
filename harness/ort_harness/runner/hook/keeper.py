"""Saves a bounded sample of each session's inputs or outputs. No process that does this is timed."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import threading
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import monotonic_ns
from typing import Any

import numpy as np
import onnxruntime as ort

from .reports import FOLDER, new_file, tell
from .tensors import Tensors, watch_calls
from .wrapping import CREATE, wrap

FIRST_CALLS, MOST_CALLS = 32, 500
"""After the first, only calls with new inputs count, and only for outputs."""
MOST_BYTES = 2**26
LEAST_ARRAY_BYTES = 2**12
"""What an array costs to handle, however small it is."""


class _Sample:
    """One session's, in this process."""

    def __init__(self) -> None:
        self.calls, self.bytes = 0, 0
        self.digests: set[str] = set()

    def has_room(self, most_calls: int) -> bool:
        return self.calls < most_calls and self.bytes < MOST_BYTES

    def save(self, session: Any, arrays: Tensors, **facts: Any) -> None:
        self.calls += 1
        self.bytes += sum(max(array.nbytes, LEAST_ARRAY_BYTES) for array in arrays.values())
        path = new_file(".npz")
        # `np.savez` would take an input named `file` for its own argument.
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        tell(session._ort_bisect_number, kept={"file": str(path), **facts})


_samples: defaultdict[int, _Sample] = defaultdict(_Sample)


def install(kept: str) -> None:
    if kept == "inputs":
        wrap(ort.InferenceSession, (CREATE,), _keeping_model)
        watch_calls(lambda session: _sample(session).has_room(FIRST_CALLS), _keep_inputs)
    else:
        watch_calls(lambda session: _sample(session).has_room(MOST_CALLS), _keep_outputs)


def _sample(session: Any) -> _Sample:
    return _samples[session._ort_bisect_number]


def _keep_inputs(session: Any, inputs: Tensors) -> Any:
    at, inputs = monotonic_ns(), {name: array.copy() for name, array in inputs.items()}
    return lambda outputs: _sample(session).save(session, inputs, at=at)


def _keep_outputs(session: Any, inputs: Tensors) -> Any:
    sample, hashed = _sample(session), hashlib.sha256()
    for name in sorted(inputs):
        hashed.update(f"{name}{inputs[name].shape}".encode() + inputs[name].tobytes())
    digest = hashed.hexdigest()
    if sample.calls >= FIRST_CALLS and digest in sample.digests:
        return None
    sample.digests.add(digest)
    is_main = threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
    facts = {"at": monotonic_ns(), "digest": digest, "rank": list(_rank(inputs)), "caller": is_main and os.getpid()}
    return lambda outputs: sample.save(session, outputs(), **facts)


def _rank(inputs: Tensors) -> Iterator[float]:
    """Numbers to sort calls by, which rounding in an earlier model's outputs hardly moves."""
    arrays = [inputs[name] for name in sorted(inputs)]
    yield from (size for array in arrays for size in array.shape)
    for array in (array for array in arrays if array.dtype.kind in "biuf"):
        values = np.nan_to_num(array.reshape(-1).astype(np.float64), posinf=0, neginf=0)
        yield float((values * np.linspace(1, 2, values.size)).sum())


def _keeping_model(create: Any) -> Any:
    """The program may delete the file, or never have had one."""

    def create_session(session: Any, *arguments: Any, **named: Any) -> None:
        create(session, *arguments, **named)
        content = session._model_bytes or Path(session._model_path).read_bytes()
        copy = FOLDER / f"{hashlib.sha256(content).hexdigest()}.model"
        if not copy.exists():
            part = new_file(".part")
            part.write_bytes(content)
            part.replace(copy)
        tell(session._ort_bisect_number, copy=str(copy))

    return create_session
