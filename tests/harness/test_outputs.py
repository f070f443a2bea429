import numpy as np
import pytest

from ort_harness.command_output import as_outputs
from ort_harness.outputs import output_changes

VALUES = np.random.default_rng(0).normal(size=1000).astype(np.float32)


def changed(before, after, **tolerances):
    return [each.text for each in output_changes(before, after, **tolerances) if each.beyond_rounding]


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 4e-6), (np.float16, 8e-3)])
def test_ordinary_rounding_passes(dtype, error):
    assert changed({"y": VALUES.astype(dtype)}, {"y": (VALUES + error).astype(dtype)}) == []


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (VALUES, VALUES * 1.001, "max 0.001, mean"),
        (VALUES * 1e-9, VALUES * 2e-9, "max 0.5"),
        (np.append(VALUES, -1e30), np.append(VALUES + 1, -1e30), "differs"),
        (VALUES, VALUES[:10], "shape from [1000] to [10]"),
        (VALUES, np.where(VALUES > 3, np.nan, VALUES), "NaN"),
        (np.array([10**6]), np.array([10**6 + 1]), "differs"),
        (np.array([2**62]), np.array([2**62 + 1]), "differs"),
        (np.array(["cat"]), np.array(["dog"]), "1 of 1"),
    ],
)
def test_a_real_change_is_described(before, after, words):
    (text,) = changed({"y": before}, {"y": after})
    assert words in text


def test_missing_outputs_and_equal_nans():
    assert changed({"y": np.array([np.nan]), "z": VALUES}, {"y": np.array([np.nan])}) == ["is missing"]


def test_a_workload_can_set_its_own_tolerance():
    assert changed({"y": VALUES}, {"y": VALUES * 1.001}, tolerance=0.01) == []


def test_printed_numbers_may_round_but_text_and_counts_may_not():
    printed = as_outputs("class 7: 0.1234567 [1.5, -2e-3]\n")
    assert changed(printed, as_outputs("class 7: 0.1234568 [1.5,  -2e-3]\r\n")) == []
    for other in ("class 8: 0.1234567 [1.5, -2e-3]", "class 7: 0.13 [1.5, -2e-3]", "kind 7: 0.1234567 [1.5, -2e-3]"):
        assert changed(printed, as_outputs(other))


def test_coarse_arithmetic_excuses_no_changed_id():
    assert changed({"y": np.array([101, 29000])}, {"y": np.array([250, 29000])}, floor=0.02)
