"""Everything that the user asks of a build, in a form that can be sent to another machine."""

import os
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ort_builds.cache.entries import file_sha256, fingerprint
from ort_builds.errors import BadCandidate
from ort_builds.index.compilation import Compilation, official_compilation
from ort_builds.nvidia.gpus import gpus_to_build_for
from ort_builds.source.builder import BuildSettings
from ort_common.devices import Device
from ort_common.sentences import HIDDEN
from ort_common.system.shell import split_words

REVISION = 3
"""Raise this when a change to how commits are built changes their wheels."""


@dataclass(frozen=True)
class Recipe:
    device: Device
    build_command: str | None = None
    scripts: tuple[str, ...] = ()
    """Checksums of the scripts that the build command names, so that an edit builds anew."""
    build_in: str | None = None
    flags: tuple[str, ...] = ()
    patches: tuple[tuple[str, bytes], ...] = ()
    gpu_architectures: tuple[int, ...] = ()
    driver: int | None = None
    """Unknown where the builds are for another machine."""
    versions: tuple[Version, ...] = ()
    compilation: Compilation | None = None
    """None where the version is unknown. Any compiler then does."""
    operators: frozenset[str] | None = None
    times_loading: bool = False

    @classmethod
    def of(cls, settings: BuildSettings) -> "Recipe":
        if settings.build_command is not None:
            check_build_command(
                settings.build_command, shapes_built_in=bool(settings.build_in or settings.flags or settings.patches)
            )
            return cls(settings.device, settings.build_command, _script_checksums(settings.build_command))
        if HIDDEN in (settings.build_in, *settings.flags):
            raise BadCandidate(f"in place of {HIDDEN}, give the value with which the other wheels were built.")
        architectures: tuple[int, ...] = ()
        driver = None
        if settings.device.needs_cuda:
            architectures, driver = gpus_to_build_for(settings.flags, settings.gpu_architecture)
        versions = tuple(sorted(filter(None, map(minor_version, settings.versions))))
        official = official_compilation(versions[-1], settings.device) if versions else None
        return cls(
            settings.device,
            build_in=settings.build_in,
            flags=settings.flags,
            patches=tuple((patch.name, _read_patch(patch)) for patch in settings.patches),
            gpu_architectures=architectures,
            driver=driver,
            versions=versions,
            compilation=settings.compilation or official,
            operators=settings.operators,
            times_loading=settings.times_loading and settings.operators is not None,
        )

    @property
    def is_lean(self) -> bool:
        return self.operators is not None

    @property
    def has_assertions(self) -> bool:
        return not self.compilation or self.compilation.assertions

    def requiring(self, kernels: Collection[str]) -> "Recipe":
        return self if self.operators is None else replace(self, operators=self.operators | set(kernels))

    def options(self, python: str) -> list[str]:
        """The options of `ort-bisect build` that give this recipe, except `--operators`."""
        between = ["--between", str(self.versions[0]), str(self.versions[-1])] if self.versions else []
        named = {
            "--device": self.device.name,
            "--gpu-arch": ",".join(map(str, self.gpu_architectures)),
            "--python": python,
            "--gcc": self.compilation and str(self.compilation),
            "--metric": "load" if self.times_loading else None,
            "--build-command": self.build_command,
            "--build-in": self.build_in,
        }
        return [
            *(word for name, value in named.items() if value for word in (name, value)),
            *between,
            *(f"--build-flag={flag}" for flag in self.flags),
            *(f"--patch={name}" for name, _ in self.patches),
        ]

    def kind(self, toolchain: dict[str, str]) -> str:
        """A name that is equal for wheels that compare with each other.

        `versions`, `driver` and the compiler that was asked for count only through the toolchain. The operators do
        not count: leaving a kernel out changes none of the others.
        """
        patches = [content for _, content in self.patches]
        built_in = (self.build_in, self.flags, patches, self.gpu_architectures, self.has_assertions)
        build = (self.build_command, self.scripts) if self.build_command else built_in
        return fingerprint(REVISION, self.device.name, toolchain, build, self.is_lean, self.times_loading)


def operator_option(operators: Collection[str] | None, more: Collection[str]) -> list[str]:
    return [] if operators is None else ["--operators", ",".join(sorted({*operators, *more}))]


def check_build_command(command: str, *, shapes_built_in: bool) -> None:
    if not command.strip():
        raise BadCandidate("--build-command is empty. Give a command, or leave it out for the built-in build.")
    if command == HIDDEN:
        raise BadCandidate(f"in place of {HIDDEN}, give --build-command the command that built the other wheels.")
    if shapes_built_in:
        raise BadCandidate(
            "--build-in, build flags and patches shape the built-in build, which --build-command replaces. "
            "Put them in the build command."
        )


def minor_version(text: str) -> Version | None:
    try:
        version = Version(text)
    except InvalidVersion:
        return None
    return Version(f"{version.major}.{version.minor}")


def _script_checksums(command: str) -> tuple[str, ...]:
    words: list[str] = []
    with suppress(ValueError):
        words = list(shlex.shlex(command, posix=True, punctuation_chars=True))
        words += split_words(command)
    paths = sorted({Path(os.path.expandvars(os.path.expanduser(word))) for word in words})  # noqa: PTH111
    return tuple(file_sha256(path) for path in paths if _is_script(path))


def _is_script(path: Path) -> bool:
    """Only scripts count, since the other files that a command names may be logs, which change with every build."""
    with suppress(OSError):
        if path.is_absolute() and path.is_file():
            with path.open("rb") as file:
                return file.read(2) == b"#!" or path.suffix in (
                    ".sh",
                    ".bash",
                    ".py",
                    ".mk",
                    ".patch",
                    ".bat",
                    ".cmd",
                    ".ps1",
                )
    return False


def _read_patch(patch: Path) -> bytes:
    try:
        return patch.read_bytes()
    except OSError as error:
        raise BadCandidate(f"cannot read the patch {patch}: {error.strerror}.") from None
