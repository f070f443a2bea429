"""What `shrink` returns. `dataclasses.asdict` of it is what `--json` prints."""

from dataclasses import dataclass, field

from ort_bisect.errors import ExitStatus
from ort_bisect.verdict.outcome import Outcome


@dataclass(frozen=True)
class Size:
    stages: int
    nodes: int


@dataclass(frozen=True)
class KeptNode:
    op_type: str
    stage: str
    name: str
    """The node's name in the user's workload, like `stage`. The written files have numbers in their place."""


@dataclass(frozen=True)
class WrittenFile:
    name: str
    bytes: int
    holds: str


@dataclass(frozen=True, kw_only=True)
class Shrunk:
    verdict: str
    """`shrunk`, `none` if there is no regression, or `inconclusive`, which may come with an unconfirmed cut."""
    summary: str
    folder: str | None = None
    """None if nothing was written."""
    files: list[WrittenFile] = field(default_factory=list)
    before: Size
    after: Size | None = None
    nodes: list[KeptNode] = field(default_factory=list)
    trials: int = 0
    """How many cuts were run on the candidates."""
    confirmation: Outcome | None = None
    """The comparison of the written files, on fresh samples."""
    replay: str = ""
    """The command that repeats the comparison."""
    bundle: str = ""
    """The command that packs it."""
    notes: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> ExitStatus:
        return ExitStatus.ANSWERED if self.verdict == "shrunk" else ExitStatus.INCONCLUSIVE
