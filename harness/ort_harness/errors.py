"""Failures that a user can act on. Each message names the cause and the next step."""


class BadWorkload(Exception):
    """The workload file, or a file that it names, cannot be used."""


class ProcessFailed(Exception):
    """The workload raised, died or hung in one candidate's environment."""


class ProcessHung(ProcessFailed):
    pass


class WrongLibrary(ProcessFailed):
    """The user's program loaded an ONNX Runtime that is not the candidate's."""


class LibraryMissing(ProcessFailed):
    """The user's program asked for `libonnxruntime`, and the environment has none."""


class OutOfTime(Exception):
    """The caller's deadline passed, and the process was stopped."""
