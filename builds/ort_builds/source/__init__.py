"""A commit becomes a wheel, by the user's build command or the built-in build."""

from ort_builds.source.builder import Builder, BuildOutcome, BuildSettings
from ort_builds.source.local import LocalBuilder

__all__ = ["BuildOutcome", "BuildSettings", "Builder", "LocalBuilder"]
