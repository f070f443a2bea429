"""What one process of a program asked of its sessions, and what it got."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class InputSummary:
    """What the hook or the shim says of a call's inputs."""

    digest: int
    """A hash of all of them."""
    frame: int = 0
    """A hash of all that rounding cannot move: names, types, shapes, whole numbers and text."""
    is_constant: bool = False
    """Whether each holds one value throughout, as a warm-up's do."""
    is_whole: bool = True
    """Whether all could be read. Otherwise equal digests do not show equal inputs."""


@dataclass(frozen=True, eq=False)
class Call:
    inputs: InputSummary
    sketch: Sequence[Array]
    """For each input of floats, weighted sums over its blocks. Every value moves one of them."""
    outputs: Mapping[str, Array]


class NotedCall(NamedTuple):
    """The little that is known of every call."""

    inputs: int
    """Their digest."""
    frame: int
    """Of its outputs."""
    size: float
    """The logarithm to base 2 of its outputs' weighted sizes, multiplied."""


@dataclass(frozen=True, eq=False)
class StageCalls:
    """Sessions that are alike are one stage here, since a program may hand a request to any of them."""

    count: int = 0
    """How many succeeded."""
    kept: Sequence[Call] = ()
    raised: Mapping[int, str] = field(default_factory=dict)
    """The errors of the calls that raised, by the digest of their inputs."""
    load_error: str = ""
    """Why a session could not be made."""
    unread: Sequence[str] = ()
    """The outputs whose values could not be read."""
    content: str = ""
    """Its model's size and checksum."""
    is_coarse: bool = False
    """Whether its model computes in half precision or quantises."""
    noted: Sequence[NotedCall] = ()
    """Those that succeeded, kept or not, each session's in order."""
    is_decoder: bool = False


@dataclass(frozen=True, eq=False)
class ResponseField:
    """One part of a service's responses, such as a key of their JSON."""

    items: Sequence[Array | None]
    """By the request's body, its values. None where that response lacks it."""
    precision: float = 0
    """The difference that the last digit of its numbers can make."""
    is_opaque: bool = False
    """Whether it is a digest of bytes, in which rounding cannot be told from a change."""
    varies: bool = False
    """Whether equal requests to one server got other values, as for an id or a timestamp."""


@dataclass(frozen=True, eq=False)
class ProgramCalls:
    stages: Mapping[str, StageCalls]
    has_unwatched_process: bool = False
    """Whether a process loaded ONNX Runtime, and neither the hook nor the shim ran in it."""
    trouble: str = ""
    """Why the hook or the shim could not report all that it saw."""
    responses: Mapping[str, ResponseField] = field(default_factory=dict)
    """Those of a service, by field."""


@dataclass(frozen=True)
class OutputSource:
    """Where an output of a program comes from."""

    program: ProgramCalls
    stage: str
    name: str
