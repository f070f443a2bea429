"""What a built wheel says of itself, so that it can stand for its commit on any machine."""

import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from ort_builds.index.build_inputs import Inputs

FILE = "ort-bisect-build.json"
LIBRARY = "onnxruntime/capi/libonnxruntime.so"
RUNTIME_FOLDER = "ort-bisect-runtime"
"""Beside `LIBRARY`. It holds the compiler's own C++ library, which must go on the loader's path."""


@dataclass(frozen=True)
class BuildRecord:
    commit: str
    kind: str
    """Equal for wheels that were built alike."""
    device: str
    toolchain: dict[str, str]
    options: list[str]
    """The options of `ort-bisect build` that give another of its kind, except `--operators` and private values."""
    operators: list[str] | None = None
    """What a lean build was asked to hold."""
    left_out: frozenset[str] = frozenset()
    """The operators and functions that it lacks."""
    inputs: Inputs | None = field(default=None, repr=False)

    @property
    def is_lean(self) -> bool:
        return self.operators is not None

    def holds(self, kernels: Collection[str]) -> bool:
        return self.left_out.isdisjoint(kernels)


def stamp(wheel: Path, record: BuildRecord, library: Path | None, runtime: Collection[Path] = ()) -> None:
    """Add the record to the wheel. The C library goes in too, beside the providers' libraries that it looks for."""
    with zipfile.ZipFile(wheel, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        names = archive.namelist()
        if library and not any(name.startswith(LIBRARY) for name in names):
            archive.write(library, LIBRARY)
        for file in runtime:
            archive.write(file, f"onnxruntime/capi/{RUNTIME_FOLDER}/{file.name}")
        metadata = next((name.removesuffix("METADATA") for name in names if name.endswith(".dist-info/METADATA")), "")
        archive.writestr(f"{metadata}{FILE}", msgspec.json.encode(record))


def copy_with_record(wheel: IO[bytes], copy: IO[bytes], record: BuildRecord) -> None:
    """Copies a wheel, with this record in place of its own."""
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        for member in source.infolist():
            is_record = member.filename.rpartition("/")[2] == FILE
            target.writestr(member, msgspec.json.encode(record) if is_record else source.read(member), compresslevel=1)


def read_record(wheel: Path) -> BuildRecord | None:
    """None for a wheel that ort-bisect did not build."""
    with suppress(zipfile.BadZipFile, msgspec.DecodeError), zipfile.ZipFile(wheel) as archive:
        for name in reversed(archive.namelist()):
            if name.rpartition("/")[2] == FILE:
                return msgspec.json.decode(archive.read(name), type=BuildRecord)
    return None
