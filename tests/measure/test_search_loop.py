from collections import Counter

import numpy as np
import pytest

from ort_bisect.change import Change
from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.search import Answer
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_harness.outputs.comparing import Output
from ort_harness.process.measure import Measurement


def search(world, *behaviours, **options):
    line = world.releases(*behaviours)
    world.start([line[0], line[-1]], **options)
    return world.searcher.search(Change(world.goal, line[0], line[-1]), line, needs_ends=True)


def summary(changes):
    return [(str(each.good), str(each.bad), each.answer, each.ratio and round(each.ratio, 2)) for each in changes]


def test_steps_come_largest_first_and_few_trials_before_them_are_installed(world):
    changes = search(world, *[10] * 9, *[13] * 14, *[26] * 9)
    assert summary(changes) == [("1.22", "1.23", Answer.STEPS, 2), ("1.8", "1.9", Answer.STEPS, 1.3)]
    assert len([trial for trial in world.log.ready() if trial.candidate.version.minor < 8]) <= 3


@pytest.mark.parametrize(("last", "answer"), [(10, Answer.NONE), (5, Answer.OPPOSITE)])
def test_without_a_step_one_change_says_why(world, last, answer):
    assert summary(search(world, 10, 10, last)) == [("1.0", "1.2", answer, last / 10)]


def test_a_fix_is_found_when_it_is_asked_for(world):
    assert summary(search(world, 10, 10, 5, 5, find_fix=True)) == [("1.1", "1.2", Answer.STEPS, 0.5)]


def test_a_trial_that_cannot_be_installed_is_stepped_around(world):
    assert summary(search(world, 10, 10, None, 20, 20)) == [("1.1", "1.3", Answer.STEPS, 2)]


def test_a_reversal_is_set_aside(world):
    assert summary(search(world, 10, 40, 20)) == [("1.0", "1.1", Answer.STEPS, 4)]
    assert summary(world.searcher.asides) == [("1.1", "1.2", Answer.OPPOSITE, 0.5)]


def test_a_crash_is_traced(world):
    died = ProcessFailed("stage 'a' died")
    assert summary(search(world, 10, 10, died, died, metric="crash")) == [("1.1", "1.2", Answer.STEPS, None)]


@pytest.mark.parametrize(
    ("ends", "metric", "error", "words"),
    [
        ((10, None), "time", CannotMeasure, "cannot test 1.1: it does not build"),
        ((10, ProcessFailed("it died")), "time", BadRequest, "on 1.1, it died"),
        ((ProcessFailed("it died"),) * 2, "crash", BadRequest, "fails on both ends"),
    ],
)
def test_an_end_that_cannot_be_measured_is_an_error(world, ends, metric, error, words):
    with pytest.raises(error, match=words):
        search(world, *ends, metric=metric)


def test_a_deadline_inside_a_process_ends_the_search_with_an_answer(world):
    assert summary(search(world, 10, OutOfTime())) == [("1.0", "1.1", Answer.OUT_OF_BUDGET, None)]


def test_a_deadline_inside_the_first_block_leaves_the_ratio_of_its_whole_rounds(world):
    world.most_processes = 3
    assert summary(search(world, 10, 20)) == [("1.0", "1.1", Answer.OUT_OF_BUDGET, 2)]


def test_compared_trials_share_blocks_until_each_is_settled(world):
    trials = world.releases(10, 20, 10, 5)
    world.start(trials)
    assert summary(world.searcher.compare(world.goal, trials)) == [
        ("1.0", "1.1", Answer.STEPS, 2),
        ("1.0", "1.2", Answer.NONE, 1),
        ("1.0", "1.3", Answer.OPPOSITE, 0.5),
    ]
    counts = Counter(sample.candidate for sample in world.samples)
    assert counts["1.0"] == max(counts[name] for name in ("1.1", "1.2", "1.3"))


@pytest.mark.parametrize(("time", "answer"), [(20, Answer.STEPS), (5, Answer.OPPOSITE)])
def test_a_large_difference_is_settled_in_ten_processes(world, time, answer):
    trials = world.releases(10, time)
    world.start(trials)
    (change,) = world.searcher.compare(world.goal, trials)
    assert (change.answer, change.interval, len(world.samples)) == (answer, pytest.approx((time / 10,) * 2), 10)


@pytest.mark.parametrize(("second", "answer"), [(1, Answer.NONE), (2, Answer.STEPS)])
@pytest.mark.parametrize("wobble", [0, 2e-7])
def test_outputs_that_repeat_exactly_are_compared_in_ten_processes(world, second, answer, wobble):
    processes = []

    def giving(value):
        def process(plan):
            processes.append(value)
            return Measurement({}, outputs={"y": Output([np.float32([value + wobble * len(processes)])])})

        return process

    trials = world.releases(giving(1), giving(second))
    world.start(trials, metric="output")
    assert world.searcher.compare(world.goal, trials)[0].answer == answer
    assert len(processes) > 20 if wobble else len(processes) == 10


def test_the_first_estimate_rests_on_measured_processes(world):
    line, measured = world.releases(10, 10, 20), []
    world.start([line[0], line[-1]])
    world.sampler.progress.outlook = lambda text: measured.append(len(world.samples))
    world.searcher.search(Change(world.goal, line[0], line[-1]), line, needs_ends=True)
    assert measured[0] > 0


@pytest.mark.parametrize("in_a_short_process", [20, 10])
def test_short_processes_are_used_only_if_they_show_the_slowdown(world, in_a_short_process):
    short = []

    def slow(plan):
        short.append(world.effort.seconds < world.goal.metric.effort.seconds)
        return in_a_short_process if short[-1] else 20

    assert summary(search(world, *[10] * 5, *[slow] * 9)) == [("1.4", "1.5", Answer.STEPS, 2)]
    assert (sum(short) > 2) == (in_a_short_process == 20)
