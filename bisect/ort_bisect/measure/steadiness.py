"""Tells whether a program's calls differ between two candidates, or vary by themselves."""

from collections.abc import Callable

from ort_bisect.measure.differences import Process
from ort_bisect.measure.trial import Trial
from ort_harness.process.measure import Measurement


def check_steadiness(one: Process, other: Process, run: Callable[[Trial], Measurement | None]) -> None:
    """`run` gives a further process of a trial, with its outputs."""
