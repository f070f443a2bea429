"""Reads what the user's program printed, and what the dynamic loader says it loaded."""

import math
import re
from pathlib import Path

import numpy as np

from ort_harness.errors import LibraryMissing, ProcessFailed, WrongLibrary
from ort_harness.outputs import Outputs

ORT_BINARY = r"(?:libonnxruntime\.so[.\d]*|onnxruntime_pybind11_state[^/\n]*\.so)"
NUMBER = re.compile(r"(?<![\w.])([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|inf))(?![\w.])")


def read_figure(pattern: str, stdout: str, stderr: str) -> float:
    matches = re.findall(pattern, stdout, re.MULTILINE) or re.findall(pattern, stderr, re.MULTILINE)
    if not matches:
        raise ProcessFailed(f"the command printed nothing that matches '{pattern}'. It ended with {stdout[-200:]!r}")
    if not NUMBER.fullmatch(matches[-1].strip()) or not 0 < float(matches[-1]) < math.inf:
        raise ProcessFailed(f"the command's figure is '{matches[-1]}'. It must be a number above zero")
    return float(matches[-1])


def as_outputs(stdout: str) -> Outputs:
    """Fractions apart from the text around them, so that ordinary rounding passes."""
    parts = NUMBER.split(stdout)
    fractions = [index for index in range(1, len(parts), 2) if not parts[index].lstrip("+-").isdigit()]
    values = np.array([float(parts[index]) for index in fractions], np.float32)
    for index in fractions:
        parts[index] = " # "
    return {"printed text": np.array(" ".join("".join(parts).split())), "printed numbers": values}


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
