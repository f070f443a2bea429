"""Reads a build's log: how far it has come, why it failed, and whose fault that is."""

import os
import re
import signal
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ort_builds.cache.files import replacing
from ort_builds.credentials import without_credentials

MAX_ERROR_LENGTH = 500
MAX_CMAKE_LINES = 200

# Most telling first. Build tools repeat the compiler's failure in their own words, and echo commands that hold "error".
_ERRORS = [
    re.compile(
        r":\d+(:\d+)?: (fatal )?error:|\(\d+\): (catastrophic )?error|undefined reference to|cannot find -l"
        r"|^nvcc fatal|^CMake Error(?!.*(Build step for|CMake step for))"
    ),
    re.compile(r"^(?!.*(CalledProcessError|subcommand failed))(.*\b(error|fatal|ERROR)\b\]?\s?[:-]|[\w.]+Error: )"),
    re.compile(r"(?<![\w=-])(error|Error|ERROR|FAILED|failed|not found)\b"),
]
_MACHINE_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|Input/output error|Cannot allocate memory|out of memory"
    r"|Killed signal terminated|(internal compiler error|nvcc error).*(Killed|signal 9)"
    r"|Signals\.SIG(KILL|TERM)|\bKilled$"
    r"|Could(n't| not) (resolve|connect)|Temporary failure in name resolution|Connection (timed out|reset|refused)"
    r"|Timeout was reached|Each download failed|error: downloading|Cannot connect to the Docker"
)
_OUT_OF_MEMORY = re.compile(r"memory|Killed|signal 9")
_KILLED = {128 + each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGKILL", "SIGTERM")}
_CMAKE_PLACE = re.compile(r"^CMake Error at (?:.*/)?([^/]+:\d+) \(\w+\):")


@dataclass(frozen=True)
class Diagnosis:
    error: str
    transient: bool

    @property
    def out_of_memory(self) -> bool:
        return self.transient and bool(_OUT_OF_MEMORY.search(self.error))

    @property
    def is_about_linking(self) -> bool:
        return bool(re.search(r"undefined reference|multiple definition|\bld\b|collect2|nvlink", self.error))


def diagnose(log: Path, offset: int, status: int, source: Path) -> Diagnosis:
    if status in _KILLED:
        return Diagnosis(f"the build was killed (status {status})", transient=True)
    first: dict[int, str] = {}  # By rank in _ERRORS, the first message that matches.
    last = fault = ""
    with log.open(encoding="utf-8", errors="replace") as file:
        file.seek(offset)
        for last in _messages(file):
            if not fault and _MACHINE_FAULT.search(last):
                fault = last
            for rank, pattern in enumerate(_ERRORS):
                if rank not in first and pattern.search(last):
                    first[rank] = last
    if fault:
        error = fault
    elif first:
        error = first[min(first)]
    else:
        error = f"the build ended with status {status}: {last}".rstrip(": ")
    error = re.sub(rf"({re.escape(str(source))}|(\.\./)+source)/", "", error).replace(f"{source.parent}/", "")
    error = textwrap.shorten(without_credentials(error), MAX_ERROR_LENGTH, placeholder=" ...")
    return Diagnosis(error, transient=bool(fault))


def remove_credentials(log: Path) -> None:
    """Rewrites the log without the credentials of the URLs that the build printed."""
    # On a full disk, the build's own error says more than this one would.
    with suppress(OSError), log.open("rb") as lines, replacing(log) as cleaned:
        for line in lines:
            cleaned.write(os.fsencode(without_credentials(os.fsdecode(line))) if b":/" in line else line)


def _messages(log: TextIO) -> Iterator[str]:
    """Lines, except that an error of CMake's comes as one, with the indented lines that give its cause."""
    cmake: list[str] = []
    while raw := log.readline(10_000):
        line = re.sub(r"\x1b\[[0-9;]*[mK]|[\x00-\x1f]", "", raw)
        if cmake and line[:1].strip():
            yield _cmake_error(cmake)
            cmake = []
        if cmake or line.startswith("CMake Error"):
            if line.strip() and len(cmake) < MAX_CMAKE_LINES:
                cmake.append(line.strip())
        elif line.strip():
            yield line.strip()
    if cmake:
        yield _cmake_error(cmake)


def _cmake_error(lines: list[str]) -> str:
    """Where it quotes the log of a test compile, the compiler's own error is the cause."""
    heading, *text = lines
    quoted = next((line for line in text if _ERRORS[0].search(line)), None)
    return " ".join([_CMAKE_PLACE.sub(r"CMake Error at \1:", heading), *([quoted] if quoted else text)])


def progress(log: Path) -> float | None:
    """The share of the build that is done, from the last count that Ninja or Make printed."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        counts = re.findall(rb"(?m)^\[ *(\d+)(?:/([1-9]\d\d+)|%)\]", file.read())
    return int(counts[-1][0]) / int(counts[-1][1] or 100) if counts else None
