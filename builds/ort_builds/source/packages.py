"""Build tools, installed once into the cache from conda-forge or the Python index."""

import asyncio
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from uv import find_uv_bin

from ort_builds.cache import Cache, fingerprint
from ort_builds.child import child
from ort_builds.errors import Unavailable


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

    return _installed(cache, fingerprint(specs), install)


def virtual_environment(python: Path, requirements: Sequence[str], cache: Cache) -> Path:
    def install(prefix: Path) -> None:
        _uv(cache, "venv", "--no-project", "--python", str(python), str(prefix))
        _uv(cache, "pip", "install", "--python", str(prefix), *requirements)

    return _installed(cache, fingerprint(python, python.resolve(), requirements), install)


def _uv(cache: Cache, *arguments: str) -> None:
    with child([find_uv_bin(), "--quiet", *arguments], cwd=cache.root, stderr=subprocess.PIPE, text=True) as process:
        errors = process.communicate()[1]
    if process.returncode:
        raise Unavailable(f"cannot install the build's Python packages: {' '.join(errors.split())}")


def _installed(cache: Cache, name: str, install: Callable[[Path], None]) -> Path:
    prefix = cache.entry("toolchains", name)
    with cache.lock(prefix):
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            (prefix / ".complete").touch()
    return prefix
