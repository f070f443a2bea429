"""Finds the errors and ONNX Runtime's warnings in what a process printed."""

import re

MOST_LINES_OF_A_MESSAGE = 8
MOST_WARNINGS = 200
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_OTHER_NUMPY = re.compile(r"A module that was compiled using NumPy \S+ cannot be run in\s+NumPy \S+")
_LOG_LINE = re.compile(r'\[[VIW]:onnxruntime|[A-Z]+ /\S* HTTP/1\.[01]"|^-{40}$')
"""ONNX Runtime's, a server's record of a request, and the rule that Python's own server draws under an exception."""
_ORT_ERROR = re.compile(r"\[ONNXRuntimeError\]|\[E:onnxruntime")
_ERROR_WORD = re.compile(r"error|exception|fail|fatal|panick|abort|what\(\)", re.IGNORECASE)
_ABOUT_ANOTHER_PROCESS = re.compile(
    r"[\w.]*(CalledProcessError|BrokenProcessPool|BrokenThreadPool|EOFError|HaltServer)\b"
)
_ABOUT_A_WORKER = re.compile(r"Child process \[\d+\]|Worker \(pid:\d+\)|Worker failed to boot")
"""What uvicorn and gunicorn say after the worker's own error."""
_WORKER_DIED = re.compile(r"^(Process \S+|Exception in thread .*|Exception in initializer):\nTraceback", re.MULTILINE)
_PYTEST_HEADING = re.compile(r"^_+ (\S.*?) _+$", re.MULTILINE)
_PYTEST_SUMMARY = re.compile(r"^(?:FAILED|ERROR) (\S+\.py\b.*)$", re.MULTILINE)
_UNITTEST_HEADING = re.compile(r"^={70}\n(?:ERROR|FAIL): (\S+).*$", re.MULTILINE)
_WARNING = re.compile(r"\[[WE]:onnxruntime:[^\]]*\] (.+)|[/\\]onnxruntime[/\\]\S+\.py:\d+: (\w*Warning: .+)")


def errors_in(stderr: str, stdout: str = "") -> list[str]:
    """What went wrong in a process that failed: each failed test of a test runner, or else its last error."""
    stderr, stdout = _COLOUR.sub("", stderr), _COLOUR.sub("", stdout)
    if tests := _failed_tests(stdout) or _failed_tests(stderr):
        return tests
    words, reason = _last_error(stderr, stdout), _OTHER_NUMPY.search(stderr)
    # An extension that was built for another numpy raises an empty error. Numpy prints the reason before it.
    if reason and re.match(r"ImportError|SystemError|AttributeError: _ARRAY_API", words):
        return [f"{words}: {' '.join(reason[0].split())}"]
    return [words] if words else []


def last_exception(stderr: str, stdout: str = "") -> str:
    """The last exception or error of ONNX Runtime in either stream. Empty if there is none."""
    streams = [_lines(_COLOUR.sub("", text)) for text in (stderr, stdout)]
    raised = [each for lines in streams for each in reversed(_exceptions(lines))]
    of_ort = [line.strip() for lines in streams for line in reversed(lines) if _ORT_ERROR.search(line)]
    causes = [each for each in raised if not _ABOUT_ANOTHER_PROCESS.match(each)]
    return next(iter([*causes, *of_ort, *raised]), "")


def has_lost_a_worker(stderr: str) -> bool:
    """Whether an exception has ended one of a program's threads or worker processes."""
    return bool(_WORKER_DIED.search(stderr))


def lost_workers(stderr: str) -> int:
    """How many worker processes an exception has ended."""
    return sum(heading.startswith("Process ") for heading in _WORKER_DIED.findall(stderr))


def warnings_in(*streams: str) -> list[str]:
    """ONNX Runtime's own, each once, without their time stamps and places in the source."""
    found = (each[1] or each[2] for text in streams for each in _WARNING.finditer(text))
    return list(dict.fromkeys(_COLOUR.sub("", text).strip() for text in found))[:MOST_WARNINGS]


def _last_error(stderr: str, stdout: str) -> str:
    streams = [_lines(stderr), _lines(stdout)]
    last_lines = [lines[-1].strip() for lines in streams if lines]
    complaints = [
        line.strip()
        for lines in streams
        for line in reversed(lines[-MOST_LINES_OF_A_MESSAGE:])
        if _ERROR_WORD.search(line) and not _ABOUT_A_WORKER.search(line)
    ]
    # A traceback that the program printed long before its end was handled, if it then ends on another complaint.
    last_frame = max((at for at, line in enumerate(streams[0]) if line.startswith('  File "')), default=None)
    if last_frame is not None and len(streams[0]) - last_frame > 2 * MOST_LINES_OF_A_MESSAGE and complaints:
        return complaints[0]
    return last_exception(stderr, stdout) or next(iter([*complaints, *last_lines]), "")


def _lines(text: str) -> list[str]:
    # After its own first line, Python's fault handler lists the runner's frames, which tell the user nothing.
    lines = text.partition("Fatal Python error")[0].splitlines()
    return [line for line in lines if line.strip() and not _LOG_LINE.search(line)]


def _exceptions(lines: list[str]) -> list[str]:
    """That of each of Python's tracebacks. Only the last thing that was printed may have several lines."""
    starts, is_in_frames = [], False
    for at, line in enumerate(lines):
        if line.startswith('  File "'):
            is_in_frames = True
        elif is_in_frames and not line.startswith(" "):
            is_in_frames = False
            if re.match(r"[\w.]+(:|$)", line):
                starts.append(at)
    found = [lines[at] for at in starts]
    if starts and len(rest := lines[starts[-1] :]) <= MOST_LINES_OF_A_MESSAGE and not _starts_another(rest):
        found[-1] = " ".join(rest)
    return [" ".join(each.split()) for each in found]


def _starts_another(lines: list[str]) -> bool:
    return any(line.startswith(("Traceback", "Process ", "Exception in ", '  File "')) for line in lines[1:])


def _failed_tests(text: str) -> list[str]:
    """Each with its error, from the report of pytest or unittest."""
    failed = []
    for name, report in _sections(_PYTEST_HEADING, text):
        if blocks := re.findall(r"(?:^E .*\n?)+", report, re.MULTILINE):
            failed.append(f"{name}: {blocks[-1].splitlines()[0][1:].strip()}")
    for name, report in _sections(_UNITTEST_HEADING, text):
        failed += [f"{name}: {each}" for each in _exceptions(_lines(report.split("-" * 70 + "\nRan ")[0]))[-1:]]
    return failed or _PYTEST_SUMMARY.findall(text)


def _sections(heading: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    _before, *parts = heading.split(text)
    return list(zip(parts[::2], parts[1::2], strict=True))
