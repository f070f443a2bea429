"""Reads a build's log: how far it has come, why it failed, and whose fault that is."""

import re
from dataclasses import dataclass
from pathlib import Path

MAX_ERROR_LENGTH = 400

# Most telling first. Build tools repeat the compiler's failure in their own words, and echo commands that hold "error".
_ERRORS = [
    re.compile(r":\d+(:\d+)?: (fatal )?error:|\(\d+\): (catastrophic )?error|undefined reference to|^CMake Error"),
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
_KILLED = {sign * signal + offset for signal in (1, 2, 9, 15) for sign, offset in ((1, 128), (-1, 0))}


@dataclass(frozen=True)
class Diagnosis:
    error: str
    transient: bool

    @property
    def out_of_memory(self) -> bool:
        return self.transient and bool(_OUT_OF_MEMORY.search(self.error))


def diagnose(log: Path, offset: int, status: int) -> Diagnosis:
    first: dict[int, str] = {}
    last = fault = ""
    wants_detail = False
    with log.open(errors="replace") as file:
        file.seek(offset)
        while raw := file.readline(10_000):
            if not (line := re.sub(r"\x1b\[[0-9;]*[mK]|[\x00-\x1f]", "", raw).strip()):
                continue
            last = line
            if wants_detail:
                first[0] += f" {line}"
                wants_detail = False
            if not fault and _MACHINE_FAULT.search(line):
                fault = line
            for rank, pattern in enumerate(_ERRORS):
                if rank not in first and pattern.search(line):
                    first[rank] = line
                    wants_detail |= rank == 0 and line.startswith("CMake Error") and line.endswith(":")
    if status in _KILLED:
        return Diagnosis(f"the build was killed (status {status})", transient=True)
    error = fault or (first[min(first)] if first else f"the build ended with status {status}: {last}".rstrip(": "))
    return Diagnosis(error[:MAX_ERROR_LENGTH], transient=bool(fault))


def progress(log: Path) -> float | None:
    """The part that is done, by Ninja's or Make's last word."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        counts = re.findall(rb"(?m)^\[ *(\d+)(?:/([1-9]\d\d+)|%)\]", file.read())
    return int(counts[-1][0]) / int(counts[-1][1] or 100) if counts else None
