"""Which differences between two servers' responses count."""

import base64
import json

import pytest

from ort_harness.outputs.responses import field_changes
from ort_harness.service.responses import response_fields


def changes(before, after, **more):
    """Each side is the responses to one request, sent again and again."""
    sides = ([each if isinstance(each, bytes) else json.dumps(each).encode() for each in s] for s in (before, after))
    return {each.name: each.text for each in field_changes(*(response_fields(side, 1) for side in sides), **more)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"y": [0.25, 0.123456789]}, {"y": [0.25, 0.123456799]}),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"y": 1}, {"y": 0.99999994}),
        ({"y": [0.5, 0.0124]}, {"y": [0.5001, 0.0125]}),
        ([["cat", 0.123456789]], [["cat", 0.123456799]]),
        ({"ort": "1.20.1", "took": "12 ms"}, {"ort": "1.21.0", "took": "31 ms"}),
        ({"inferenceMs": 1, "timings": {"model": 0.0}}, {"inferenceMs": 4, "timings": {"model": 0.01}}),
        ({"p": "0.123456789", "best": "cat (0.5123)"}, {"p": "0.123456799", "best": "cat (0.5124)"}),
        (b"cat 0.123456789 in 12 ms", b"cat 0.123456799 in 31 ms"),
        (b'data: {"p": 0.123456789}\n\ndata: [DONE]\n', b'data: {"p": 0.123456799}\n\ndata: [DONE]\n'),
        (b"", b""),
    ],
)
def test_rounding_and_what_is_incidental_do_not(before, after):
    assert not changes([before], [after])


@pytest.mark.parametrize(
    ("before", "after", "field", "text"),
    [
        ({"y": [0.25, 0.5]}, {"y": [0.25, 0.6]}, "y[]", "relative difference"),
        ({"y": [0.25, 0.5]}, {"y": [0.25, None]}, "y[]", "NaN"),
        ({"ids": [100_000_001]}, {"ids": [100_000_002]}, "ids[]", "was 100000001 and is 100000002"),
        ({"boxes": [{"label": "cat"}]}, {"boxes": [{"label": "dog"}]}, "boxes[].label", "was 'cat' and is 'dog'"),
        ({"boxes": [{"x": 1.5}]}, {"boxes": [{"x": 1.5}] * 2}, "boxes[].x", "changed shape"),
        ({"a": 1, "b": 1}, {"a": 1}, "b", "is missing"),
        ({"a": 1.5}, {"a": "error"}, "a", "changed type"),
        ({"p": "0.5"}, {"p": "0.7"}, "p's numbers", "relative difference"),
        ({"text": "Due 2024-03-05"}, {"text": "Due 2024-08-05"}, "text's dates and times", "is '2024-08-05'"),
        ({"text": "05.03.2024"}, {"text": "05.08.2024"}, "text's dates and times", "is '05.08.2024'"),
        ({"words": [{"start_time": 1.5}]}, {"words": [{"start_time": 2.5}]}, "words[].start_time", "relative"),
        (b"cat 0.5", b"cat 0.7", "the body's numbers", "relative difference"),
        (b"\x89PNG\0", b"\x89PNG\1", "the body", "differs"),
    ],
)
def test_results_do(before, after, field, text):
    assert text in changes([before], [after])[field]


def test_what_varies_by_itself_is_left_out_and_hides_nothing():
    before = [{"id": "a", "label": "cat at 03:04:05"}, {"id": "b", "label": "cat at 03:04:06"}]
    after = [{"id": "c", "label": "dog at 03:04:08"}, {"id": "d", "label": "dog at 03:04:09"}]
    assert list(changes(before, after)) == ["label"]


def test_a_field_that_varies_on_one_side_only_differs():
    cat, dog = {"label": "cat"}, {"label": "dog"}
    assert changes([cat, cat], [cat, dog]) == {"label": "is no longer the same for equal requests"}


def test_where_the_sessions_differ_by_rounding_they_speak_for_bytes_and_widen_the_tolerance():
    before, after = (
        [{"audio": base64.b64encode(bytes([last]) * 99).decode(), "p": p}] for last, p in ((0, 0.51234), (1, 0.51334))
    )
    assert list(changes(before, after)) == ["audio", "p"]
    assert not changes(before, after, rounding=1e-3)
