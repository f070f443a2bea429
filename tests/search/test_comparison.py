import math

import numpy as np
import pytest

from ort_bisect.search.comparison import HINT, PROOF, SECOND_OPINION, Judgement, PairComparison

EFFECT = math.log(1.05)


def noisy_pair(random):
    """Of any length, change and spread, with slow processes on both sides."""
    rounds, change = random.integers(1, 40), random.choice([0, 0.03, 0.06, 0.3]) * random.choice([-1, 1])
    noise = random.normal(0, random.choice([0.002, 0.03, 0.1]), (2, rounds)) + (random.random((2, rounds)) < 0.1)
    return noise[0], noise[1] + change


@pytest.mark.parametrize("risk", [PROOF, SECOND_OPINION, HINT])
def test_the_judgement_and_the_interval_always_agree(risk):
    random, seen = np.random.default_rng(0), set()
    for _ in range(300):
        comparison = PairComparison(*noisy_pair(random), EFFECT, risk)
        judgement, (low, high) = comparison.final_judgement, comparison.interval or (-math.inf, math.inf)
        seen.add(judgement)
        assert low <= comparison.change <= high
        if judgement == Judgement.WORSE:
            assert low > EFFECT / 2 - 1e-3
        elif judgement == Judgement.BETTER:
            assert high < -EFFECT / 2 + 1e-3
        elif judgement == Judgement.SAME:
            assert high < EFFECT + 1e-3
        else:
            assert high >= EFFECT and not (low > EFFECT / 2 and comparison.change >= EFFECT)
    assert seen == {Judgement.WORSE, Judgement.BETTER, Judgement.SAME, Judgement.UNDECIDED}


def test_four_rounds_prove_nothing_and_give_no_interval():
    comparison = PairComparison(np.zeros(4), np.ones(4), EFFECT)
    assert (comparison.judgement, comparison.interval) == (Judgement.UNDECIDED, None)


def test_a_slowdown_of_the_smallest_effect_seldom_passes_however_often_one_looks():
    random = np.random.default_rng(0)
    passes = 0
    for before, after in random.normal(0, 0.02, (300, 2, 24)):
        passes += any(PairComparison(before[:n], after[:n] + EFFECT, EFFECT).is_no_worse for n in range(1, 25))
    assert passes <= 0.02 * 300


def test_a_side_that_is_slow_in_half_of_its_processes_seldom_passes():
    random = np.random.default_rng(0)
    passes = 0
    for before, after in random.normal(0, 0.005, (400, 2, 8)):
        after += random.random(8) < 0.5
        passes += any(PairComparison(before[:n], after[:n], EFFECT).is_no_worse for n in range(1, 9))
    assert passes <= 0.01 * 400
