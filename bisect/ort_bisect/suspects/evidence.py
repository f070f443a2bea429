"""What is known of a change that can tell its commit from the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ort_profiles.records import Finding


@dataclass(frozen=True)
class Evidence:
    findings: Sequence[Finding] = ()
    settings: Sequence[Mapping[str, Any]] = ()
    """Those of the remedies, best first."""
    error: str = ""
    """What the failing side reports."""
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By operator, the words that tell which of its kernel's paths the nodes take, such as `nearest`."""
