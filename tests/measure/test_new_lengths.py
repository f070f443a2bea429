"""A decoder's cost at new lengths, over simulated processes. `tests/commands/test_decoders.py` has real ones."""

import itertools

import pytest

from ort_bisect.candidates.candidate import Needs
from ort_bisect.measure.workload import Workload
from ort_harness.plan import DecoderPlan, Plan, StagePlan
from ort_harness.process.measure import Measurement


def release(step=100, new=0, disturbed=0):
    """`new` is added at a new length. Its first `disturbed` processes are slow while they are cold."""
    processes = itertools.count()

    def process(plan):
        cold = step + new + 900 * (next(processes) < disturbed)
        return Measurement({"time": 1000 + 8 * step, "first_token": 1000, "next_token": step, "at_new_lengths": cold})

    return process


@pytest.fixture(autouse=True)
def decoder(world):
    world.workload = Workload(Plan("m", stages=[StagePlan("m", "m.onnx", decoder=DecoderPlan("ids", 8))]), Needs())


def steps(changes):
    return [(str(each.bad), each.goal.figure.key) for each in changes if each.is_step]


def test_each_candidate_of_a_comparison_is_judged_by_its_own_rise(world):
    later = release(110, new=900), release(new=40), release(400), release(new=40, disturbed=2)
    trials = world.releases(release(), *later)
    world.start(trials)
    changes = world.searcher.compare(world.goal, trials)
    assert steps(changes) == [("1.1", "at_new_lengths"), ("1.3", "next_token")]
    assert [each.goal.figure.key for each in changes[1::2]] == ["next_token", "next_token"]


def test_a_search_finds_the_release_where_nothing_else_is_slower(world):
    world.run(release(), release(), release(new=900), release(new=900))
    assert steps(world.changes) == [("1.2", "at_new_lengths")]


def test_it_hides_no_step_of_the_next_token(world):
    world.run(release(), release(new=2000), release(300, new=2000))
    assert steps(world.changes) == [("1.2", "next_token")]
    assert "a token at a new length seems to take" in " ".join(world.notes.texts)
