"""ONNX Runtime's commits, read without touching the user's clone."""

from ort_builds.history.repository import UPSTREAM, Commit, Repository

__all__ = ["UPSTREAM", "Commit", "Repository"]
