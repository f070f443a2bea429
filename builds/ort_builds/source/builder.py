"""What a search needs from whatever builds its commits."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from ort_builds.index.build_record import BuildRecord
from ort_builds.index.compilation import Compilation
from ort_common.devices import Device


@dataclass(frozen=True)
class BuildSettings:
    python: Path
    device: Device
    build_command: str | None = None
    """A shell command. None for the built-in build, which the remaining fields shape."""
    build_in: str | None = None
    flags: tuple[str, ...] = ()
    patches: tuple[Path, ...] = ()
    versions: tuple[str, ...] = ()
    """The ORT versions at the ends of the search. One compiler and one CUDA are chosen to suit them all."""
    compilation: Compilation | None = None
    """How to compile. None for the way of the newer end's official wheels."""
    gpu_architecture: str | None = None
    """As the user typed it. None for this machine's GPUs."""
    operators: frozenset[str] | None = None
    """Builds are lean, and hold the kernels of these. None for full builds."""
    times_loading: bool = False
    """Whether the code that makes a session is measured too."""


@dataclass(frozen=True)
class BuildOutcome:
    """A wheel, or the first real error."""

    commit: str
    wheel: Path | None = None
    record: BuildRecord | None = None
    error: str | None = None
    log: Path | None = None
    seconds: float = 0
    transient: bool = False
    """The machine was at fault, so a later command should try again."""
    needs_full_build: bool = False
    """It failed for being lean."""


class Builder(Protocol):
    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...

    def kind(self) -> str:
        """A name that is equal for builds that compare with each other."""

    def options(self, kernels: Collection[str]) -> list[str]:
        """The options of `ort-bisect build` that give builds of this kind, with `kernels` added."""

    def slots(self) -> int:
        """How many builds can run at once, those now running included."""

    def cached(self, commit_id: str) -> BuildOutcome | None: ...

    def require(self, kernels: Collection[str]) -> None:
        """From now on, a lean build that lacks any of these is made again."""

    def libraries(self) -> list[Path]:
        """Folders on this machine with the libraries that its wheels were linked against, where it has them."""

    def estimate_seconds(self, builds: int) -> float | None:
        """The wall time of that many more builds. None where nothing is known."""

    def start(self, commit_id: str) -> None: ...

    def running(self) -> set[str]: ...

    def cancel(self, commit_id: str) -> None: ...

    def wait(self) -> list[BuildOutcome]:
        """Block until at least one started build ends. Raises `Unavailable` when no build can succeed."""
