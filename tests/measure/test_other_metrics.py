"""Leaks, figures that may be zero, and what is said of metrics that nobody asked for."""

from dataclasses import replace

import numpy as np
import pytest

from ort_bisect.commands.other_metrics import other_metric_notes
from ort_bisect.errors import BadRequest
from ort_common.system.shell import quoted
from ort_harness.process.measure import Measurement

USUAL = {"time": 2e6, "p99": 3e6, "cpu": 1e6, "load": 1e8, "first": 2e8, "memory": 1e8, "leak": 0}
ARGUMENTS = ["run", "1.0", "1.1", "--metric", "time", "-w", "my model.onnx"]


def figures(**changed):
    return Measurement(USUAL | changed)


def gaps(result):
    return [(step.last_good, step.first_bad) for step in result.steps]


def notes(world, *behaviours, arguments=ARGUMENTS, **options):
    world.run(*behaviours, **options)
    return list(other_metric_notes(world.changes, world.log.samples(), arguments))


def test_a_flat_metric_names_the_one_that_is_worse_and_the_command(world):
    (note,) = notes(world, figures(), figures(first=1.2e9, cpu=2e6))
    assert note == (
        "Another metric is clearly worse on 1.1 than on 1.0: time to the first result goes from 200 ms to 1.2 s. "
        f"To follow that, run `ort-bisect run 1.0 1.1 -w {quoted('my model.onnx')} --metric first`. "
        "Also, CPU time per item goes from 1 ms to 2 ms (--metric cpu)."
    )


def test_a_programs_own_arguments_stay(world):
    arguments = ["run", "1.0", "1.1", "--metric=time", "--fail-on", "outputs", "--", "app", "--metric", "x"]
    (note,) = notes(world, figures(leak=50_000), figures(), arguments=arguments, find_fix=True)
    assert "better on 1.1 than on 1.0: memory leaked per item goes from 50 kB to 0 B" in note
    assert "`ort-bisect run 1.0 1.1 --metric leak -- app --metric x`" in note


@pytest.mark.parametrize("changed", [{"load": 1.1e8}, {"cpu": 1e5}, {"leak": 900}, {"time": 4e6, "cpu": 2e6}])
def test_nothing_is_said_of_a_small_rise_of_a_fall_or_beside_a_step(world, changed):
    assert notes(world, figures(), figures(**changed)) == []


def test_a_speed_up_that_was_bought_with_a_slower_load_says_so(world):
    (note,) = notes(world, figures(), figures(time=1e6, load=3e8))
    assert "--metric load" in note


def test_noise_raises_no_alarm(world):
    world.run(figures(), figures())
    random, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        samples = [
            replace(sample, figures={key: value * np.exp(0.2 * random.standard_t(3)) for key, value in USUAL.items()})
            for sample in world.log.samples()
        ]
        alarms += len(list(other_metric_notes(world.changes, samples, ARGUMENTS)))
    assert alarms <= 1


def test_a_candidate_that_cannot_keep_the_pace_is_named(world):
    world.workload = replace(world.workload, plan=replace(world.workload.plan, rate=30))
    (note,) = notes(world, figures(rate=30), figures(rate=12))
    assert note.startswith("1.1 keeps up with only 12 of the workload's 30 items a second")


@pytest.mark.parametrize("metric", ["leak", "memory"])
def test_a_steady_leak_is_found_though_the_peak_hardly_moves(world, metric):
    result = world.run(figures(), figures(leak=150), figures(leak=50_000), figures(leak=50_000), metric=metric)
    assert gaps(result) == [("1.1", "1.2")]
    assert "(50 kB against 150 B)" in result.summary


@pytest.fixture
def printing(world):
    world.workload = replace(world.workload, plan=replace(world.workload.plan, figure="(.*)"))
    return lambda *values, **options: world.run(*(figures(printed=each) for each in values), **options)


@pytest.mark.parametrize("values", [(0, 0, 34, 34), (0, -2, 0.001, 0.001)])
def test_a_printed_growth_may_start_from_zero(printing, values):
    assert gaps(printing(*values, metric="memory", figure="(.*)")) == [("1.1", "1.2")]


def test_a_workload_files_figure_leaves_peak_memory_alone_and_no_time_is_negative(printing):
    assert printing(1, 9, metric="memory").verdict == "none"
    with pytest.raises(BadRequest, match="must be zero or more"):
        printing(-1, 9)
