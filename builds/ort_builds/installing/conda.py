"""Build tools, installed once into the cache from conda-forge or the Python index."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.errors import Unavailable
from ort_builds.index.catalog import Catalog
from ort_builds.installing.uv import InstallFailed, uv
from ort_common.system.layout import python_in


def conda_prefix(specs: Sequence[str], cache: Cache) -> Path:
    def install(prefix: Path) -> None:
        import rattler

        async def solve_and_install() -> None:
            records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
            await rattler.install(records, prefix, show_progress=False)

        try:
            asyncio.run(solve_and_install())
        except Exception as error:  # rattler's errors share no base class
            raise Unavailable(f"cannot install {', '.join(specs)} from conda-forge: {error}") from None
        # GCC's packages write the prefix into linker options, where a space would split it.
        for options in prefix.glob("lib/gcc/*/*/specs"):
            options.write_bytes(options.read_bytes().replace(bytes(prefix), bytes(prefix).replace(b" ", b"\\ ")))

    return cache.filled("toolchains", fingerprint(specs), install)


def conda_python(version: str, cache: Cache) -> Path:
    """`version` is such as 3.10 or 3.10.13. Naming the ABI keeps free-threaded builds out."""
    major, minor = version.split(".")[:2]
    return python_in(conda_prefix([f"python={version}", f"python_abi * *_cp{major}{minor}"], cache))


def virtual_environment(python: Path, requirements: Sequence[str], cache: Cache) -> Path:
    def install(prefix: Path) -> None:
        catalog = Catalog(cache)
        try:
            uv(catalog, "venv", "--no-project", "--python", python, prefix)
            uv(catalog, "pip", "install", "--python", prefix, *requirements, use_index=True)
        except InstallFailed as error:
            raise Unavailable(f"cannot install the build's Python packages: {error}") from None

    return cache.filled("toolchains", fingerprint(python, python.resolve(), requirements), install)
