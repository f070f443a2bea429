"""Which of a decoder's figures a search follows."""

from types import SimpleNamespace

import pytest

from ort_bisect.measure.metrics.time import METRIC as TIME
from ort_bisect.measure.phases import by_phase


def rounds_with(**ratios):
    def sample(noise, ratios):
        return SimpleNamespace(value=1, figures={key: noise * ratio for key, ratio in ratios.items()})

    rounds = [(sample(100, dict.fromkeys(ratios, 1)), sample(noise, ratios)) for noise in (99, 100, 101, 100, 98, 102)]
    return SimpleNamespace(rounds=lambda *sides: rounds)


@pytest.mark.parametrize(
    ("first_token", "next_token", "time", "followed"),
    [(1, 3, 2, "next_token"), (3, 1, 2, "first_token"), (1.5, 1, 4, "time")],
)
def test_what_has_risen_most_is_followed(first_token, next_token, time, followed):
    metric = by_phase(["first_token", "next_token"], TIME, TIME)
    log = rounds_with(first_token=first_token, next_token=next_token, time=time)
    while other := metric.overtaken_by("good", "bad", log, 0.05):
        metric = other
    assert metric.key == followed
