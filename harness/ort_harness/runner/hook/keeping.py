"""Saves the inputs or the outputs of each session's calls, within the quota. No process that does so is timed."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import onnxruntime as ort

from ..common.selection import Selection
from ..common.system import append_to_file, native, real
from ..common.values import as_bytes
from .reports import KEEP, described, new_file, quota, tell
from .summaries import summary_of
from .tensors import Reading, Tensors, watch_calls


class _Keeper:
    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        """A forked child chooses for itself, and must not delete what its parent has kept."""
        self.lock = threading.RLock()
        self.raised: defaultdict[str, set[int]] = defaultdict(set)
        self.noted: Counter[str] = Counter()
        self._selections: dict[str, Selection] = {}

    def selection_of(self, session: Any) -> Selection:
        """Sessions that are alike share one, so that reloading does not lift the quota."""
        first_bytes = quota("stage_bytes" if KEEP == "inputs" else "first_bytes")
        new = Selection(quota("first_calls"), first_bytes, quota("most_calls"), quota("stage_bytes"))
        return self._selections.setdefault(session._ort_bisect_kind, new)

    def is_wanted(self, session: Any) -> bool:
        return KEEP == "outputs" or self.selection_of(session).has_room_among_first()


_keeper = _Keeper()


def install() -> None:
    if KEEP == "outputs":
        ort.set_seed(0)
    native.after_fork(_keeper.begin)
    watch_calls(_keeper.is_wanted, _WatchedCall)


class _WatchedCall:
    """The inputs are read as it begins, since it may write over them."""

    def __init__(self, session: Any, inputs: Reading, wanted: list[str], is_bound: bool) -> None:
        self._number, self._selection = session._ort_bisect_number, _keeper.selection_of(session)
        self._kind = session._ort_bisect_kind
        with np.errstate(all="ignore"):
            self._summary = summary_of(inputs, wanted)
        self._rank = self._summary.priority, self._summary.told["digest"]
        self._path, self._at, self._is_bound = new_file(".tensors"), real.now(), is_bound
        self._bytes = _save(self._path, "kept", inputs.tensors) if KEEP == "inputs" else 0

    def is_wanted(self) -> bool:
        with _keeper.lock:
            return self._is_to_be_noted() or self._selection.wants(self._rank)

    def _is_to_be_noted(self) -> bool:
        return KEEP == "outputs" and self._summary.told["is_whole"] and _keeper.noted[self._kind] < quota("noted_calls")

    def succeeded(self, outputs: Reading) -> None:
        if self._is_to_be_noted():
            _keeper.noted[self._kind] += 1
            with np.errstate(all="ignore"):
                gave = summary_of(outputs, [])
            tell(self._number, noted=[self._summary.told["digest"], gave.told["frame"], gave.size])
        if KEEP == "inputs" or self._selection.wants(self._rank):
            self._keep(outputs)

    def _keep(self, outputs: Reading) -> None:
        if KEEP == "outputs":
            _save(self._path, "sketch", self._summary.sketch)
            self._bytes = _save(self._path, "kept", outputs.tensors)
        with _keeper.lock:
            dropped = self._selection.add(self._rank, self._bytes, self._path)
        if self._path not in dropped:
            call = {"file": self._path, "at": self._at, "io_binding": self._is_bound, "unread": outputs.unread}
            tell(self._number, kept={**call, "priority": self._summary.priority, "inputs": self._summary.told})
        for path in dropped:
            real.unlink(path)

    def raised(self, error: object) -> None:
        digest, known = self._summary.told["digest"], _keeper.raised[self._kind]
        if digest not in known and len(known) < quota("most_calls"):
            known.add(digest)
            tell(self._number, raised=[digest, described(error)])


def _save(path: str, group: str, tensors: Tensors) -> float:
    """Returns the bytes that count against the quota."""
    pieces = []
    for (name, part), array in tensors.items():
        pieces += [real.to_json([group, name, part, array.dtype.str, array.shape]).encode() + b"\n", as_bytes(array)]
    append_to_file(path, *pieces)
    return sum(max(array.nbytes, quota("least_array_bytes")) for array in tensors.values())
