"""A bounded sample of each session's calls, saved as arrays. No process that takes one is timed."""

from __future__ import annotations

import weakref
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from .reports import new_file
from .tensors import Tensors
from .wrapping import model_key

FIRST_CALLS = 32
MOST_BYTES = 2**26
LEAST_ARRAY_BYTES = 2**12
"""What an array costs to handle, however small it is."""


class Sample:
    def __init__(self) -> None:
        self.calls, self.bytes = 0, 0
        self.digests: set[str] = set()

    def has_room(self, most_calls: int) -> bool:
        return self.calls < most_calls and self.bytes < MOST_BYTES

    def save(self, arrays: Tensors) -> dict[str, str]:
        """Returns the path of each."""
        self.bytes += sum(max(array.nbytes, LEAST_ARRAY_BYTES) for array in arrays.values())
        paths = {name: str(new_file(".npy")) for name in arrays}
        for name, array in arrays.items():
            np.save(paths[name], array, allow_pickle=False)
        return paths


_unused: defaultdict[object, list[Sample]] = defaultdict(list)


def sample_of(session: Any) -> Sample:
    """A session goes on with the sample of a closed one of its model, so that reloading does not lift the bound."""
    if "_ort_bisect_sample" not in vars(session):
        unused = _unused[model_key(session)]
        session._ort_bisect_sample = unused.pop() if unused else Sample()
        weakref.finalize(session, unused.append, session._ort_bisect_sample)
    sample: Sample = session._ort_bisect_sample
    return sample


def model_content(session: Any) -> bytes:
    content: bytes = session._model_bytes or Path(session._model_path).read_bytes()
    return content
