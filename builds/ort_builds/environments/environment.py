"""A wheel becomes a cached environment. All of a command's environments share the same other packages."""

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
from packaging.version import Version

from ort_builds.cache.entries import COMPLETE, file_sha256, fingerprint
from ort_builds.cache.inventory import is_intact, recent_sha256
from ort_builds.credentials import CredentialMask
from ort_builds.errors import BadCandidate, Untestable
from ort_builds.index.catalog import Catalog
from ort_builds.index.wheels import Wheel
from ort_builds.installing.layers import OVERRIDES, Layer, cached_environment, cached_layer, link_layers
from ort_builds.installing.pythons import Python
from ort_builds.installing.uv import InstallFailed, install, uv
from ort_builds.user_packages.environment import is_environment
from ort_builds.user_packages.packages import UsersPackages
from ort_common import system
from ort_common.children import run_child
from ort_common.system.layout import ORT_BINARIES, SITE_PACKAGES, python_in
from ort_common.system.shell import quoted

# What the wheels have required since 1.12. Only ONNX Runtime's Python tools import these, so only users' code can.
ORT_DEPENDENCIES = ("coloredlogs", "flatbuffers", "packaging", "protobuf", "sympy")
FIRST_WITH_NUMPY_2 = Version("1.19")
LIST_OF_PACKAGES = re.compile(r"(?:-r|--requirement)[ =]*(.+)|([^@]+\.(?:txt|in|toml|lock))")


@dataclass(frozen=True)
class Environment:
    root: Path

    @property
    def python(self) -> Path:
        return python_in(self.root)

    def is_intact(self) -> bool:
        """Whether its files are as they were installed. This is quick, since it reads only those that were touched."""
        return is_intact(self.root)

    def binaries(self, pattern: str) -> list[Path]:
        return sorted(self.root.glob(f"{ORT_BINARIES}/{pattern}"))


class Environments:
    def __init__(
        self,
        catalog: Catalog,
        python: Python,
        packages: Sequence[str] = (),
        *,
        runs_user_code: bool = False,
        users: UsersPackages | None = None,
        oldest: Version | None = None,
    ) -> None:
        """`oldest` is the oldest ONNX Runtime that will be installed."""
        _refuse_lists(packages)
        self.python, self._catalog, self._packages, self._runs_user_code = python, catalog, packages, runs_user_code
        # Older releases crash with numpy 2. None of them runs on Python 3.13, which numpy 1 does not support.
        self._can_have_numpy_1 = python.version < (3, 13)
        self._needs_numpy_1 = bool(self._can_have_numpy_1 and oldest and oldest < FIRST_WITH_NUMPY_2)
        self._users = users.resolve(python, prefers_numpy_1=self._needs_numpy_1) if users else None
        self._at_hand = self._users.versions if self._users else {}
        self.users_numpy = self._at_hand.get("numpy")
        asked = (re.fullmatch(r"numpy\s*([<>=~!][^;]*)", each) for each in packages)
        self._asked_numpy = ",".join(found[1] for found in asked if found)
        self._layers: list[Layer] = []

    @property
    def numpy_version(self) -> str:
        return str(self._numpy.version if self._numpy else self.users_numpy)

    @property
    def replaces_numpy_2(self) -> bool:
        """Whether numpy 1 replaces the user's numpy 2, which an old release cannot run with."""
        has_numpy_2 = Version(self.users_numpy or "1").major > 1
        return has_numpy_2 and self._needs_numpy_1 and not self._asked_numpy

    def layers(self) -> list[Layer]:
        """Every package except ONNX Runtime. The first call installs them."""
        self._layers = self._layers or self._install_layers()
        return self._layers

    def create(self, wheel: Path) -> Environment:
        layers = self.layers()

        def fill(root: Path) -> None:
            install(self._catalog, root, "--no-deps", "--python", root, wheel.as_uri())
            link_layers(root, layers)
            _compile_imports(Environment(root))

        self._discard_if_added_to(self._catalog.cache.entry("environments", self._name(wheel)))
        try:
            return Environment(cached_environment(self._catalog, self.python, self._name(wheel), fill))
        except InstallFailed as error:
            raise Untestable(f"{wheel.name} cannot be installed: {error}") from None

    def repair(self, wheel: Path, *, with_layers: bool = True) -> bool:
        """Read every file of the wheel's environment, and make it again, at the same path, if one is damaged.

        Call this before blaming a candidate. True means that what was measured there says nothing about it.
        The layers may hold gigabytes, and all candidates share them, so a comparison can do without reading those.
        """
        wheel, cache = self._catalog.mended(wheel), self._catalog.cache
        layers = self.layers() if with_layers else []
        folders = [cache.entry("environments", self._name(wheel)), *(each.cache_entry for each in layers)]
        damaged = [folder for folder in folders if folder and cache.discard_if_damaged(folder)]
        if damaged:
            self._layers = []
            self.create(wheel)
        return bool(damaged)

    def _discard_if_added_to(self, root: Path) -> None:
        """A package that an earlier workload installed there would hide the layers' own, on this candidate alone."""
        with self._catalog.cache.lock(root):
            if len(list(root.glob(f"{SITE_PACKAGES}/*.dist-info"))) > 1:
                (root / COMPLETE).unlink(missing_ok=True)

    def _install_layers(self) -> list[Layer]:
        basics = [self._catalog.fetch(wheel) for wheel in (self._numpy, self._nvtx) if wheel]
        users = [self._users.layer()] if self._users else []
        pins = self._pins

        def fill(root: Path) -> None:
            options = ("--no-deps", "--python", root)
            if basics:
                install(self._catalog, root, *options, *(path.as_uri() for path in basics))
            if pins:
                with tempfile.TemporaryDirectory() as scratch:
                    wanted = Path(scratch, "pins.txt")
                    wanted.write_text(CredentialMask(self._packages).unmasked(pins.read_text("utf-8")), "utf-8")
                    install(self._catalog, root, *options, "-r", wanted, use_index=True)

        name = fingerprint(self.python, [path.name for path in basics], pins)
        try:
            return [cached_layer(self._catalog, self.python, name, fill), *users]
        except InstallFailed as error:
            raise _cannot_install(error) from None

    @cached_property
    def _numpy(self) -> Wheel | None:
        """The wheel to install, or None if the user's own numpy is used."""
        if self.users_numpy and not self._asked_numpy and not self.replaces_numpy_2:
            return None
        allowed = self._asked_numpy or ("<2" if self._can_have_numpy_1 else ">=2")
        return self._catalog.newest("numpy", SpecifierSet(allowed), self.python.version)

    @cached_property
    def _nvtx(self) -> Wheel | None:
        """None on macOS, for which it has no wheel."""
        if system.NAME == "macOS":
            return None
        return self._catalog.newest("nvtx", SpecifierSet(">=0.2.11"), self.python.version)

    def _name(self, wheel: Path) -> str:
        return fingerprint(
            recent_sha256(wheel), wheel.name, self.python, [(each, each.commands) for each in self.layers()]
        )

    @cached_property
    def _pins(self) -> Path | None:
        """The workload's packages, resolved once, with no ONNX Runtime among them."""
        if self._runs_user_code and (lacking := [name for name in ORT_DEPENDENCIES if name not in self._at_hand]):
            # A user's program may well run without these, so they are no reason to stop where they cannot be had.
            with suppress(BadCandidate):
                return self._resolve([*self._packages, *lacking])
        return self._resolve(self._packages) if self._packages else None

    def _resolve(self, packages: Sequence[str]) -> Path:
        """A file of pins. Packages that the user has keep their versions if they can, and are then left out."""
        paths = {each: Path(each) for each in packages if Path(each).is_absolute()}
        lines = [_requirement_for(paths[each]) if each in paths else each for each in packages]
        at_hand = [f"{name}=={version}" for name, version in self._at_hand.items()]

        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                wanted, overrides, earlier = (Path(scratch, name) for name in ("wanted.in", "overrides.txt", "old.txt"))
                wanted.write_text("\n".join([*lines, f"numpy=={self.numpy_version}"]), "utf-8")
                overrides.write_text(OVERRIDES, "utf-8")
                earlier.write_text("\n".join(at_hand), "utf-8")
                options = ["--overrides", overrides.as_uri(), "--no-emit-package=numpy", "--no-header", "--no-annotate"]
                options += ["--python", str(self.python.path), f"--output-file={earlier}"]
                pins = uv(self._catalog, "pip", "compile", wanted, *options, use_index=True)
            pins = CredentialMask(self._packages).masked(pins)
            folder.mkdir()
            (folder / "pins.txt").write_text("\n".join(pin for pin in pins.splitlines() if pin not in at_hand), "utf-8")

        contents = [file_sha256(path) for path in paths.values() if path.is_file()]
        name = fingerprint(self.python.version, self.numpy_version, lines, contents, *at_hand)
        try:
            return self._catalog.cache.filled("pins", name, fill, checked=True) / "pins.txt"
        except InstallFailed as error:
            raise _cannot_install(error) from None


def _requirement_for(path: Path) -> str:
    return f"-e {path.as_uri()}" if path.is_dir() else path.as_uri()


def _cannot_install(error: InstallFailed) -> BadCandidate:
    return BadCandidate(f"the workload's packages cannot be installed: {error} Check --package and 'packages'.")


def _refuse_lists(packages: Sequence[str]) -> None:
    for each in packages:
        listed = LIST_OF_PACKAGES.fullmatch(each)
        # A package's name may end like a file's, as zc.lock's would.
        is_list = listed and (listed[1] or each.endswith(".txt") or Path(each).is_file())
        if is_list or is_environment(Path(each)):
            path = quoted(listed[1] if listed and listed[1] else each)
            raise BadCandidate(f"'{each}' is not one package. In its place, give --packages-from {path}")


def _compile_imports(environment: Environment) -> None:
    """Write the bytecode now, so that the first sample does not pay for it. That sample reports any failure."""
    command = [str(environment.python), "-I", "-c", "import numpy.random, onnxruntime, nvtx"]
    with suppress(subprocess.TimeoutExpired):
        run_child(command, env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"}, timeout=30)
