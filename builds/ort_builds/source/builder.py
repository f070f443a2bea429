"""What a search needs from whatever builds its commits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self


@dataclass(frozen=True)
class BuildSettings:
    python: Path
    device: str
    build_command: str | None = None
    """A shell command. None for the built-in build, which the remaining fields shape."""
    build_in: str | None = None
    flags: tuple[str, ...] = ()
    patches: tuple[Path, ...] = ()
    shared_library: bool = False
    versions: tuple[str, ...] = ()
    """The ORT versions at the ends of the search. One compiler and one CUDA are chosen to suit them all."""


@dataclass(frozen=True)
class BuildOutcome:
    """A wheel, or the first real error."""

    commit: str
    wheel: Path | None
    library: Path | None
    error: str | None
    log: Path | None
    seconds: float
    transient: bool = False
    """The machine was at fault, so a later command should try again."""


class Builder(Protocol):
    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...

    def slots(self) -> int:
        """How many builds can run at once, those now running included."""

    def cached(self, commit_id: str) -> BuildOutcome | None: ...

    def estimate_seconds(self, builds: int) -> float | None:
        """The wall time of that many more builds. None where nothing is known."""

    def start(self, commit_id: str) -> None: ...

    def running(self) -> set[str]: ...

    def cancel(self, commit_id: str) -> None: ...

    def wait(self) -> list[BuildOutcome]:
        """Block until at least one started build ends. Raises `Unavailable` when no build can succeed."""
