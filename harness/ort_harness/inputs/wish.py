"""What the user asks of one input."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class InputWish:
    """The workload file's keys for an input, with the command line's options laid over them."""

    seed: int
    source: str | None = None
    """An earlier stage's output, as `stage.output`."""
    files: Sequence[str] = ()
    shape: Sequence[int | str] | None = None
    range: tuple[float, float] | None = None
    value: str | Sequence[float | str] | None = None
