"""What the parent asks of this process, and the files in which it answers."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["ORT_BISECT_REPORTS"])
KEEP = os.environ.get("ORT_BISECT_KEEP")


def quota(name: str) -> float:
    """A field of the parent's `Quota`."""
    return float(os.environ[f"ORT_BISECT_{name.upper()}"])


def new_file(suffix: str) -> Path:
    return FOLDER / f"{os.getpid()}-{os.urandom(8).hex()}{suffix}"


def tell(session: int, **facts: Any) -> None:
    # A worker that has become another user goes unseen, and must not fail for that.
    with suppress(OSError), (FOLDER / f"{os.getpid()}.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps({"session": session, **facts}).encode() + b"\n")
