"""What a kind of finding declares, so that the search, remedies, `shrink` and reports need not know it by name."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from ort_profiles.records import Finding


class Cause(Enum):
    OPERATORS = auto()
    """Which operators run, where, or how fast."""
    SCHEDULING = auto()
    """What runs beside what. No optimiser or choice of kernel can undo it."""
    OUTPUTS = auto()
    OTHER = auto()


@dataclass(frozen=True)
class OperatorCode:
    op_type: str
    nodes: list[str]
    """Those that show it most."""


@dataclass(frozen=True)
class GpuKernel:
    name: str
    related: list[str]
    """The kernels of either side that came or went with it."""


@dataclass(frozen=True)
class GraphRewrite:
    """An optimiser that adds or removes these types of operator."""

    added: list[str]
    removed: list[str]
    nodes: list[str]


@dataclass(frozen=True)
class ChangedOption:
    option: str
    good: str
    bad: str
    stages: list[str]


@dataclass(frozen=True)
class Mechanism:
    """A part of ONNX Runtime that an experiment singled out, such as `arena` or `spinning`."""

    name: str


class SourceArea(Enum):
    STREAMS = auto()
    PLACEMENT = auto()
    """Of nodes on providers."""
    BETWEEN_OPERATORS = auto()


Pointer = OperatorCode | GpuKernel | GraphRewrite | ChangedOption | Mechanism | SourceArea
"""What a finding points at."""


@dataclass(frozen=True, kw_only=True)
class FindingKind:
    name: str
    gain: str | None = None
    """Its name for a change for the better, if that has another."""
    cause: Cause = Cause.OTHER
    points_at: Callable[[Finding], Pointer | None]
    is_vague: bool = False
    """Unless it names operators, it says too little for `shrink` to demand the same finding of a piece."""


def mechanism_of(finding: Finding) -> Mechanism:
    return Mechanism(finding.subject)


def names_in(finding: Finding, *figures: str) -> list[str]:
    """The names that these figures hold, each one or a list. A finding from a bundle may hold anything there."""
    names: list[object] = []
    for value in map(finding.figures.get, figures):
        names += value if isinstance(value, list) else [value]
    return [str(name) for name in names if isinstance(name, str)]
