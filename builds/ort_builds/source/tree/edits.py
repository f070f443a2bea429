"""Changes to a checkout's files."""

import re
from pathlib import Path


def replace_in(path: Path, pattern: str, replacement: str) -> bool:
    """Says whether the pattern was there."""
    if not path.exists():
        return False
    edited, count = re.subn(pattern.encode(), replacement.encode(), path.read_bytes())
    if count:
        path.write_bytes(edited)
    return bool(count)
