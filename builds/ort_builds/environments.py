"""A wheel becomes a cached environment. All of a command's environments get the same other packages."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet

from ort_builds.cache import file_sha256, fingerprint
from ort_builds.catalog import Catalog
from ort_builds.child import child
from ort_builds.errors import BadCandidate, Untestable
from ort_builds.installer import InstallFailed, install, uv
from ort_builds.pythons import Python
from ort_builds.wheels import Wheel

ORT_PACKAGES = (
    *("onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-training", "onnxruntime-rocm"),
    *("ort-nightly", "ort-nightly-gpu"),
)
# What the wheels have required since 1.12. Only ONNX Runtime's Python tools import these, so only users' code can.
ORT_DEPENDENCIES = ("coloredlogs", "flatbuffers", "packaging", "protobuf", "sympy")


@dataclass(frozen=True)
class Environment:
    root: Path

    @property
    def python(self) -> Path:
        return self.root / "bin" / "python"

    def binaries(self, pattern: str) -> list[Path]:
        return sorted(self.root.glob(f"lib/python*/site-packages/onnxruntime/capi/{pattern}"))


class Environments:
    def __init__(
        self, catalog: Catalog, python: Python, packages: Sequence[str] = (), *, runs_user_code: bool = False
    ) -> None:
        self.python = python
        self._catalog = catalog
        self._packages = packages
        self._runs_user_code = runs_user_code

    @cached_property
    def numpy(self) -> Wheel:
        # Releases before 1.19 crash with numpy 2. None of them runs on Python 3.13, which numpy 1 does not support.
        allowed = "<2" if self.python.version < (3, 13) else ">=2"
        asked = [found[1] for each in self._packages if (found := re.fullmatch(r"numpy\s*([<>=~!][^;]*)", each))]
        return self._catalog.newest("numpy", SpecifierSet(",".join(asked) or allowed), self.python.version)

    def create(self, wheel: Path) -> Environment:
        """An environment with a file that is missing, or has another size or time, is checked and made again."""
        wheels = self._with_basics(wheel)

        def fill(root: Path) -> None:
            uv(self._catalog, "venv", "--no-project", "--python", self.python.path, root)
            options = ("--no-deps", "--python", root)
            install(self._catalog, root, *options, *(path.as_uri() for path in wheels))
            if self._pins:
                install(self._catalog, root, *options, "-r", self._pins, use_index=True)
            _compile_imports(Environment(root))

        try:
            return Environment(self._catalog.cache.filled("environments", self._name(wheels), fill, checked=True))
        except InstallFailed as error:
            raise Untestable(f"{wheel.name} cannot be installed: {error}") from None

    def repair(self, wheel: Path) -> bool:
        """Read every file of the wheel's environment, and make it again, at the same path, if one is damaged.

        Call this before blaming a candidate. True means that what was measured there says nothing about it.
        """
        wheel, cache = self._catalog.mended(wheel), self._catalog.cache
        was_damaged = cache.discard_if_damaged(cache.entry("environments", self._name(self._with_basics(wheel))))
        if was_damaged:
            self.create(wheel)
        return was_damaged

    @cached_property
    def _nvtx(self) -> Wheel:
        return self._catalog.newest("nvtx", SpecifierSet(">=0.2.11"), self.python.version)

    def _with_basics(self, wheel: Path) -> list[Path]:
        return [wheel, self._catalog.fetch(self.numpy), self._catalog.fetch(self._nvtx)]

    def _name(self, wheels: list[Path]) -> str:
        return fingerprint(file_sha256(wheels[0]), self.python, [path.name for path in wheels], self._pins)

    @cached_property
    def _pins(self) -> Path | None:
        """The workload's packages, resolved once, with no ONNX Runtime among them."""
        if self._runs_user_code:
            # A user's program may well run without these, so they are no reason to stop where they cannot be had.
            with suppress(BadCandidate):
                return self._resolve([*self._packages, *ORT_DEPENDENCIES])
        return self._resolve(self._packages) if self._packages else None

    def _resolve(self, packages: Sequence[str]) -> Path:
        paths = {each: Path(each) for each in packages if each.startswith("/")}
        lines = [f"{'-e ' * paths[p].is_dir()}{paths[p].as_uri()}" if p in paths else p for p in packages]

        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                wanted, overrides = Path(scratch, "wanted.in"), Path(scratch, "overrides.txt")
                wanted.write_text("\n".join([*lines, f"numpy=={self.numpy.version}"]))
                overrides.write_text("\n".join(f"{name}; sys_platform == 'never'" for name in ORT_PACKAGES))
                options = ["--overrides", overrides, "--no-emit-package=numpy", "--no-header", "--no-annotate"]
                pins = uv(
                    self._catalog, "pip", "compile", wanted, "--python", self.python.path, *options, use_index=True
                )
            folder.mkdir()
            (folder / "pins.txt").write_text(pins)

        contents = [file_sha256(path) for path in paths.values() if path.is_file()]
        name = fingerprint(self.python.version, self.numpy.version, lines, contents)
        try:
            return self._catalog.cache.filled("pins", name, fill, checked=True) / "pins.txt"
        except InstallFailed as error:
            raise BadCandidate(f"the workload's packages cannot be installed: {error} Check 'packages'.") from None


def _compile_imports(environment: Environment) -> None:
    """Otherwise the first sample would pay for writing bytecode. A failure here is for that sample to report."""
    command = [str(environment.python), "-I", "-c", "import numpy.random, nvtx, onnxruntime"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    with child(command, env=env, **quiet) as process, suppress(subprocess.TimeoutExpired):
        process.wait(timeout=30)
