"""What the processes of a program say about their sessions. The hook for Python and the shim for C both write it.

`ORT_BISECT_REPORTS` names a folder, and `ORT_BISECT_PROFILE` is set if sessions are to be profiled. Each process
writes files of any unique name there, as it goes, since it may be killed. Times are `CLOCK_MONOTONIC` nanoseconds.

- `*.calls` holds three native int64 for each call that succeeded: its session, its start and its end. Records of
  zeros are padding, so the file may be mapped.
- `*.jsonl` holds one JSON object a line. `session` is a number above zero that is unique in the whole program. `began`
  and `loaded` bound one loading. The other keys are `Session`'s fields: all are optional, and a later line wins.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Spans = NDArray[np.int64]
"""Rows of start and end, in order of start."""


@dataclass(frozen=True, eq=False)
class Session:
    loads: Spans
    """More than one if it was made anew with other providers."""
    calls: Spans
    number: int = 0
    pid: int = 0
    model: str | None = None
    """An absolute path. None for a model that was given as bytes."""
    size: int = 0
    """Of those bytes."""
    checksum: int = 0
    """The CRC-32 of their last 64 KiB."""
    graph: str = ""
    """The graph's name in the model."""
    asked: list[str] = field(default_factory=list)
    got: list[str] = field(default_factory=list)
    """Providers by their full names, first choice first. Empty if that is unknown."""
    settings: dict[str, str] = field(default_factory=dict)
    """Those in effect, named as `runner/options.py` names them."""
    given: dict[str, Any] = field(default_factory=dict)
    """What the program set: `config_entries`, `provider_options`, `disabled_optimizers`, `custom_ops`, and the
    names of `unrecorded` methods."""
    lacking: list[str] = field(default_factory=list)
    """Those of `Plan.session_changes` that this release does not have."""
    memory: dict[str, int] = field(default_factory=dict)
    """The process's resident bytes `before` and `after` loading, and their `peak`, if it has made no call yet."""
    profile: list[str] = field(default_factory=list)
    """The path of ONNX Runtime's profile. Each line that has one adds it."""
    origin_ns: int | None = None
    """The session's profiling start time, on ONNX Runtime's own clock."""
    kept: list[dict[str, Any]] = field(default_factory=list)
    """The calls whose inputs or outputs were saved. Each line that has one adds it."""
    reading: list[list[int]] = field(default_factory=list)
    """A process, its calls of this model so far, its bytes in use and, optionally, allocated. Each line adds one."""
    copy: str | None = None
    chosen: list[str] = field(default_factory=list)
    """Where inputs are kept: the path of a copy of the model, and the options that are not at their defaults."""


def read_sessions(folder: Path) -> list[Session]:
    """In the order in which they were made."""
    facts: dict[int, dict[str, Any]] = {}
    loads: dict[int, list[tuple[int, int]]] = {}
    for line in (line for file in folder.glob("*.jsonl") for line in file.read_bytes().splitlines()):
        # A process that was killed may have left half a line.
        with suppress(json.JSONDecodeError):
            told = json.loads(line.decode(errors="surrogateescape"))
            number = told.pop("session")
            if "began" in told:
                loads.setdefault(number, []).append((told.pop("began"), told.pop("loaded")))
            known = facts.setdefault(number, {})
            for key in told.keys() & {"profile", "kept", "reading"}:
                known.setdefault(key, []).append(told.pop(key))
            known.update(told)
    calls = _calls(folder)
    return [
        Session(np.array(sorted(loads[number])), calls.get(number, np.empty((0, 2), np.int64)), number, **facts[number])
        for number in sorted(loads, key=lambda number: min(loads[number]))
    ]


def _calls(folder: Path) -> dict[int, Spans]:
    words = [np.fromfile(file, np.int64) for file in folder.glob("*.calls")]
    calls = np.concatenate([np.empty(0, np.int64), *(each[: len(each) // 3 * 3] for each in words)]).reshape(-1, 3)
    calls = calls[calls[:, 2] > 0]
    calls = calls[np.lexsort((calls[:, 1], calls[:, 0]))]
    numbers, firsts = np.unique(calls[:, 0], return_index=True)
    return dict(zip(numbers.tolist(), np.split(calls[:, 1:], firsts[1:]), strict=False))
