"""Compiles the shim: a small library that stands in for `libonnxruntime`, and reports a program's sessions.

Upstream tags each exported symbol with the exact release, so a program linked against one release does not start
with another. The shim has every tag.
"""

import shutil
from pathlib import Path

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.errors import Unavailable
from ort_common.children import run_child

SOURCES = Path(__file__).with_name("shim")
FILE = "ort-bisect-shim.so"
LINKABLE_VERSIONS = [f"1.{minor}.{patch}" for minor in range(4, 60) for patch in range(6)]
EXPORTS = (
    "OrtGetApiBase",
    *(f"OrtSessionOptionsAppendExecutionProvider_{provider}" for provider in ("CPU", "CUDA", "Tensorrt", "Dnnl")),
)
FLAGS = ("-O2", "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-z,nodelete")


def shim(cache: Cache) -> Path:
    """Raises `Unavailable` if it cannot be compiled."""
    sources = sorted(SOURCES.glob("*.[ch]"))

    def fill(folder: Path) -> None:
        compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
        if not compiler:
            raise Unavailable("There is no C compiler on PATH to build the library that sees them. Install gcc.")
        folder.mkdir()
        (folder / "exports.h").write_text("\n".join(map(_tagged_exports, LINKABLE_VERSIONS)))
        (folder / "versions").write_text("\n".join(f"VERS_{version} {{}};" for version in LINKABLE_VERSIONS))
        files = [path for path in sources if path.suffix == ".c"]
        command = [compiler, *FLAGS, "-I.", *files, "-Wl,--version-script=versions", "-ldl", "-lm", "-o", FILE]
        compiled = run_child(list(map(str, command)), cwd=folder, errors="replace")
        if compiled.returncode:
            reason = " ".join(compiled.stderr.split())[-300:]
            raise Unavailable(f"The C compiler {compiler} cannot build the library that sees them ({reason}). Mend it.")

    name = fingerprint([path.read_text() for path in sources], LINKABLE_VERSIONS, EXPORTS, FLAGS)
    return cache.filled("libraries", name, fill, checked=True) / FILE


def _tagged_exports(version: str) -> str:
    """The first version is the one that `dlsym` finds."""
    tag = f"{'@@' if version == LINKABLE_VERSIONS[0] else '@'}VERS_{version}"
    aliases = {f"{name}_{version.replace('.', '_')}": name for name in EXPORTS}
    lines = (
        f".globl {alias}; .set {alias}, exported_{name}; .symver {alias}, {name}{tag}"
        for alias, name in aliases.items()
    )
    return "\n".join(f'__asm__("{line}");' for line in lines)
