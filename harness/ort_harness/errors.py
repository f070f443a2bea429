"""Failures that a user can act on. Each message names the cause and the next step."""

from ort_harness.failure import Failure

NO_STAGE = "the process"


class BadWorkload(Exception):
    """The workload file, or a file that it names, cannot be used."""


class ProcessFailed(Exception):
    """The workload raised, died or hung in one candidate's environment."""

    def __init__(self, text: str, failure: Failure | None = None) -> None:
        super().__init__(text)
        self.failure = failure or Failure.saying("raised", text)

    def is_like(self, other: "ProcessFailed") -> bool:
        """A process that dies before any stage is at work, as on import, has another fault than one that dies in it."""
        outside_stages = {str(each).startswith(NO_STAGE) for each in (self, other)}
        return len(outside_stages) == 1 and self.failure.is_like(other.failure)


class ProcessHung(ProcessFailed):
    pass


class WrongLibrary(ProcessFailed):
    """The user's program loaded an ONNX Runtime that is not the candidate's, or none."""


class LibraryMissing(ProcessFailed):
    """The user's program asked for `libonnxruntime`, and the environment has none."""


class OutOfTime(BaseException):
    """The caller's deadline passed. A signal may raise this anywhere, so like Ctrl-C it passes `except Exception`."""
