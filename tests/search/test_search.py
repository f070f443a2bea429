import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accuracy import COME_AND_GO, come_and_go_trial, trial
from ort_bisect.search import Block, Observations, Purpose, decide, evidence
from ort_bisect.search.model import WHEEL_COST, Answer, FailureRates
from simulation import FailingWorld, World, flat_line, normal, replay, search, stepped

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def simulate(levels, noise=None, *, seed=0, broken=(), line=None, **limits):
    random = np.random.default_rng(seed)
    world = World(levels, (noise or normal(0.02))(random), frozenset(broken))
    return search(line or flat_line(len(levels) - 1), world, random, **limits), world


def gaps(conclusion):
    return [found.gap for found in conclusion.steps]


@seeded
@given(st.data(), st.integers(1, 300), st.floats(1.15, 6), st.integers(1, 5))
def test_a_step_is_found_as_exactly_as_broken_commits_allow(data, commits, ratio, slots):
    culprit = data.draw(st.integers(1, commits))
    broken = data.draw(st.sets(st.integers(0, commits), max_size=10)) - {0, commits}
    working = set(range(commits + 1)) - broken
    conclusion, _ = simulate(stepped(commits, {culprit: ratio}), seed=culprit, broken=broken, slots=slots)
    assert gaps(conclusion) == [(max(p for p in working if p < culprit), min(p for p in working if p >= culprit))]
    assert conclusion.steps[0].change == pytest.approx(math.log(ratio), abs=0.04)


@seeded
@given(st.integers(1, 600), st.integers(2, 9), st.integers(20, 150))
def test_any_budget_ends_with_a_range_that_holds_the_culprit(culprit, builds, processes):
    conclusion, world = simulate(stepped(600, {culprit: 1.2}), seed=culprit, max_builds=builds, max_processes=processes)
    ((older, newer),) = gaps(conclusion)
    assert older < culprit <= newer
    assert len(world.built) <= builds


@pytest.mark.parametrize(
    "noise", [normal(0.02, drift=0.1), normal(0.02, neighbour=0.5), replay("convnet"), replay("resize_nearest")]
)
def test_real_kinds_of_noise_neither_hide_a_step_nor_make_one(noise):
    for seed in range(8):
        culprit = 1 + 71 * seed
        assert gaps(simulate(stepped(600, {culprit: 1.1}), noise, seed=seed)[0]) == [(culprit - 1, culprit)]
        assert simulate(stepped(600, {}), noise, seed=seed)[0].answer == Answer.NONE


def test_several_steps_come_largest_first_and_a_recovery_is_seen():
    conclusion, _ = simulate(stepped(600, {100: 1.15, 250: 1.5, 500: 0.93}))
    assert gaps(conclusion) == [(249, 250), (99, 100)]
    assert [math.exp(found.change) for found in conclusion.steps] == pytest.approx([1.5, 1.15], rel=0.04)
    (reversal,) = conclusion.reversals
    assert reversal.gap[0] < 500 <= reversal.gap[1]


@pytest.mark.parametrize("cell", [name for name, cell in COME_AND_GO.items() if cell.can_be_told])
def test_what_comes_and_goes_is_never_named(cell):
    assert all(come_and_go_trial(cell, seed).right for seed in range(4))


def test_a_creep_has_no_culprit_even_beside_a_step():
    creep = np.linspace(0, 0.25, 601)
    assert simulate(creep)[0].answer == Answer.CREEP
    conclusion, _ = simulate(creep + stepped(600, {40: 1.3}))
    assert gaps(conclusion) == [(39, 40)]
    assert [found.gap for found in conclusion.creeps] == [(40, 600)]


def test_a_faster_bad_end_is_for_find_fix():
    levels = stepped(50, {20: 0.7})
    assert simulate(levels)[0].answer == Answer.OPPOSITE
    (found,) = simulate(levels, line=flat_line(50, find_fix=True))[0].steps
    assert (found.gap, math.exp(found.change)) == ((19, 20), pytest.approx(0.7, rel=0.04))


def test_a_change_below_the_smallest_effect_is_none_and_costs_no_build():
    conclusion, world = simulate(stepped(600, {300: 1.02}))
    assert (conclusion.answer, world.builds) == (Answer.NONE, 0)


def test_overwhelming_noise_is_inconclusive():
    assert simulate(stepped(600, {300: 1.04}), normal(1.0))[0].answer == Answer.NOISY


def test_weights_save_builds_but_never_convict():
    weights = np.ones(600)
    weights[99] = 5000
    line = flat_line(600, weights=weights)
    assert simulate(stepped(600, {100: 1.2}), line=line)[1].builds == 2
    assert gaps(simulate(stepped(600, {400: 1.2}), line=line)[0]) == [(399, 400)]


def test_a_change_of_python_is_not_a_step_and_hides_none():
    line = flat_line(20, cost=WHEEL_COST, seams=(10,))
    assert simulate(stepped(20, {10: 1.4}), line=line)[0].answer == Answer.NONE
    assert gaps(simulate(stepped(20, {10: 0.7, 15: 1.2}), line=line)[0]) == [(14, 15)]


def test_steering_samples_never_convict():
    step = np.array([[0.0, 0.5], [0.01, 0.51]])
    seen = Observations([Block(Purpose.ENDS, (0, 1), step), Block(Purpose.SEARCH, (0, 1), step)] * 20, {0, 1})
    assert decide(flat_line(1), seen).purpose == Purpose.CONFIRM


def test_looking_after_every_pair_keeps_the_promised_risk():
    random = np.random.default_rng(0)
    series = random.standard_cauchy((300, 100)) * 0.05
    alarms = sum(any(evidence.lies_above_zero(each[:n], 1 / 20) for n in range(1, 101)) for each in series)
    assert 0 < alarms <= 300 / 20


@pytest.mark.parametrize("rate", [1, 0.4])
@pytest.mark.parametrize("find_fix", [False, True])
def test_a_failure_is_traced_even_if_it_comes_only_now_and_then(rate, find_fix):
    for seed in range(15):
        random, culprit = np.random.default_rng(seed), 1 + 6 * seed
        world = FailingWorld(rate * ((np.arange(101) >= culprit) != find_fix), random.random)
        conclusion = search(flat_line(100, outcomes=FailureRates(), find_fix=find_fix), world, random)
        assert gaps(conclusion) == [(culprit - 1, culprit)]


@pytest.mark.parametrize("broken", [range(20), range(560, 601), [0, 1, 600]])
@pytest.mark.parametrize("culprit", [25, 400, 555])
def test_ends_that_do_not_build_are_stepped_around(broken, culprit):
    conclusion, world = simulate(stepped(600, {culprit: 1.2}), broken=broken)
    assert gaps(conclusion) == [(culprit - 1, culprit)]
    assert world.builds < 22


@pytest.mark.parametrize("seed", [10, 21, 48])
def test_a_commit_whose_first_processes_met_a_busy_machine_is_not_taken_for_an_undone_step(seed):
    assert trial("ort-bisect", "10% / 2%, neighbour", seed).right
