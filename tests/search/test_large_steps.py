import math

import numpy as np
import pytest

from accuracy import LARGE_STEPS, PATCHES, large_steps_trial
from ort_bisect.search import evidence
from ort_bisect.search.comparison import PROOF
from ort_bisect.search.model import WHEEL_COST, Answer
from simulation import World, flat_line, normal, search, stepped

MIN_EFFECT = math.log(1.05)


def among_releases(levels, *, seed=0, spread=0.01, broken=(), max_processes=math.inf, **more):
    random = np.random.default_rng(seed)
    world = World(levels, normal(spread)(random), frozenset(broken))
    line = flat_line(len(levels) - 1, cost=WHEEL_COST, checks_later=True, patches=PATCHES, **more)
    return search(line, world, random, max_processes=max_processes), world


def gaps(conclusion):
    return [found.gap for found in conclusion.steps]


@pytest.mark.parametrize(("ratio", "find_fix"), [(1.5, False), (20, False), (0.5, True)])
def test_a_large_step_anywhere_among_30_releases_takes_under_40_processes(ratio, find_fix):
    for first_bad in range(1, 30):
        conclusion, world = among_releases(stepped(29, {first_bad: ratio}), seed=first_bad, find_fix=find_fix)
        (step,) = conclusion.steps
        assert (step.gap, math.exp(step.change)) == ((first_bad - 1, first_bad), pytest.approx(ratio, rel=0.04))
        assert step.interval[0] < step.change < step.interval[1]
        assert world.processes < 40


@pytest.mark.parametrize("cell", [name for name, cell in LARGE_STEPS.items() if cell.ratios])
def test_noise_leads_to_no_wrong_release(cell):
    trials = [large_steps_trial(cell, seed) for seed in range(3)]
    assert all(each.right for each in trials)


def test_a_further_step_is_found_or_else_mentioned():
    assert gaps(among_releases(stepped(29, {9: 2.4, 23: 1.12}))[0]) == [(8, 9), (22, 23)]
    conclusion, _ = among_releases(stepped(29, {9: 20, 23: 1.1}))
    assert (gaps(conclusion), conclusion.unsettled) == ([(8, 9)], ((22, 23),))


def test_noise_that_could_hide_a_further_step_is_admitted():
    assert among_releases(stepped(29, {9: 20}))[0].unseen_below == 0
    assert among_releases(stepped(29, {9: 20}), spread=0.15)[0].unseen_below > math.log(1.15)


def test_a_step_that_one_later_release_undoes_is_not_the_answer():
    assert gaps(among_releases(stepped(29, {5: 2, 22: 0.5, 23: 2}))[0]) == [(22, 23)]


@pytest.mark.parametrize("seed", range(5))
def test_one_quick_release_is_measured_again_before_it_passes_for_an_outlier(seed):
    conclusion, _ = among_releases(stepped(29, {5: 1.2, 24: 1 / 1.2, 25: 1.2}), seed=seed, spread=0.02)
    assert gaps(conclusion) == [(24, 25)]


def test_a_large_creep_is_no_step():
    assert among_releases(np.linspace(0, 0.5, 30))[0].answer == Answer.CREEP


def test_broken_releases_and_a_change_of_python_are_stepped_around():
    conclusion, _ = among_releases(stepped(29, {10: 3, 20: 2}), broken={19, 20}, seams=(10,))
    assert gaps(conclusion) == [(18, 21)]


@pytest.mark.parametrize("processes", range(8, 26, 3))
def test_a_spent_budget_leaves_a_range_that_holds_the_step(processes):
    conclusion, _ = among_releases(stepped(29, {9: 2}), max_processes=processes)
    assert conclusion.steps or (conclusion.answer, processes) == (Answer.OUT_OF_BUDGET, 8)
    assert all(older < 9 <= newer for older, newer in gaps(conclusion))


@pytest.mark.parametrize("modes", [(0, 0), (0, 0.9)])
def test_two_that_are_alike_seldom_stand_apart_however_often_one_looks(modes):
    random = np.random.default_rng(0)
    series = random.normal(0, 0.3 if modes == (0, 0) else 0.02, (1000, 2, 16)) + random.choice(modes, (1000, 2, 16))
    alarms = sum(
        any(evidence.precedence_bound(*both[:, :n], PROOF) > MIN_EFFECT for n in range(1, 17)) for both in series
    )
    assert alarms <= 10
