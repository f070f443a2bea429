"""Failures that a user can act on. Each message names the cause and the next step."""

import difflib
from collections.abc import Mapping

from ort_common.sentences import Sentence, say
from ort_harness.failure import Failure

NO_STAGE = "the process"
"""Begins the message of a failure that happened while no stage was at work."""


def unknown(what: str, name: str, known: list[str]) -> str:
    """Says that a name is unknown, and suggests the closest known one or else lists them all."""
    close = difflib.get_close_matches(name.lower(), known, n=1) or difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known) or 'none'}."
    return f"unknown {what} '{name}'. {hint}"


class BadWorkload(Exception):
    """The workload file, or a file that it names, cannot be used."""


class ProcessFailed(Exception):
    """The workload raised, died or hung in one candidate's environment."""

    def __init__(self, text: str, failure: Failure | None = None) -> None:
        super().__init__(text)
        self.failure = failure or Failure.saying("raised", text)

    def is_like(self, other: "ProcessFailed") -> bool:
        """Whether both are the same fault. A failure outside any stage, as on import, is not like one inside."""
        if str(self).startswith(NO_STAGE) != str(other).startswith(NO_STAGE):
            return False
        return self.failure.is_like(other.failure)


class ProcessHung(ProcessFailed):
    """The process made no progress for too long."""


class NoAnswer(ProcessHung):
    """A server had nothing to do and did not answer, so a longer wait would not help."""


class StillComputing(ProcessHung):
    """The process was stopped at the same limit, but it was busy, and may only be slow."""

    def __init__(self, what: Sentence, at_least: Mapping[str, float]) -> None:
        super().__init__(say("{what}. If it only needs longer, raise --timeout", what=what), Failure("hang"))
        self.what = what
        self.at_least = at_least
        """The figures that the time so far is a lower bound for."""


class WrongLibrary(ProcessFailed):
    """The user's program loaded an ONNX Runtime that is not the candidate's, or none."""


class EnvironmentChanged(WrongLibrary):
    """After a process, the candidate's files were not those that had been installed."""


class LibraryMissing(ProcessFailed):
    """The user's program asked for `libonnxruntime`, and the environment has none."""


class OutOfTime(BaseException):
    """The caller's deadline passed. A signal may raise this anywhere, so like Ctrl-C it passes `except Exception`."""
