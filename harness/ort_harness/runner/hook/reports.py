"""This process's report files."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["ORT_BISECT_REPORTS"])


def new_file(suffix: str) -> Path:
    return FOLDER / f"{os.urandom(8).hex()}{suffix}"


def tell(session: int, **facts: Any) -> None:
    # A worker that has become another user goes unseen, and must not fail for that.
    with suppress(OSError), (FOLDER / f"{os.getpid()}.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps({"session": session, **facts}).encode() + b"\n")
