"""What went wrong in a process, and whether that is what went wrong in another."""

from ort_harness.failure.likeness import Failure, describe_exit, shortened

__all__ = ["Failure", "describe_exit", "shortened"]
