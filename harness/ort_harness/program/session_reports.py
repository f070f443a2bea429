"""What the processes of a program say about their sessions. The hook for Python and the shim for C both write it.

`ORT_BISECT_REPORTS` names a folder. Each process writes its own files there as it goes, since it may be killed.
Times are `CLOCK_MONOTONIC` nanoseconds.

- `PID-*.calls` holds five native int64 for each call that succeeded: its session, its start, its end, its number in
  `PHASE_NUMBERS` if it is a decoder's, and the wait for a core that is to be left out of it. Records of zeros are
  padding, so the file may be mapped.
- `*.jsonl` holds one JSON object a line. `session` is a number above zero that is unique in the whole program. `began`
  and `loaded` bound one loading. The other keys are `ReportedSession`'s fields: all are optional, and a later line
  wins. The shim gives its settings as `native_settings`. A session that could not be made has only its `model` and a
  `load_error`.
- `PID-*.watched` shows that the hook or the shim ran in that process. It holds zeros, or why a report was lost.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_harness.outputs.calls import InputSummary, NotedCall
from ort_harness.program.kept_calls import KeptCall
from ort_harness.program.settings import from_shim

CHECKED_BYTES = 2**16

TimeSpans = NDArray[np.int64]
"""Rows of start and end, in order of start."""


class MemoryReading(NamedTuple):
    pid: int
    at: int
    in_use: int
    allocated: int


@dataclass(frozen=True, eq=False)
class ReportedSession:
    loads: TimeSpans
    """More than one if it was made anew with other providers."""
    calls: TimeSpans
    """Each starts later by its wait for a core, if that is left out."""
    calls_with_waits: TimeSpans
    call_pids: NDArray[np.int64]
    """The process that made each call. A forked child may call a session that it inherited."""
    call_phases: NDArray[np.int64]
    pid: int = 0
    model: str = ""
    """A file's absolute path. For a model in memory, `SIZE-CRC32`, with the checksum of its last `CHECKED_BYTES`."""
    content: str = ""
    """Where outputs are kept: `SIZE-CRC32`, also for a file."""
    graph: str = ""
    """The graph's name in the model."""
    is_of_main_thread: bool = True
    """Whether its process's main thread made it."""
    asked: list[str] = field(default_factory=list)
    got: list[str] = field(default_factory=list)
    """Providers by their full names, first choice first. Empty if that is unknown."""
    settings: dict[str, str] = field(default_factory=dict)
    """Those in effect, named as `runner/common/options.py` names them."""
    given: dict[str, Any] = field(default_factory=dict)
    """What the program set: `config_entries`, `provider_options`, `disabled_optimizers`, `custom_ops`, and the
    names of `unrecorded` methods."""
    saves_to: str = ""
    """The absolute path of its `optimized_model_filepath`, if it has one."""
    lacking: list[str] = field(default_factory=list)
    """Those of `Plan.session_changes` that this release does not have."""
    memory: dict[str, int] = field(default_factory=dict)
    """The process's resident bytes `before` and `after` loading, and their `peak`, if it has made no call yet."""
    profile: list[str] = field(default_factory=list)
    """The path of ONNX Runtime's profile. Each line that has one adds it."""
    origin_ns: int | None = None
    """The session's profiling start time, on ONNX Runtime's own clock."""
    kept: list[KeptCall] = field(default_factory=list)
    """The calls whose inputs or outputs were saved. Each line that has one adds it."""
    noted: list[NotedCall] = field(default_factory=list)
    """Where outputs are kept. Each line that has one adds it."""
    raised: list[tuple[int, str]] = field(default_factory=list)
    """Where calls are kept: the digest of the inputs and the error of those that raised. Each line adds one."""
    reading: list[MemoryReading] = field(default_factory=list)
    """Each taken after one of its calls. Each line that has one adds it."""
    copy: str | None = None
    """The path of a copy of the model: where inputs are kept, and where outputs are and the model is in memory."""
    chosen: list[str] = field(default_factory=list)
    """Where inputs are kept: the options that are not at their defaults."""

    @property
    def path(self) -> Path | None:
        """None for a model in memory."""
        return Path(self.model) if Path(self.model).is_absolute() else None


def read_sessions(folder: Path, pauses: Sequence[tuple[int, int]] = ()) -> list[ReportedSession]:
    """In the order in which they were made. Their clock stands still during the `pauses`."""
    facts: dict[int, dict[str, Any]] = {}
    loads: dict[int, list[tuple[int, int]]] = {}
    for told in _lines(folder):
        number = told.pop("session")
        known = facts.setdefault(number, {"profile": [], "kept": [], "noted": [], "raised": [], "reading": []})
        told.pop("load_error", None)
        if "began" in told:
            loads.setdefault(number, []).append((told.pop("began"), told.pop("loaded")))
        if "profile" in told:
            known["profile"].append(told.pop("profile"))
        if "kept" in told:
            call = told.pop("kept")
            if Path(call["file"]).exists():
                known["kept"].append(KeptCall(**call | {"inputs": InputSummary(**call["inputs"])}))
        if "noted" in told:
            known["noted"].append(NotedCall(*told.pop("noted")))
        if "raised" in told:
            known["raised"].append(tuple(told.pop("raised")))
        if "reading" in told:
            known["reading"].append(MemoryReading(*told.pop("reading")))
        if "native_settings" in told:
            known.update(from_shim(told.pop("native_settings")))
        known.update(told)
    calls, sessions = _calls(folder), []
    for number in sorted(loads, key=lambda number: min(loads[number])):
        starts, ends, phases, waits, pids = calls.get(number, np.empty((0, 5), np.int64)).T
        session = ReportedSession(
            loads=_without(pauses, np.array(sorted(loads[number]))),
            calls=_without(pauses, np.column_stack([starts + waits, ends])),
            calls_with_waits=_without(pauses, np.column_stack([starts, ends])),
            call_pids=pids,
            call_phases=phases,
            **facts[number],
        )
        sessions.append(session)
    return sessions


def _without(pauses: Sequence[tuple[int, int]], spans: TimeSpans) -> TimeSpans:
    if not pauses:
        return spans
    paused_by_end = np.cumsum([end - start for start, end in pauses])
    paused = np.column_stack([np.append(0, paused_by_end[:-1]), paused_by_end])
    return spans - np.asarray(np.interp(spans, np.ravel(pauses), paused.ravel()), np.int64)


def read_load_errors(folder: Path) -> dict[str, str]:
    """By model, why a session could not be made, even with the providers that it fell back to."""
    lines = list(_lines(folder))
    made = {told["session"] for told in lines if "began" in told}
    return {told["model"]: told["load_error"] for told in lines if "load_error" in told and told["session"] not in made}


def read_troubles(folder: Path) -> dict[int, str]:
    """For each process that was watched, why it lost a report, or nothing."""
    troubles: dict[int, str] = {}
    for file in folder.glob("*.watched"):
        # An empty one could not be written.
        text = file.read_bytes().rstrip(b"\0").decode(errors="replace") if file.stat().st_size else "no space left"
        pid = int(file.name.partition("-")[0])
        troubles[pid] = troubles.get(pid) or text
    return troubles


def _lines(folder: Path) -> Iterator[dict[str, Any]]:
    for file in folder.glob("*.jsonl"):
        for line in file.read_bytes().splitlines():
            # A process that was killed may have left half a line.
            with suppress(json.JSONDecodeError):
                yield json.loads(line.decode(errors="surrogateescape"))


def _calls(folder: Path) -> dict[int, NDArray[np.int64]]:
    """By session, rows of start, end, phase, wait and process."""
    tables = [np.empty((0, 6), np.int64)]
    for file in folder.glob("*.calls"):
        words, pid = np.fromfile(file, np.int64), int(file.name.partition("-")[0])
        records = words[: len(words) // 5 * 5].reshape(-1, 5)
        tables.append(np.column_stack([records, np.full(len(records), pid)]))
    calls = np.concatenate(tables)
    calls = calls[calls[:, 2] > 0]
    calls = calls[np.lexsort((calls[:, 1], calls[:, 0]))]
    numbers, firsts = np.unique(calls[:, 0], return_index=True)
    return dict(zip(numbers.tolist(), np.split(calls[:, 1:], firsts[1:]), strict=False))
