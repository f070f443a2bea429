"""The texts in a candidate's own library."""

import re
from functools import cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from ort_common.system import IS_LINUX
from ort_common.system.layout import ORT_BINARIES, ORT_EXTENSION
from ort_harness.process.measure import Runtime

_TEXT = re.compile(rb"[ -~]{8,}")
"""Shorter runs of letters turn up in tables of numbers by chance."""


def library_of(runtime: Runtime) -> Path | None:
    return runtime.library or next(runtime.root.glob(f"{ORT_BINARIES}/{ORT_EXTENSION}"), None)


def constants_of(library: Path) -> bytes:
    """Elsewhere than on Linux, the whole file."""
    if not IS_LINUX:
        return library.read_bytes()
    with library.open("rb") as file:
        constants = ELFFile(file).get_section_by_name(".rodata")
        return bytes(constants.data()) if constants else b""


def vocabulary_of(runtime: Runtime) -> frozenset[str]:
    """The words that its messages can hold."""
    library = library_of(runtime)
    return _words_in(library) if library else frozenset()


@cache
def _words_in(library: Path) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", b" ".join(_TEXT.findall(constants_of(library))).decode()))
