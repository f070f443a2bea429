"""Groups a program's sessions into stages, and gives those names that are the same in every process."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from ort_harness.program.kept_calls import KeptCall
from ort_harness.program.session_reports import CHECKED_BYTES, ReportedSession, TimeSpans
from ort_harness.program.settings import without_incidental
from ort_harness.runner.common.decoders import PHASE_NUMBERS

_RANDOM = re.compile(r"tmp[a-z0-9_]{8}|tmp\.\w{10}|[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{32}")
"""What `tempfile`, `mktemp` and `uuid` put into names."""


@dataclass(frozen=True, eq=False)
class ProgramStage:
    """A session, with those that take its place: after a reload, or in other worker processes."""

    sessions: list[ReportedSession]
    model: Path | None

    @cached_property
    def calls(self) -> TimeSpans:
        calls = np.concatenate([session.calls for session in self.sessions])
        return calls[np.argsort(calls[:, 0])]

    def calls_of(self, phase: str) -> TimeSpans:
        """Empty unless it is a decoder."""
        return np.concatenate([each.calls[each.call_phases == PHASE_NUMBERS[phase]] for each in self.sessions])

    @property
    def is_decoder(self) -> bool:
        return any(session.call_phases.any() for session in self.sessions)

    @cached_property
    def loads(self) -> TimeSpans:
        return np.concatenate([session.loads for session in self.sessions])

    @cached_property
    def kept(self) -> list[KeptCall]:
        return [call for session in self.sessions for call in session.kept]

    @property
    def readable(self) -> Path | None:
        """The model's file, or else the copy that was saved from memory."""
        copy = self.sessions[0].copy
        return self.model or (Path(copy) if copy else None)


def as_stages(sessions: Sequence[ReportedSession], command: Sequence[str], folder: Path) -> dict[str, ProgramStage]:
    """`command` and its `folder` are where the files of models that were given as bytes are looked for."""
    stages: list[ProgramStage] = []
    alike: defaultdict[str, list[ProgramStage]] = defaultdict(list)
    for session in sessions:
        model = session.path or _file_of(session.model, (*command,), folder)
        others = alike[_traits(session)]
        stage = next((stage for stage in others if not _is_in_use(stage, session)), None)
        if not stage:
            others.append(stage := ProgramStage([], model))
            stages.append(stage)
        stage.sessions.append(session)
    return _by_name(stages)


def with_alike_joined(stages: Iterable[ProgramStage]) -> dict[str, ProgramStage]:
    """The stages whose calls are matched: one for each model's content and settings, however many sessions it has."""
    joined: dict[tuple[str, str], ProgramStage] = {}
    sessions = [(session, stage.model) for stage in stages for session in stage.sessions]
    for session, model in sorted(sessions, key=lambda each: int(each[0].loads[0, 0])):
        key = _traits(session), session.content
        joined.setdefault(key, ProgramStage([], session.path or model)).sessions.append(session)
    return _by_name(list(joined.values()))


def name_of_unmade(model: str) -> str:
    """That of the stage of a session that could not be made. Its graph is unknown."""
    return _stem(Path(model) if Path(model).is_absolute() else None, "")


def _by_name(stages: Sequence[ProgramStage]) -> dict[str, ProgramStage]:
    # Threads make their sessions in any order.
    ordered = sorted(stages, key=lambda stage: (_RANDOM.sub("", str(stage.model)), _traits(stage.sessions[0])))
    names = dict(zip(ordered, _names(ordered), strict=True))
    return {names[stage]: stage for stage in stages}


def _traits(session: ReportedSession) -> str:
    """What the sessions of one stage share."""
    return f"{_RANDOM.sub('', session.model)} {session.graph} {session.asked} {without_incidental(session.settings)}"


def _is_in_use(stage: ProgramStage, new: ReportedSession) -> bool:
    """Whether its latest session in that process is still called after the new one was made.

    That would be a matter of chance for sessions that threads make for themselves, so those are always one stage.
    """
    latest = next((session for session in reversed(stage.sessions) if session.pid == new.pid), None)
    is_in_order = latest and latest.is_of_main_thread and new.is_of_main_thread
    return bool(latest and is_in_order and latest.calls[:, 1].max(initial=0) > new.loads[0, 0])


def _names(stages: Sequence[ProgramStage]) -> list[str]:
    """The models' stems. Equal ones get their folder in front, or else a number behind."""
    stems = [_stem(stage.model, stage.sessions[0].graph) for stage in stages]
    folders: defaultdict[str, set[Path]] = defaultdict(set)
    for stem, stage in zip(stems, stages, strict=True):
        folders[stem] |= {stage.model.parent} if stage.model else set()
    names, seen = [], Counter[str]()
    for stem, stage in zip(stems, stages, strict=True):
        name = stem
        if stage.model and len(folders[stem]) > 1:
            own = stage.model.parent.relative_to(os.path.commonpath(list(folders[stem]))).parts
            if folder := next((part for part in own if not _RANDOM.search(part)), None):
                name = f"{folder}-{stem}"
        seen[name] += 1
        while seen[name] > 1 and f"{name}-{seen[name]}" in stems:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return names


def _stem(model: Path | None, graph: str) -> str:
    stem = _RANDOM.sub("", model.stem).strip("-_.") if model else ""
    name = stem or _RANDOM.sub("", graph) or "model"
    return os.fsencode(name).decode(errors="replace")


@cache
def _file_of(model_in_memory: str, command: Sequence[str], folder: Path) -> Path | None:
    size, checksum = map(int, model_in_memory.split("-"))
    named = [folder / word.rpartition("=")[2] for word in command]
    near = [file for place in (folder, *(path.parent for path in named)) for file in _models_in(place)]
    for path in [*named, *near]:
        with suppress(OSError, ValueError):
            if size and path.stat().st_size == size:
                with path.open("rb") as file:
                    file.seek(max(0, size - CHECKED_BYTES))
                    if zlib.crc32(file.read()) == checksum:
                        return path
    return None


def _models_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(file for pattern in ("*.onnx", "*.ort", "*/*.onnx") for file in folder.glob(pattern))
    return []
