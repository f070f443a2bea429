"""Puts a candidate's `libonnxruntime` where C, C++ and Rust programs find it."""

import platform
import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from ort_builds.cache import Cache, file_sha256, fingerprint
from ort_builds.catalog import Catalog
from ort_builds.downloads import download
from ort_builds.errors import Unavailable, Untestable

UPSTREAM_ARCHIVES = "https://github.com/microsoft/onnxruntime/releases/download/v{version}/{name}"
LINKABLE_VERSIONS = [f"1.{minor}.{patch}" for minor in range(4, 60) for patch in range(6)]
EXPORTS = (
    "OrtGetApiBase",
    *(f"OrtSessionOptionsAppendExecutionProvider_{provider}" for provider in ("CPU", "CUDA", "Tensorrt", "Dnnl")),
)
FORWARDER = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static void *forward(const char *name, void *first, void *second) {
    void *library = dlopen(getenv("ORT_DYLIB_PATH"), RTLD_NOW);
    void *(*real)(void *, void *) = library ? dlsym(library, name) : 0;
    if (!real) { fprintf(stderr, "%s\\n", dlerror()); exit(127); }
    return real(first, second);
}
"""


def loader_folders(library: Path, cache: Cache) -> list[Path]:
    """Folders in which every name that a program may ask for leads to `library`.

    Upstream tags each exported symbol with the exact release, so a program linked against one release does not
    start with another. A small library that has every tag forwards to the one in `ORT_DYLIB_PATH`.
    """

    def fill(folder: Path) -> None:
        folder.mkdir()
        (folder / "libonnxruntime.so").symlink_to(library)
        for version in ["1", *LINKABLE_VERSIONS]:
            (folder / f"libonnxruntime.so.{version}").symlink_to(forwarder or library)
        for provider in library.parent.glob("libonnxruntime_providers_*.so"):
            (folder / provider.name).symlink_to(provider)

    forwarder = _forwarder(cache) if shutil.which("cc") else None
    return [cache.filled("libraries", fingerprint(library, forwarder), fill)]


def _forwarder(cache: Cache) -> Path:
    source, script = [FORWARDER], []
    for number, version in enumerate(LINKABLE_VERSIONS):
        script.append(f"VERS_{version} {{}};")
        for name in EXPORTS:
            source.append(f'void *{name}_{number}(void *a, void *b) {{ return forward("{name}", a, b); }}')
            source.append(f'__asm__(".symver {name}_{number}, {name}{"@" if number else "@@"}VERS_{version}");')

    def fill(folder: Path) -> None:
        folder.mkdir()
        (folder / "forwarder.c").write_text("\n".join(source))
        (folder / "versions").write_text("\n".join(script))
        command = ["cc", "-shared", "-fPIC", "forwarder.c", "-Wl,--version-script=versions", "-ldl", "-oforwarder.so"]
        compiled = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        if compiled.returncode:
            raise Unavailable(f"the C compiler `cc` failed: {compiled.stderr[-300:]}. Mend it or take it off PATH.")

    return cache.filled("libraries", fingerprint(source, script), fill) / "forwarder.so"


def library_from_archive(version: Version, sources: Sequence[str], catalog: Catalog, *, gpu: bool) -> Path:
    """The library in a release's archive. A source is a file, a folder, or a URL that may hold `{version}`."""
    machine = "x64" if platform.machine() == "x86_64" else platform.machine()
    name = f"onnxruntime-linux-{machine}{'-gpu' * gpu}-{version}.tgz"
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
