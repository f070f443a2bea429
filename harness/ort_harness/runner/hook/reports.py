"""What the parent asks of this process, and the files in which it answers."""

from __future__ import annotations

import sys
from typing import Any

from ..common.system import append_to_file, real

TOLD: dict[str, str] = sys.modules["ort_bisect_hook"].TOLD
"""The parent's variables, which the program may since have removed."""
FOLDER = TOLD["ORT_BISECT_REPORTS"]
KEEP = TOLD.get("ORT_BISECT_KEEP")


def quota(name: str) -> float:
    """A field of the parent's `Quota`."""
    return float(TOLD[f"ORT_BISECT_{name.upper()}"])


def new_file(suffix: str) -> str:
    return f"{FOLDER}/{real.getpid()}-{real.urandom(8).hex()}{suffix}"


def tell(session: int, **facts: Any) -> None:
    append_to_file(f"{FOLDER}/{real.getpid()}.jsonl", real.to_json({"session": session, **facts}).encode() + b"\n")


def described(error: object) -> str:
    text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error)
    return text[: int(quota("error_characters"))]


class _Guard:
    """Keeps what its block raises from the program, and tells the parent.

    That goes into a file that was mapped beforehand, which works on a full disk and for a process that has lost its
    rights. A forked child shares it.
    """

    def __init__(self) -> None:
        size = int(quota("error_characters"))
        path = new_file(".watched")
        append_to_file(path, bytes(size))
        with real.open(path, "r+") as file:
            self._mapped = real.mmap(file.fileno(), size)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        if not self._mapped[0]:
            text = described(error).encode(errors="replace")[: len(self._mapped)]
            self._mapped[: len(text)] = text
        return True


harmless = _Guard()
"""All that the hook does of its own runs under this."""
