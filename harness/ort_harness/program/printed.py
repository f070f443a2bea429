"""Reads what the user's program printed, and what the dynamic loader says it loaded."""

import math
import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from ort_harness.errors import LibraryMissing, ProcessFailed, WrongLibrary
from ort_harness.failure import Failure
from ort_harness.outputs.comparing import Output, Outputs
from ort_harness.outputs.printed_lines import NUMBER, is_fraction

ORT_BINARY = r"(?:libonnxruntime\.so[.\d]*|onnxruntime_pybind11_state[^/\n]*\.so)"
FEWEST_ROUNDED_DECIMALS = 3
"""From 0.5 to 0.6 is a change, whether or not the program rounded them."""
NEAR_ZERO = 4e-6


def read_figure(pattern: str, stdout: str, stderr: str) -> float:
    matches = re.findall(pattern, stdout, re.MULTILINE) or re.findall(pattern, stderr, re.MULTILINE)
    if not matches:
        text = f"the command printed nothing that matches '{pattern}'. It ended with {stdout[-200:]!r}"
        raise ProcessFailed(text, Failure("exit 0", "no figure"))
    if not NUMBER.fullmatch(matches[-1].strip()) or not math.isfinite(float(matches[-1])):
        raise ProcessFailed(f"the command's figure is '{matches[-1]}'. It must be a number")
    return float(matches[-1])


def as_outputs(stdout: str) -> Outputs:
    """Fractions apart from the text around them, so that ordinary rounding passes."""
    parts, lines = NUMBER.split(stdout), stdout.splitlines() or [""]
    fractions = [index for index in range(1, len(parts), 2) if is_fraction(parts[index])]
    with np.errstate(over="ignore"):
        values = np.array([float(parts[index]) for index in fractions], np.float32)
    precision = np.array([_last_digit(parts[index]) for index in fractions], np.float64)
    precision += NEAR_ZERO * min(1, np.abs(values[np.isfinite(values)]).max(initial=0))
    labels = _labels(parts[::2])
    quantities = np.unique([labels[index // 2] for index in fractions], return_inverse=True)[1]
    for index in fractions:
        parts[index] = " # "
    return {
        "printed text": Output([np.array(" ".join("".join(parts).split()))], lines=lines),
        "printed numbers": Output([values], quantities=quantities, precision=precision, lines=lines),
    }


def _last_digit(number: str) -> float:
    """One unit of it and a margin, since the least rounding can tip it."""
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


def check_libraries(folder: Path, environment: Path, library: Path | None) -> bool:
    """Whether the program loaded the candidate's ONNX Runtime. Raises if it loaded another, or found none."""
    log = "".join(file.read_text(errors="replace") for file in folder.glob("loader.*"))
    if not library and re.search(r"file=(?:.*/)?libonnxruntime\.so[.\d]* ", log):
        raise LibraryMissing("the command needs libonnxruntime, which this wheel does not hold")
    loaded = {Path(path).resolve() for path in re.findall(rf"calling init: (.*{ORT_BINARY})$", log, re.MULTILINE)}
    # A versioned name leads to the forwarder, which then loads the real library.
    loaded = {path for path in loaded if re.fullmatch(ORT_BINARY, path.name) or path == (library and library.resolve())}
    for path in loaded:
        if not path.is_relative_to(environment.resolve()) and path != (library and library.resolve()):
            raise WrongLibrary(
                f"the command loaded {path}, not the candidate's ONNX Runtime. Start it with a plain `python`, "
                "or link it without a fixed RPATH (-Wl,--enable-new-dtags)"
            )
    return bool(loaded)


def require_ort(loaded: bool, environment: Path) -> None:
    """A program that ended well without the candidate's binaries has said nothing about them."""
    if not loaded and any(environment.glob("lib/python*/site-packages/onnxruntime/capi/*.so*")):
        raise WrongLibrary(
            "the command never loaded the candidate's ONNX Runtime, so it cannot show a change. Start it with a plain "
            "`python` or link it dynamically, on this machine, and let it inherit the LD_ variables"
        )
