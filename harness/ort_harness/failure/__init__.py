"""What went wrong in a process, and whether that is what went wrong in another."""

from ort_harness.failure.likeness import Failure, describe_exit, shortened, with_package_advice

__all__ = ["Failure", "describe_exit", "shortened", "with_package_advice"]
