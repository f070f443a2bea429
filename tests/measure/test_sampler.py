from dataclasses import replace

import numpy as np
import pytest

from ort_bisect.measure.differences import Process
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.metrics import NAMES, load_metric
from ort_bisect.measure.trial import Sides
from ort_bisect.search import Purpose
from ort_common.devices import CPU, CUDA
from ort_harness.errors import ProcessFailed, ProcessHung
from ort_harness.outputs.comparing import Output
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.measure import Measurement


def block(world, trials, **options):
    world.start(trials, **options)
    return world.sampler.block(world.goal.metric, trials, Purpose.SEARCH, trials[0])


def in_turn(*behaviours):
    queue = list(behaviours)
    return lambda plan: queue.pop(0) if len(queue) > 1 else queue[0]


def test_each_round_runs_every_trial_once_in_an_order_of_its_own(world):
    trials = world.releases(10, 20, 40)
    world.start(trials)
    for _ in range(10):
        values = world.sampler.block(world.goal.metric, trials, Purpose.SEARCH, trials[0])
        assert np.exp(values) == pytest.approx(np.array([[10, 20, 40]] * 2))
    rounds = [tuple(sample.candidate for sample in world.samples[at : at + 3]) for at in range(0, 60, 3)]
    assert {tuple(sorted(each)) for each in rounds} == {("1.0", "1.1", "1.2")}
    assert len(set(rounds)) > 1
    assert [sample.block for sample in world.samples] == [number for number in range(1, 11) for _ in range(6)]


def test_one_release_can_be_tried_with_several_settings(world):
    (release,) = world.releases(lambda plan: 10 * plan.queue_depth)
    settings = {depth: replace(world.workload, plan=Plan("deeper", queue_depth=depth)) for depth in (3, 4, 5)}
    trials = [replace(release, workload=each, suffix=f" (depth {depth})") for depth, each in settings.items()]
    block(world, trials)
    assert {sample.candidate: sample.value for sample in world.samples} == {
        "1.0 (depth 3)": 30,
        "1.0 (depth 4)": 40,
        "1.0 (depth 5)": 50,
    }


def test_a_failed_process_is_recorded_and_taken_again(world):
    values = block(world, world.releases(in_turn(ProcessFailed("a fluke"), 10)))
    assert np.exp(values).ravel() == pytest.approx([10, 10])
    assert [(sample.value, sample.error) for sample in world.samples] == [(None, "a fluke"), (10, None), (10, None)]


@pytest.mark.parametrize(("failure", "tries"), [(ProcessFailed("died"), 2), (ProcessHung("hung"), 1)])
def test_a_trial_that_keeps_failing_is_given_up(world, failure, tries):
    (trial,) = world.releases(failure)
    assert block(world, [trial]) is None
    assert (world.log.why_untestable(trial), len(world.samples)) == (failure, tries)


def test_a_failure_is_the_value_of_the_crash_metric(world):
    assert block(world, world.releases(10, ProcessFailed("died")), metric="crash").tolist() == [[0, 1], [0, 1]]


def test_outputs_are_judged_against_the_reference(world):
    trials = world.releases(
        *(Measurement({}, outputs={"y": Output([np.float32([value])])}) for value in (1, 1.000001, 2))
    )
    assert block(world, trials, metric="output").tolist() == [[0, 0, 1], [0, 0, 1]]


def test_a_rate_counts_as_worse_when_it_falls(world):
    world.workload = replace(world.workload, plan=Plan("rate", figure="(.*)", higher_is_better=True))
    values = block(world, world.releases(Measurement({"printed": 100}), Measurement({"printed": 50})))
    assert values[0, 1] > values[0, 0]
    assert world.goal.metric.ratio(values[0, 1] - values[0, 0]) == pytest.approx(0.5)


def test_a_lost_provider_is_measured_only_where_that_is_allowed(world):
    world.workload = replace(world.workload, plan=Plan("gpu", stages=[StagePlan("infer", providers=[CUDA.provider])]))
    trials = world.releases(
        Measurement({"time": 10}, providers={"infer": [CPU.provider]}, asked={"infer": [CUDA.provider]})
    )
    assert block(world, trials) is None
    assert block(world, trials, allow_fallback=True).shape == (2, 1)
    assert world.notes.texts == [f"On 1.0, stage 'infer' did not get {CUDA.provider}."]


@pytest.mark.parametrize("name", [name for name in NAMES if isinstance(load_metric(name), FigureMetric)])
def test_each_metric_reads_its_own_figures(world, name):
    figures = {"time": 1, "p99": 2, "load": 4, "memory": 8, "gpu_memory": 16, "cpu": 32, "first": 64, "leak": 128}
    figures |= {"first_token": 256, "next_token": 512}
    (trial,) = world.releases(10)
    value = load_metric(name).value(Process(trial, Measurement(figures)), Sides(trial, trial), None)
    assert value == {**figures, "memory": 24}[name.replace("-", "_")]
