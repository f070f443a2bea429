import math

import pytest

from ort_bisect.explain.run_time_findings import sessions_explain_requests


@pytest.mark.parametrize(
    ("requests", "calls", "is_explained"),
    [(1.5, 4, True), (20, 1.2, True), (0.5, 0.3, True), (2, 1.01, False), (1.5, 0.8, False)],
)
def test_calls_explain_requests_only_if_they_moved_the_same_way(requests, calls, is_explained):
    assert sessions_explain_requests(lambda _: (1, calls), math.log(requests), math.log(1.05)) == is_explained
