"""Everything that shapes a `run`, `compare`, `plan` or `build`, other than the candidates."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, get_args, get_origin


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command line's option of the same name; docs/reference.md is their index.

    A text may stand for a path, a path for a text, and one value for a list of one.
    """

    workload: Path | None = None
    bad_workload: Path | None = None
    command: Sequence[str] = ()
    request: str | None = None
    request_body: Path | None = None
    request_form: str | None = None
    request_headers: Sequence[str] = ()
    """Each as in `Name: value`."""
    request_clients: int | None = None
    request_rate: float | None = None
    figure: str | None = None
    higher_is_better: bool = False
    packages: Sequence[str] = ()
    packages_from: Path | None = None
    data: Path | None = None
    shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    """A size may be a range, as in `"16:256"`."""
    values: Mapping[str, Sequence[float] | str] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By input name. The empty name stands for every generated input."""
    threads: int | None = None
    timeout: float | None = None
    tolerance: float | None = None

    metric: str = "time"
    min_effect: float = 5.0
    fail_on: Sequence[str] = ()
    """The checks that must pass. By default that of `metric`, and `outputs`."""
    find_fix: bool = False
    no_remedies: bool = False
    one_at_a_time: bool = False
    max_builds: int | None = None
    max_time: float | None = None
    """In seconds."""

    device: str | None = None
    python: str | None = None
    cuda_libs: str = "install"
    wheels: Sequence[str] = ()
    archives: Sequence[str] = ()

    releases_only: bool = False
    repo: str | None = field(default_factory=lambda: os.environ.get("ORT_BISECT_REPO"))
    build_command: str | None = None
    build_in: str | None = None
    build_flags: Sequence[str] = ()
    patches: Sequence[Path] = ()
    gcc: str | None = None
    gpu_arch: str | None = None
    full_builds: bool = False
    operators: Sequence[str] = ()
    between: tuple[str, str] | None = None
    evidence: tuple[str, str] | None = None
    scheduler: str | None = None

    db: Path = field(default_factory=lambda: Path(os.environ.get("ORT_BISECT_DB") or "ort-bisect.db"))
    arguments: Sequence[str] = ()
    """The command line that these came from, kept in the store as it was typed."""

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, _as_declared(getattr(self, each.name), each.type))


def _as_declared(value: Any, declared: object) -> object:
    is_text_or_path = isinstance(value, str | os.PathLike)
    if get_origin(declared) is Sequence:
        items = [value] if is_text_or_path else value or ()
        return [_as_declared(item, *get_args(declared)) for item in items]
    if not is_text_or_path:
        return value
    return Path(value) if Path in (declared, *get_args(declared)) else os.fspath(value)
