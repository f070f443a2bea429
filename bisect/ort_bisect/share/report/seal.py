"""A report carries its own checksum in a comment, so that one which the user has edited is never replaced."""

import hashlib
import re

_BLANK = b"<!-- ort-bisect -->"
_SEAL = re.compile(rb"<!-- ort-bisect [0-9a-f]{16} -->")


def sealed(report: bytes) -> bytes:
    return report.replace(_BLANK, f"<!-- ort-bisect {hashlib.sha256(report).hexdigest()[:16]} -->".encode(), 1)


def is_sealed(report: bytes) -> bool:
    blank, count = _SEAL.subn(_BLANK, report, 1)
    return bool(count) and sealed(blank) == report
