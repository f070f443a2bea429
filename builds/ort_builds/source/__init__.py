"""A commit becomes a wheel, by the user's build command or the built-in build."""

from ort_builds.source.builder import Builder, BuildOutcome, BuildSettings

__all__ = ["BuildOutcome", "BuildSettings", "Builder"]
