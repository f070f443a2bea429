"""Checks in the dynamic loader's log that a program loaded the candidate's ONNX Runtime, and no other."""

import re
from pathlib import Path

from ort_common.sentences import private, say
from ort_common.system import IS_LINUX
from ort_common.system.layout import ORT_BINARIES, SITE_PACKAGES
from ort_harness.errors import EnvironmentChanged, LibraryMissing, WrongLibrary

ORT_BINARY = r"(?:(?:lib)?onnxruntime\.so[.\d]*|onnxruntime_pybind11_state[^/\n]*\.(?:so|pyd))"


def require_intact(is_intact: bool) -> None:
    """The right path proves nothing if other files were put there."""
    if not is_intact:
        raise EnvironmentChanged(
            say(
                "the workload changed the environment that it ran in, so it may have run another ONNX Runtime. "
                "`uv run --active`, `uv sync`, `poetry install` and `pip install` do that. Start it with a plain "
                "`python`, and name its packages with --packages-from or --package"
            )
        )


def require_library(folder: Path, library: Path | None) -> None:
    if not library and re.search(r"file=(?:.*/)?(?:lib)?onnxruntime\.so[.\d]* ", _log(folder)):
        raise LibraryMissing(say("the command needs libonnxruntime, which this wheel does not hold"))


def has_loaded_onnx(folder: Path) -> bool:
    """Whether the program imported the package `onnx`, as ONNX Runtime's tools for editing models do."""
    return "onnx_cpp2py_export" in _log(folder)


def processes_with_ort(folder: Path) -> set[int]:
    return set(map(int, re.findall(rf"^ *(\d+):\s*calling init: .*/{ORT_BINARY}$", _log(folder), re.MULTILINE)))


def _log(folder: Path) -> str:
    return "".join(file.read_text("utf-8", errors="replace") for file in folder.glob("loader.*"))


def check_libraries(folder: Path, environment: Path, library: Path | None) -> bool:
    """Whether the program loaded the candidate's ONNX Runtime. Raises if it loaded another."""
    log, packages = _log(folder), list(environment.resolve().glob(f"{SITE_PACKAGES}/onnxruntime"))
    own_library = library.resolve() if library else None
    loaded = {Path(path).resolve() for path in re.findall(rf"calling init: (.*{ORT_BINARY})$", log, re.MULTILINE)}
    # A versioned name leads to the shim, which then loads the real library.
    loaded = {path for path in loaded if re.fullmatch(ORT_BINARY, path.name) or path == own_library}
    for path in loaded:
        if not any(map(path.is_relative_to, packages)) and path != own_library:
            raise WrongLibrary(
                say(
                    "the command loaded {path}, not the candidate's ONNX Runtime. Start it with a plain `python` that "
                    "has no other on its path, or link it without a fixed RPATH (-Wl,--enable-new-dtags)",
                    path=private(path),
                )
            )
    return bool(loaded)


def require_ort(loaded: bool, environment: Path) -> None:
    """A program that ended well without the candidate's binaries has said nothing about them."""
    if not loaded and any(re.fullmatch(ORT_BINARY, file.name) for file in environment.glob(f"{ORT_BINARIES}/*")):
        if not IS_LINUX:
            raise WrongLibrary(
                say(
                    "the command never imported the candidate's ONNX Runtime, so it cannot show a change. Start it "
                    "with a plain `python`. Programs in other languages can be measured only on Linux"
                )
            )
        raise WrongLibrary(
            say(
                "the command never loaded the candidate's ONNX Runtime, so it cannot show a change. Start it with a "
                "plain `python` or link it dynamically, on this machine, and let it inherit the LD_ variables"
            )
        )
