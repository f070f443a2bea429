"""Refuses a program that runs, on one candidate, a model file that ONNX Runtime wrote on another.

Such a file holds the first candidate's optimisations, so that both would seem to agree. It outlives the command, so
the processes that may have written one are listed in a file of the cache.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ort_common.system.files import changed_ns
from ort_harness.errors import BadWorkload
from ort_harness.program.session_reports import ReportedSession
from ort_harness.program.stages import ProgramStage

OPTIMISED_MARKS = (b"com.microsoft.nchwc", b"ORTM")
"""A session lists all of its domains in an ONNX model that it saves. The other mark is that of the `.ort` format."""
TOOL_MARKS = (b"onnx.quantize", b"onnxruntime.transformers")
"""The producers' names of ONNX Runtime's Python tools."""
MARKED_BYTES = 2**14
"""At each end of a file."""


class Writer(msgspec.Struct):
    """A process that saved an optimised model, or could edit one with ONNX Runtime's tools."""

    candidate: str
    wheel: str
    started_ns: int
    ended_ns: int
    saved: list[str]
    uses_onnx: bool
    optimises: bool

    def wrote(self, model: Path) -> bool:
        """The file may have been moved or edited on its way. One that was only downloaded does not count."""
        if not self.started_ns <= changed_ns(model) <= self.ended_ns:
            return False
        if str(model) in self.saved:
            return True
        return (self.optimises and _has_mark(model, OPTIMISED_MARKS)) or (
            self.uses_onnx and _has_mark(model, TOOL_MARKS)
        )


@dataclass(frozen=True)
class WrittenModels:
    ledger: Path
    candidate: str
    wheel: str
    """The checksum of the candidate's wheel."""

    def check(self, stages: Sequence[ProgramStage], started_ns: int, *, uses_onnx: bool) -> None:
        """Lists the process that has just ended. Raises `BadWorkload` if it ran another candidate's work."""
        sessions = [session for stage in stages for session in stage.sessions]
        earlier, saved = self._writers(), sorted({session.saves_to for session in sessions if session.saves_to})
        optimises = bool(saved) or any(session.settings.get("ep.context_enable") == "1" for session in sessions)
        for stage in stages:
            model = stage.model or _saved_file_of(stage.sessions[0], earlier)
            if model and (writer := _writer_of(stage, model, sessions, earlier)):
                self._refuse_if_another(model, writer)
        if optimises or uses_onnx:
            own = Writer(self.candidate, self.wheel, started_ns, time.time_ns(), saved, uses_onnx, optimises)
            with self.ledger.open("ab") as file:
                file.write(msgspec.json.encode(own) + b"\n")

    def _refuse_if_another(self, model: Path, writer: Writer) -> None:
        if writer.wheel != self.wheel:
            raise BadWorkload(
                f"on {self.candidate}, the command ran {model}, which it wrote on {writer.candidate}. That would hide "
                "a change in how the model is optimised. Have each process write it anew, as in "
                f"-- sh -c 'rm -f {model.name}; python app.py'. To run this very file on all candidates, `touch` it."
            )

    def _writers(self) -> list[Writer]:
        writers = []
        for line in self.ledger.read_bytes().splitlines() if self.ledger.exists() else []:
            with suppress(msgspec.DecodeError):  # A command that was killed may have left half a line.
                writers.append(msgspec.json.decode(line, type=Writer))
        return writers


def _saved_file_of(session: ReportedSession, writers: Sequence[Writer]) -> Path | None:
    """For a model that was given as bytes: a saved file of its size."""
    saved = {Path(path) for writer in writers for path in writer.saved}
    return next(
        (path for path in saved if path.is_file() and session.model.startswith(f"{path.stat().st_size}-")), None
    )


def _writer_of(
    stage: ProgramStage, model: Path, sessions: Sequence[ReportedSession], earlier: Sequence[Writer]
) -> Writer | None:
    """The earlier process that wrote the file as the stage loaded it, if any."""
    savings = [session.loads[0, 0] for session in sessions if session.saves_to == str(model)]
    if savings and min(savings) >= stage.loads[0, 0]:
        # It was saved again since, so its time says nothing.
        return next((writer for writer in reversed(earlier) if str(model) in writer.saved), None)
    with suppress(OSError):
        return next((writer for writer in reversed(earlier) if writer.wrote(model)), None)
    return None


def _has_mark(model: Path, marks: Sequence[bytes]) -> bool:
    with model.open("rb") as file:
        start = file.read(MARKED_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - MARKED_BYTES))
        ends = start + file.read()
    return any(mark in ends for mark in marks)
