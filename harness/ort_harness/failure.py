"""Tells whether two processes failed in the same way, so that a search can follow one failure across releases."""

import re
import signal
from dataclasses import dataclass
from difflib import SequenceMatcher

from ort_common.sentences import (
    Sentence,
    joined,
    private,
    public,
    say,
)

LEAST_LIKENESS = 0.85
_LONGEST_MESSAGE = 2000
_FEWEST_SHARED_WORDS = 6
# What differs between releases, builds and processes while the failure stays the same. The order matters.
_INCIDENTAL = re.compile(
    r"""
      \b(?:onnxruntime\.capi\.[\w.]+|RuntimeError):\ (?=\[ONNXRuntimeError\]|Error\ in\ execution)
    | \[ONNXRuntimeError\]\ :\ \d+\ :\ \w+\ : | Error\ in\ execution: | Load\ model\ from\ .*?\ failed:
    | Exception\ during\ initialization: | Non-zero\ status\ code\ returned\ while\ running | Status\ Message:
    | \ Name:'.*?'(?=\ Status) | \[with\ [^\]]*\] | \x1b\[[\d;]*m
    | \S+\.(?:cc|cpp|cu|h):\d+\ (?:[^()]*?::[^()\s]*\((?:[^()]|\([^()]*\))*\)(?:::<lambda.*?>)*(?:\ const)?|\w+)
    | (?<![\w.])/\S+ | \b0x[0-9a-f]+ | \b(?=[a-z]*\d)[0-9a-f]{7,}\b | (?<![A-Za-z\d])\d+
    """,
    re.VERBOSE,
)
_OTHER_NUMPY = re.compile(r"A module that was compiled using NumPy \S+ cannot be run in\s+NumPy \S+")
_LOG_LINE = re.compile(r"\[[VIW]:onnxruntime")


@dataclass(frozen=True)
class Failure:
    """How a process failed, without the details that change from one release or process to the next."""

    kind: str
    """`raised`, `hang`, a signal's name, or `exit` and a status."""
    message: str = ""
    """Its words, without paths, numbers, addresses, node names and C++ signatures."""
    operator: str = ""
    """The type of the node that failed, if ONNX Runtime says so."""

    @classmethod
    def saying(cls, kind: str, text: str) -> "Failure":
        """The failure that an error's text describes."""
        text = " ".join(text[:_LONGEST_MESSAGE].split())
        operator = re.search(r"while running (\w+) node", text)
        return cls(kind, " ".join(re.findall(r"\w+", _INCIDENTAL.sub(" ", text))), operator[1] if operator else "")

    @classmethod
    def of_exit(cls, status: int, stderr: str) -> "Failure":
        """The failure of a process that ended with this status."""
        if status > 128 and status - 128 in set(signal.Signals):
            status = 128 - status  # A shell adds 128 to the signal that killed its child.
        if status >= 0:
            return cls.saying(f"exit {status}", last_words(stderr))
        # Only an abort prints its reason. What precedes any other signal is unrelated output.
        return cls.saying(signal_name(-status), last_words(stderr) if status == -signal.SIGABRT else "")

    def is_like(self, other: "Failure") -> bool:
        """Whether both are the same fault. Releases may reword a message a little, or add details to it."""
        if (self.kind, self.operator) != (other.kind, other.operator):
            return False
        shorter, longer = sorted((self.message.split(), other.message.split()), key=len)
        matcher = SequenceMatcher(None, shorter, longer, autojunk=False)
        is_extended = matcher.find_longest_match().size == len(shorter) >= _FEWEST_SHARED_WORDS
        return is_extended or matcher.ratio() >= LEAST_LIKENESS


def last_words(stderr: str) -> str:
    """The last error in a process's standard error."""
    words, reason = _last_error(stderr), _OTHER_NUMPY.search(stderr)
    # An extension that was built for another numpy raises an empty error. Numpy prints the reason before it.
    if reason and re.match(r"ImportError|SystemError|AttributeError: _ARRAY_API", words):
        return f"{words}: {' '.join(reason[0].split())}"
    return words


def _last_error(stderr: str) -> str:
    """The exception of Python's last traceback, whose message may have several lines, or else the last line."""
    # After its own first line, Python's fault handler lists the runner's frames, which tell the user nothing.
    lines = stderr.partition("Fatal Python error")[0].splitlines()
    lines = [line for line in lines if line.strip() and not _LOG_LINE.search(line)]
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    after_frames = lines[frames[-1] :] if frames else []
    start = next((number for number, line in enumerate(after_frames) if not line.startswith(" ")), None)
    if start is not None and re.match(r"[\w.]+(:|$)", after_frames[start]) and len(after_frames) - start <= 8:
        return " ".join(" ".join(after_frames[start:]).split())
    return lines[-1].strip() if lines else ""


def describe_exit(status: int, stderr: str) -> Sentence:
    if status < 0:
        name, meaning = public(signal_name(-status)), public(signal.strsignal(-status))
        ended = say("died of {signal} ({meaning})", signal=name, meaning=meaning)
    else:
        ended = say("exited with status {status}", status=status)
    words = last_words(stderr)
    return joined([ended, private(words if len(words) <= 700 else f"{words[:200]} … {words[-500:]}")], ": ")


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
