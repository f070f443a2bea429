"""Reads a figure, or outputs, from what the user's program printed."""

import math
import re
from decimal import Decimal

import numpy as np

from ort_common.sentences import private, say
from ort_harness.errors import ProcessFailed
from ort_harness.failure import Failure
from ort_harness.outputs.comparing import Output, Outputs
from ort_harness.outputs.printed_lines import NUMBER, is_fraction

FEWEST_ROUNDED_DECIMALS = 3
"""From 0.5 to 0.6 is a change, whether or not the program rounded them."""
NEAR_ZERO = 4e-6
NUMBERS = "printed numbers"

_AMOUNT = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_TIME_UNIT = r"(?:[nuµμm]?s|(?:nano|micro|milli|m)?sec(?:ond)?s?|min(?:ute)?s?|fps|s/it|\w* ?/ ?s(?:ec)?)"
_INCIDENTAL = {
    "<clock>": rf"""
        \b\d{{4}}-\d\d-\d\d(?:[T_ ]\d\d[-:]\d\d[-:]\d\d(?:[.,]\d+)?Z?)?
        | \b\d\d?:\d\d:\d\d(?:[.,]\d+)?
        | (?<![\w.]){_AMOUNT}[ ]?{_TIME_UNIT.replace(" ", "[ ]")}\b(?![ ]?=[^=])
    """,
    "<version>": r"(?<![\d.])\d+\.\d+\.\d+(?:[-.+]?(?:dev|rc|post|[ab])\d+)*(?!\.?\d)",
    "<environment>": r"""
        (?<![\w/])/\S*/(?:site-packages|bin/python[\d.]*)\b
        | \b[A-Za-z]:\\[^\n:"]*\\(?:site-packages|python\.exe)\b
    """,
    "<address>": r"(?<=\bat[ ])0x[0-9a-f]{8,}\b",
}
_LABELLED_CLOCK = re.compile(
    rf"((?<![a-z])(?:elapsed?|took|time|latency|fps)(?:_\w+)?['\"]?[ :=]+){_AMOUNT}", re.IGNORECASE
)


def read_figure(pattern: str, stdout: str, stderr: str) -> float:
    matches = re.findall(pattern, stdout, re.MULTILINE) or re.findall(pattern, stderr, re.MULTILINE)
    if not matches:
        text = say(
            "the command printed nothing that matches '{pattern}'. It ended with {end}",
            pattern=private(pattern),
            end=private(repr(stdout[-200:])),
        )
        raise ProcessFailed(text, Failure("exit 0", "no figure"))
    if not NUMBER.fullmatch(matches[-1].strip()) or not math.isfinite(float(matches[-1])):
        raise ProcessFailed(say("the command's figure is '{figure}'. It must be a number", figure=private(matches[-1])))
    return float(matches[-1])


def as_outputs(stdout: str) -> Outputs:
    """Fractions apart from the text around them, so that ordinary rounding passes."""
    stdout = without_incidental(stdout)
    parts, lines = NUMBER.split(stdout), stdout.splitlines() or [""]
    fractions = [index for index in range(1, len(parts), 2) if is_fraction(parts[index])]
    with np.errstate(over="ignore"):
        values = np.array([float(parts[index]) for index in fractions], np.float32)
    precision = np.array([_last_digit(parts[index]) for index in fractions], np.float64)
    precision += NEAR_ZERO * min(1, np.abs(values[np.isfinite(values)]).max(initial=0))
    labels = _labels(parts[::2])
    quantities = np.unique([labels[index // 2] for index in fractions], return_inverse=True)[1]
    return {
        "printed text": Output([np.array(words_and_fractions(stdout)[0])], lines=lines),
        NUMBERS: Output([values], quantities=quantities, precision=precision, lines=lines),
    }


def holds_results(printed: Outputs) -> bool:
    """Whether there is a finite fraction. Words and whole numbers, as in "5 images done", may be mere progress."""
    return NUMBERS in printed and any(item is not None and np.isfinite(item).any() for item in printed[NUMBERS].items)


def words_and_fractions(text: str) -> tuple[str, list[str]]:
    """The text with a mark in place of each fraction, and those fractions."""
    parts = NUMBER.split(text)
    places = [index for index in range(1, len(parts), 2) if is_fraction(parts[index])]
    fractions = [parts[index] for index in places]
    for index in places:
        parts[index] = " # "
    return " ".join("".join(parts).split()), fractions


def without_incidental(text: str) -> str:
    """Times, rates, versions, addresses and the environment's path differ anyway, and are no results."""
    for placeholder, pattern in _INCIDENTAL.items():
        text = re.sub(pattern, placeholder, text, flags=re.VERBOSE)
    # pytest pads its last line to the width of the terminal.
    return re.sub(r"={4,}", "====", _LABELLED_CLOCK.sub(r"\1<clock>", text))


def _last_digit(number: str) -> float:
    """One and a half units of the last decimal, which any rounding can tip. Zero for a number with few decimals."""
    _, digits, exponent = Decimal(number).as_tuple()
    if (
        not isinstance(exponent, int)
        or exponent > -FEWEST_ROUNDED_DECIMALS
        or ("e" in number.lower() and len(digits) < 3)
    ):
        return 0
    return 1.5 * 10.0**exponent


def _labels(texts: list[str]) -> list[str]:
    """For the number after each text, the last words before it. The numbers of one list share theirs."""
    labels = [""]
    for text in texts:
        labels.append(" ".join(re.findall(r"[^\W\d]+", text)[-2:]) or labels[-1])
    return labels[1:]
