"""Tells whether two processes failed in the same way, so that a search can follow one failure across releases."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from ort_common.sentences import (
    NOTHING,
    Sentence,
    joined,
    private,
    public,
    say,
)
from ort_common.system.processes import ABORTS, crash_of, without_shell
from ort_harness.failure.messages import errors_in

LEAST_LIKENESS = 0.85
_LONGEST_MESSAGE = 2000
_MOST_ERRORS, _SHOWN_ERRORS = 50, 3
_FEWEST_SHARED_WORDS = 6
# What differs between releases, builds and processes while the failure stays the same. The order matters.
_INCIDENTAL = re.compile(
    r"""
      \b(?:onnxruntime\.capi\.[\w.]+|RuntimeError):\ (?=\[ONNXRuntimeError\]|Error\ in\ execution)
    | \[ONNXRuntimeError\]\ :\ \d+\ :\ \w+\ : | Error\ in\ execution: | Load\ model\ from\ .*?\ failed:
    | Exception\ during\ initialization: | Non-zero\ status\ code\ returned\ while\ running | Status\ Message:
    | \ Name:'.*?'(?=\ Status) | \[with\ [^\]]*\] | \x1b\[[\d;]*m
    | \S+\.(?:cc|cpp|cu|h):\d+
      \ (?: [^()]*?::[^()\s]*\((?:[^()]|\([^()]*\))*\)(?:::<lambda.*?>)*(?:\ const)? | \w+(?:::\S+)? )
    | (?<![\w.])/\S+ | \b[A-Za-z]:[\\/]\S+ | \b0x[0-9a-f]+ | \b(?=[a-z]*\d)[0-9a-f]{7,}\b | (?<![A-Za-z\d])\d+
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Failure:
    """How a process failed, without the details that change from one release or process to the next."""

    kind: str
    """`raised`, `hang`, the name of a signal or of a Windows exception, or `exit` and a status."""
    message: str = ""
    """Its words, without paths, numbers, addresses, node names and C++ signatures."""
    operator: str = ""
    """The type of the node that failed, if ONNX Runtime says so."""
    others: tuple["Failure", ...] = ()
    """Those of the same process, when several of its tests fail."""

    @classmethod
    def saying(cls, kind: str, text: str) -> "Failure":
        """The failure that an error's text describes."""
        text = " ".join(text[:_LONGEST_MESSAGE].split())
        operator = re.search(r"while running (\w+) node", text)
        return cls(kind, " ".join(re.findall(r"\w+", _INCIDENTAL.sub(" ", text))), operator[1] if operator else "")

    @classmethod
    def of_exit(cls, status: int, stderr: str, stdout: str = "") -> "Failure":
        """The failure of a process that ended with this status."""
        if crash := crash_of(without_shell(status)):
            # Only an abort prints its reason. What precedes any other crash is unrelated output.
            kind, errors = crash[0], errors_in(stderr) if crash[0] in ABORTS else []
        else:
            kind, errors = f"exit {status}", errors_in(stderr, stdout)
        first, *others = (cls.saying(kind, text) for text in errors[:_MOST_ERRORS] or [""])
        return replace(first, others=tuple(others))

    def is_like(self, other: "Failure") -> bool:
        """Whether the two share a fault."""
        return any(one._is_same(another) for one in (self, *self.others) for another in (other, *other.others))

    def _is_same(self, other: "Failure") -> bool:
        """Releases may reword a message a little, or add details to it."""
        if (self.kind, self.operator) != (other.kind, other.operator):
            return False
        shorter, longer = sorted((self.message.split(), other.message.split()), key=len)
        matcher = SequenceMatcher(None, shorter, longer, autojunk=False)
        is_extended = matcher.find_longest_match().size == len(shorter) >= _FEWEST_SHARED_WORDS
        return is_extended or matcher.ratio() >= LEAST_LIKENESS


def describe_exit(status: int, stderr: str, stdout: str = "") -> Sentence:
    if crash := crash_of(status):
        ended = say("died of {signal} ({meaning})", signal=public(crash[0]), meaning=public(crash[1]))
    else:
        ended = say("exited with status {status}", status=status)
    errors = errors_in(stderr, "" if crash else stdout)
    more = say("and {count} more", count=len(errors) - _SHOWN_ERRORS) if len(errors) > _SHOWN_ERRORS else NOTHING
    return joined([ended, joined([*map(shortened, errors[:_SHOWN_ERRORS]), more], "; ")], ": ")


def with_package_advice(failure: Sentence) -> Sentence:
    if "ModuleNotFoundError" not in failure:
        return failure
    return say(
        "{failure}. Name what it needs with --package, or with --packages-from .venv or a requirements file",
        failure=failure,
    )


def shortened(error: str) -> Sentence:
    return private(error if len(error) <= 700 else f"{error[:200]} … {error[-500:]}")
