"""What an issue says of its script."""

from collections.abc import Sequence
from dataclasses import dataclass

from ort_bisect.share.script.source import Script


@dataclass(frozen=True)
class Reproduction:
    script: Script
    printed: Sequence[str] = ()
    """What it printed on the two candidates, fit to be shared. Empty if it was not run."""
    shows_it: bool = False
