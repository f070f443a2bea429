"""Says in which lines two programs' printed outputs differ."""

import math
import re
from collections.abc import Sequence
from itertools import islice, zip_longest

NUMBER = re.compile(r"(?<![\w.])([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf)))(?![\w.])")
SHOWN_LINES = 3
SHOWN_CHARACTERS = 100
ROUNDING = 1e-4


def describe_difference(old: Sequence[str], new: Sequence[str]) -> str:
    """Lines whose words differ come first, since fractions are often timings. Rounding comes last."""
    differing = [(number, *pair) for number, pair in enumerate(zip_longest(old, new), 1) if pair[0] != pair[1]]
    for differ in (_in_words, _in_fractions, str.__ne__):
        lines = (line for line in differing if None in line or differ(*line[1:]))
        if shown := [_describe(*line) for line in islice(lines, SHOWN_LINES)]:
            return f"differs: {'; '.join(shown)}"
    return "differs"


def is_fraction(number: str) -> bool:
    return not number.lstrip("+-").isdigit()


def _in_words(old: str, new: str) -> bool:
    words = [NUMBER.sub(lambda found: "#" if is_fraction(found[0]) else found[0], line).split() for line in (old, new)]
    return words[0] != words[1]


def _in_fractions(old: str, new: str) -> bool:
    pairs = zip(NUMBER.findall(old), NUMBER.findall(new), strict=False)
    return any(one != other and not math.isclose(float(one), float(other), rel_tol=ROUNDING) for one, other in pairs)


def _describe(number: int, old: str | None, new: str | None) -> str:
    alike = next((at for at, (one, other) in enumerate(zip_longest(old or "", new or "")) if one != other), 0)
    start = max(0, alike - SHOWN_CHARACTERS // 2)
    before, after = (_excerpt(line or "", start) for line in (old, new))
    if old is None or new is None:
        return f"line {number}, {after}, is new" if old is None else f"line {number}, {before}, is gone"
    return f"line {number} was {before} and is {after}"


def _excerpt(line: str, start: int) -> str:
    start = start if len(line) > SHOWN_CHARACTERS else 0
    end = start + SHOWN_CHARACTERS
    before = "…" if start else ""
    after = "…" if len(line) > end else ""
    return f'"{before}{line[start:end]}{after}"'
