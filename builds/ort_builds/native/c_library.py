"""Puts a candidate's `libonnxruntime` where C, C++ and Rust programs find it."""

import os
import platform
import shutil
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ort_builds.cache.entries import Cache, file_sha256, fingerprint
from ort_builds.errors import Unavailable, Untestable
from ort_builds.index.catalog import Catalog
from ort_builds.index.downloads import download
from ort_builds.native.shim_library import LINKABLE_VERSIONS, shim
from ort_common.system import IS_LINUX

UPSTREAM_ARCHIVES = "https://github.com/microsoft/onnxruntime/releases/download/v{version}/{name}"
NAMES = ("onnxruntime.so", "libonnxruntime.so", *(f"libonnxruntime.so.{each}" for each in ("1", *LINKABLE_VERSIONS)))
"""By which programs ask for the library. The first is the default of Go's binding."""
SHIM_VARIABLE = "ORT_BISECT_SHIM"
"""For the hook, which leads onnxruntime-genai to the shim."""


@dataclass(frozen=True)
class Detour:
    """What leads a program to a candidate's library."""

    folder: Path
    """For the loader's path. It has every name that a program may ask for."""
    variables: dict[str, str]
    problem: str = ""
    """Why the way does not lead through the shim."""


def detour_to(library: Path, cache: Cache) -> Detour:
    def fill(folder: Path) -> None:
        folder.mkdir()
        for name in NAMES:
            (folder / name).symlink_to(entrance)
        for provider in library.parent.glob("libonnxruntime_providers_*.so"):
            (folder / provider.name).symlink_to(provider)

    try:
        entrance, problem = shim(cache), ""
    except Unavailable as error:
        entrance, problem = library, str(error)
    folder = cache.filled("libraries", fingerprint(library, entrance, NAMES), fill)
    variables = {"ORT_DYLIB_PATH": str(folder / "libonnxruntime.so"), "ORT_BISECT_LIBRARY": str(library)}
    return Detour(folder, variables | {SHIM_VARIABLE: str(entrance)}, problem)


def detour_variables(cache: Cache) -> dict[str, str]:
    """They put the shim before the library that a program has of its own. Empty if it cannot be compiled."""
    if not IS_LINUX:
        return {}
    try:
        entrance = shim(cache)
    except Unavailable:
        return {}
    # LD_PRELOAD cannot hold a path with a space.
    added = {"LD_PRELOAD": entrance.name, "LD_LIBRARY_PATH": str(entrance.parent)}
    variables = {name: ":".join(filter(None, [os.environ.get(name), value])) for name, value in added.items()}
    if own := os.environ.get("ORT_DYLIB_PATH"):
        variables |= {"ORT_DYLIB_PATH": str(entrance), "ORT_BISECT_LIBRARY": own}
    return variables | {SHIM_VARIABLE: str(entrance)}


def library_from_archive(version: Version, sources: Sequence[str], catalog: Catalog, *, gpu: bool) -> Path:
    """The library in a release's archive. A source is a file, a folder, or a URL that may hold `{version}`."""
    machine = "x64" if platform.machine() == "x86_64" else platform.machine()
    flavour = f"{machine}-gpu" if gpu else machine
    name = f"onnxruntime-linux-{flavour}-{version}.tgz"
    problem = f"no archive of {version} is in --archives"
    for source in sources or [UPSTREAM_ARCHIVES]:
        place = source.replace("{version}", str(version)).replace("{name}", name)
        try:
            if "://" in place:
                archives = [download(catalog.client, catalog.cache, place)]
            else:
                path = Path(place).expanduser()
                archives = (
                    sorted(path.glob(f"*{version}*gz"), key=lambda p: p.name != name) if path.is_dir() else [path]
                )
            for archive in filter(Path.is_file, archives):
                if library := next(_unpacked(archive, catalog.cache).glob(f"libonnxruntime.so.{version}"), None):
                    return library
        except (Unavailable, tarfile.TarError, EOFError) as error:
            problem = str(error).partition(". Run")[0]
    raise Untestable(f"its wheel holds no libonnxruntime, and {problem}. Give {name} with --archives")


def _unpacked(archive: Path, cache: Cache) -> Path:
    def fill(folder: Path) -> None:
        folder.mkdir()
        with tarfile.open(archive) as tar:
            for member in tar:
                name = Path(member.name).name
                if name.startswith("libonnxruntime") and member.isfile() and (content := tar.extractfile(member)):
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file)

    return cache.filled("libraries", file_sha256(archive)[:16], fill, checked=True)
