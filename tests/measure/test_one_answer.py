"""An answer's figures agree with each other, and a spent budget still gives what is known."""

import itertools
import random
import time

import numpy as np
import pytest

from ort_bisect.budget import Budget
from ort_bisect.explain.output_findings import output_findings
from ort_bisect.search import Purpose
from ort_bisect.verdict.of_comparison import Upgrade, comparison_result
from ort_bisect.verdict.tables import about_stages_alone, side_by_side
from ort_builds.cache import machine_lock
from ort_harness.errors import OutOfTime
from ort_harness.outputs.comparing import Output
from ort_harness.process.measure import Measurement
from ort_profiles.records import Row


def noisy(seed, *times, spread=0.04):
    dice = random.Random(seed)
    return [lambda plan, time=time: time * dice.lognormvariate(0, spread) for time in times]


@pytest.mark.parametrize("processes", [40, 10_000])
@pytest.mark.parametrize("times", [(10, 10, 10), (10, 10, 13, 13)])
def test_the_headline_the_row_and_the_candidates_give_one_ratio(world, times, processes):
    world.most_processes = processes
    result = world.run(*noisy(1, *times))
    change, levels = world.changes[0], {each.name: each.ratio for each in result.candidates}
    (row,) = side_by_side(change, world.log).rows
    assert (row.ratio, row.interval) == (change.ratio, change.interval)
    assert row.bad / row.good == pytest.approx(row.ratio)
    assert levels[change.bad.label] / levels[change.good.label] == pytest.approx(row.ratio)


def test_a_row_holds_figures_that_were_seen_where_processes_have_two_modes(world):
    modes = itertools.cycle([110, 102, 110, 102, 110])
    world.run(lambda plan: next(modes), 120)
    (row,) = side_by_side(world.changes[0], world.log).rows
    assert row.bad == pytest.approx(120, rel=0.005)


def test_a_sum_of_figures_has_a_row_of_its_own(world):
    world.run(*(Measurement({"memory": 100, "gpu_memory": on_gpu}) for on_gpu in (100, 200)), metric="memory")
    rows = side_by_side(world.changes[0], world.log).rows
    assert [(row.name, round(row.ratio, 2)) for row in rows] == [
        ("in all", 1.5),
        ("resident memory", 1),
        ("GPU memory", 2),
    ]


def test_a_stage_that_is_slower_alone_is_not_denied():
    rows = [Row("all", "ns", 5e6, 9e6, 1.8, (1.7, 1.9)), Row("a", "ns", 2e5, 2.3e5, 1.15, (1.1, 1.2), alone=True)]
    assert about_stages_alone(rows).startswith("Run alone, the stages account for at most 40 µs of the 4 ms")


@pytest.mark.parametrize("processes", range(14, 60, 4))
def test_a_spent_budget_gives_the_narrowest_range_that_is_known(world, processes):
    world.most_processes = processes
    result = world.run(*noisy(processes, *[100] * 5, *[118] * 3, spread=0.004))
    ((older, newer),) = [(int(step.last_good[2:]), int(step.first_bad[2:])) for step in result.steps]
    assert older < 5 <= newer
    if any(sample.purpose == Purpose.CONFIRM for sample in world.samples):
        assert (older, newer) == (4, 5)


def test_time_is_kept_for_the_why():
    budget = Budget(None, 100)
    budget.reserve(10)
    assert budget.seconds_left == pytest.approx(90, abs=5)
    budget.reserve(1000)
    assert budget.seconds_left == pytest.approx(75, abs=5)


def test_the_budget_covers_waiting_for_the_machine(world):
    trials = world.releases(10)
    world.start(trials, max_time=0.05)
    with machine_lock.building(), pytest.raises(OutOfTime):
        world.sampler.block(world.goal.metric, trials, Purpose.SEARCH, trials[0])
    assert time.monotonic() >= world.sampler.budget.deadline


def test_outputs_that_vary_on_the_newer_release_alone_do_not_pass_a_comparison(world):
    def giving(value):
        return lambda plan: Measurement({"time": 1}, outputs={"y": Output([np.float32([value()])])})

    line = world.releases(giving(lambda: 1), giving(random.random))
    world.start(line)
    (change,) = world.searcher.compare(world.goal, line)
    assert output_findings(change, world.sampler) == []
    result = comparison_result([Upgrade.checked(change, world.log)], world.log)
    assert (result.verdict, result.checks["speed"], result.checks["outputs"]) == (
        "inconclusive",
        "none",
        "inconclusive",
    )
    assert "only on 1.1" in " ".join(world.notes.texts)
