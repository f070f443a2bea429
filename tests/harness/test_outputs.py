import numpy as np
import pytest

from ort_harness.errors import BadWorkload
from ort_harness.outputs.comparing import HALF_PRECISION_TOLERANCE as COARSE
from ort_harness.outputs.comparing import TF32_TOLERANCE, Output, measured_tolerance, output_changes, require_comparable
from ort_harness.outputs.printed_lines import describe_difference
from ort_harness.program.printed import as_outputs

RANDOM = np.random.default_rng(0)
VALUES, OTHERS = RANDOM.normal(size=(2, 1000)).astype(np.float32)
ROW = np.array([[310, 220, 620, 600, 0.95, 0]], np.float32)
ROWS = np.column_stack([RANDOM.uniform(200, 640, (50, 4)), RANDOM.uniform(0.3, 1, 50), RANDOM.integers(0, 80, 50)])


def y(*items, **more):
    return {"y": Output([np.asarray(item) for item in items], **more)}


def changed(before, after, **tolerances):
    return [each.text for each in output_changes(before, after, **tolerances) if each.beyond_rounding]


def with_column(rows, column, value):
    rows = rows.copy()
    rows[0, column] = value
    return rows


@pytest.mark.parametrize("shape", [(2,), (10,), (1000,), (50, 6), (1, 16, 30, 30)])
@pytest.mark.parametrize("scale", [1e-3, 1, 300])
@pytest.mark.parametrize(
    ("dtype", "error", "floor"),
    [(np.float32, 4e-6, 0), (np.float16, 8e-3, 0), (np.float32, 8e-3, COARSE), (np.float32, 2e-3, TF32_TOLERANCE)],
)
def test_ordinary_rounding_passes(shape, scale, dtype, error, floor):
    random = np.random.default_rng(1)
    values, errors = random.normal(size=shape), random.normal(size=shape)
    errors *= error / np.abs(errors).max()
    for shaped in (lambda each: each, lambda each: np.maximum(each, 0)):
        before, after = (y((scale * shaped(side)).astype(dtype)) for side in (values, values + errors))
        assert changed(before, after, floor=floor) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([3.5, -2, 1e-7], [3.5, -2, -2e-6]),
        (100 * np.eye(8) + 1e-6 * VALUES[:64].reshape(8, 8), 100 * np.eye(8) + 1e-6 * OTHERS[:64].reshape(8, 8)),
        (np.append(VALUES, -1e30), np.append(VALUES + 4e-6, -1e30)),
    ],
)
def test_values_near_zero_may_round_beside_ordinary_ones(before, after):
    assert changed(y(np.float32(before)), y(np.float32(after))) == []


def test_quantised_values_may_tip_by_a_step_and_labels_may_not():
    steps = RANDOM.integers(0, 255, 1000, np.uint8)
    assert changed(y(steps), y(steps + (steps < 3)), floor=COARSE) == []
    assert changed(y(steps % 20), y(steps % 20 + (steps == 3)), floor=COARSE)
    assert changed(y([101, 29000]), y([102, 29000]), floor=COARSE)


@pytest.mark.parametrize("rows", [ROW, ROWS, ROWS.reshape(1, -1)], ids=["one row", "rows", "flat"])
@pytest.mark.parametrize("box_error", [0, 1e-3, 0.2])
@pytest.mark.parametrize(("column", "old", "new"), [(4, 0.95, 0.01), (5, 0, 7)], ids=["score", "class"])
def test_a_detectors_boxes_hide_neither_score_nor_class(rows, box_error, column, old, new):
    before = with_column(np.float32(rows), column, old)
    rounded = before + np.float32(box_error) * (before > 100)
    assert changed(y(before), y(rounded), floor=COARSE) == []
    for layout in (np.asarray, np.transpose):
        assert changed(y(layout(before)), y(layout(with_column(rounded, column, new))), floor=COARSE)


@pytest.mark.parametrize("scale", [0.01, 1, 10])
@pytest.mark.parametrize(("values", "masks"), [(1, 1), (7, 1), (1000, 1), (10, 990)])
def test_a_masks_value_hides_nothing(scale, values, masks):
    one, other = (np.float16([*(scale * side[:values]), *[-65504] * masks]) for side in (VALUES, OTHERS))
    assert changed(y(one), y(other))


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (VALUES, VALUES * 1.001, "max 0.001, mean"),
        (VALUES * 1e-9, VALUES * 2e-9, "max 0.5"),
        (np.append(VALUES, -1e30), np.append(VALUES + 1, -1e30), "differs"),
        (VALUES, VALUES[:10], "shape from [1000] to [10]"),
        (VALUES, np.where(VALUES > 3, np.nan, VALUES), "NaN"),
        (np.float32(1), np.float32(2), "max 0.5"),
        ([10**6], [10**6 + 1], "differs"),
        ([2**62], [2**62 + 1], "differs"),
        ([1e200, 1.0], [2e200, 1.0], "differs"),
        (["cat"], ["dog"], "1 of 1"),
    ],
)
def test_a_real_change_is_described(before, after, words):
    (text,) = changed(y(before), y(after))
    assert words in text


def test_missing_outputs_and_equal_nans():
    assert changed(y([np.nan, 1]) | {"z": Output([VALUES])}, y([np.nan, 1])) == ["is missing"]


def test_only_the_items_that_both_sides_ran_are_compared():
    assert changed(y(VALUES, OTHERS, VALUES), y(VALUES, OTHERS)) == []
    assert changed(y(VALUES, OTHERS, VALUES), y(VALUES, VALUES))[0].endswith("first in item 2")


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        (y([np.nan, np.nan]), "'y' is all NaN"),
        (y([np.inf, np.nan]) | {"z": Output([VALUES])}, "'y' is all NaN"),
        (as_outputs("score NaN"), "all NaN"),
        (y(np.zeros((0, 6))), "no outputs"),
        (as_outputs("\n"), "no outputs"),
        ({}, "no outputs"),
    ],
)
def test_outputs_that_could_not_have_differed_do_not_agree(outputs, words):
    with pytest.raises(BadWorkload, match=words):
        require_comparable(outputs, outputs)


@pytest.mark.parametrize("outputs", [y([np.nan, 0.0]), y([np.nan], [1.0]), y([0]), as_outputs("cat")])
def test_one_real_value_can_be_compared(outputs):
    require_comparable(outputs, outputs)


def test_a_workload_can_set_its_own_tolerance():
    assert changed(y(VALUES), y(VALUES * 1.001), tolerance=0.01) == []


def test_printed_numbers_may_round_but_text_and_counts_may_not():
    printed = as_outputs("class 7: 0.1234567 [1.5, -2e-3]\n")
    assert changed(printed, as_outputs("class 7: 0.1234568 [1.5,  -2e-3]\r\n")) == []
    for other in ("class 8: 0.1234567 [1.5, -2e-3]", "class 7: 0.13 [1.5, -2e-3]", "kind 7: 0.1234567 [1.5, -2e-3]"):
        assert changed(printed, as_outputs(other))
    assert changed(as_outputs("p 0.123 error 1e-8"), as_outputs("p 0.124 error 3e-7")) == []
    assert changed(as_outputs("[0.5 7.]"), as_outputs("[0.6 7.]"))


@pytest.mark.parametrize("lines", [1, 20])
@pytest.mark.parametrize("memory", ["52428.0", "52430.0"])
def test_a_large_printed_number_hides_no_other(lines, memory):
    before = as_outputs("score 0.95 rss_kb 52428.0\n" * lines)
    assert changed(before, as_outputs(f"score 0.95 rss_kb {memory}\n" * lines)) == []
    assert changed(before, as_outputs(f"score 0.94 rss_kb {memory}\n" * lines))


def test_rows_that_rounding_swaps_excuse_no_error_in_the_others():
    measured = {"y": measured_tolerance(y(VALUES)["y"], y(VALUES[[1, 0, *range(2, 1000)]])["y"])}
    assert changed(y(VALUES), y(VALUES * np.float32(1.0005)), measured=measured)
    assert changed(y(VALUES), y(np.float32([VALUES[0] + 1e-3, *VALUES[1:]])), measured=measured) == []


def test_class_labels_are_not_taken_for_float8():
    labels = np.float32(np.arange(300) % 15)
    assert changed(y(labels), y(np.where(np.arange(300) == 12, 15, labels)), floor=COARSE)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (["took 0.7 s", "cat 0.91", "dog 0.2"], 'differs: line 3, "dog 0.2", is new'),
        (["took 0.7 s", "fox 0.91"], 'differs: line 2 was "cat 0.91" and is "fox 0.91"'),
        (["took 0.5000001 s", "cat 0.5"], 'differs: line 2 was "cat 0.91" and is "cat 0.5"'),
    ],
)
def test_the_first_differing_lines_are_shown(new, expected):
    assert describe_difference(["took 0.5 s", "cat 0.91"], new) == expected


def test_a_long_line_is_shown_around_its_difference():
    text = describe_difference(["a" * 500 + " cat " + "b" * 500], ["a" * 500 + " dog " + "b" * 500])
    assert " cat " in text and " dog " in text and len(text) < 300
