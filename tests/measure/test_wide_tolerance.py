"""A measured tolerance must leave a check that could have failed."""

from types import SimpleNamespace

import numpy as np
import pytest

from ort_bisect.candidates.candidate import Needs
from ort_bisect.measure.differences import Process
from ort_bisect.measure.rounding import hidden_by_rounding
from ort_bisect.measure.workload import Workload
from ort_harness.outputs.comparing import Output, measured_tolerance, output_changes
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement


def noisy(items, noise, seed):
    """An output whose every value rounding has moved, as in a deep quantised model."""
    exact = np.random.default_rng(0).normal(size=(items, 32, 64))
    moved = exact + np.random.default_rng(seed).normal(0, noise, exact.shape)
    return Output(list(moved.astype(np.float32)), coarse=True)


@pytest.mark.parametrize(("noise", "is_a_change"), [(0.11, False), (0.17, True)])
def test_an_error_within_each_items_tolerance_shows_over_all_items(noise, is_a_change):
    exact = noisy(6, 0, 0)
    measured = {"y": measured_tolerance(exact, noisy(6, 0.1, 1))}
    (change,) = output_changes({"y": exact}, {"y": noisy(6, noise, 2)}, measured=measured)
    assert change.beyond_rounding == is_a_change
    assert change.figures["mean"] < measured["y"]["mean"]


@pytest.mark.parametrize(
    ("items", "rounding", "difference", "hidden"),
    [(1, 0.1, 0.1, ["y"]), (6, 0.4, 0.4, ["y"]), (6, 0.1, 0.1, []), (1, 0.1, 1e-6, [])],
)
def test_a_difference_that_only_a_wide_tolerance_excuses_is_no_pass(items, rounding, difference, hidden):
    exact = noisy(items, 0, 0)
    tolerances = {"y": measured_tolerance(exact, noisy(items, rounding, 1))}
    trial = SimpleNamespace(workload=Workload(Plan("w"), Needs(), tolerances=tolerances))
    sides = (Process(trial, Measurement({}, outputs={"y": each})) for each in (exact, noisy(items, difference, 2)))
    assert hidden_by_rounding(*sides) == hidden
