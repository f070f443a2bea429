import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from ort_bisect.candidates.candidate import Target
from ort_bisect.cli.trend_table import trend_table
from ort_bisect.narrow.survey import ReleaseSurvey
from ort_bisect.verdict.of_trend import Trend, TrendVerdict
from ort_harness.errors import ProcessFailed
from ort_harness.outputs.comparing import Output
from ort_harness.process.measure import Measurement, Runtime

DIED = ProcessFailed("it died")


def surveyed(world, releases, **options):
    world.start([releases[0], releases[-1]], **options)
    survey = ReleaseSurvey(world.sampler, world.goal, releases)
    survey.run()
    return TrendVerdict(survey).result()


def trend(world, *behaviours, **options):
    return surveyed(world, world.releases(*behaviours), **options)


def steps(result):
    return [(step.last_good, step.first_bad, step.ratio and round(step.ratio, 2)) for step in result.steps]


def giving(output, time=10):
    return Measurement({"time": time}, outputs={"y": Output([np.float32([output])])})


def test_steps_both_ways_are_marked_and_the_newest_of_the_fastest_is_best(world):
    result = trend(world, 10, 10, 30, 30, 10.2, 12)
    assert steps(result) == [("1.1", "1.2", 3), ("1.3", "1.4", 0.34), ("1.4", "1.5", 1.18)]
    assert [each.marks for each in result.candidates] == [[], [], ["slower"], [], ["faster"], ["slower"]]
    assert [each.rank for each in result.candidates] == [1, 1, 3, 3, 1, 2]
    assert [each.value for each in result.candidates] == pytest.approx([10, 10, 30, 30, 10.2, 12])
    assert (result.verdict, result.best) == ("trend", "1.4")
    assert "1.5 runs simulated 1.18 times slower than 1.4" in result.summary


def test_noise_makes_no_step(world):
    random = np.random.default_rng(0)
    result = trend(world, *[lambda plan: 10 * math.exp(random.normal(0, 0.02)) * (1 + (random.random() < 0.1))] * 12)
    assert steps(result) == []


def test_much_noise_is_admitted(world):
    random = np.random.default_rng(0)
    result = trend(world, *[lambda plan: 10 * math.exp(random.normal(0, 0.2))] * 3)
    assert "may share a rank" in " ".join(result.notes)


def test_a_release_that_fails_even_once_is_never_best(world):
    once = itertools.chain([5, DIED], itertools.repeat(5))
    result = trend(world, DIED, DIED, 10, None, lambda plan: next(once))
    assert result.best == "1.2"
    assert [each.marks[:1] for each in result.candidates] == [["fails"], ["fails"], [], ["fails"], ["fails at times"]]
    assert [each.ratio and round(each.ratio, 2) for each in result.candidates] == [None, None, 1, None, 0.5]
    assert "On 1.0 to 1.1, it died." in result.notes


def test_outputs_that_change_and_change_back_are_marked(world):
    result = trend(world, giving(1), giving(2), giving(2), giving(1), giving(3))
    assert [each.marks for each in result.candidates] == [
        [], ["outputs change"], [], ["outputs change back"], ["outputs change"]
    ]  # fmt: skip
    assert [each.outputs_differ for each in result.candidates] == [False, True, True, False, True]
    assert (result.best, result.steps) == ("1.3", [])


def test_a_faster_release_with_other_outputs_is_not_advised(world):
    result = trend(world, giving(1, 10), giving(1, 8), giving(2, 4))
    assert (result.verdict, result.best) == ("trend", "1.1")
    assert "1.2 runs simulated 2.0 times faster than 1.1" in result.summary
    assert result.summary.endswith("but its outputs differ from those of 1.0.")


def test_it_is_advised_where_only_speed_is_asked_for(world):
    result = trend(world, giving(1, 10), giving(1, 8), giving(2, 4), fail_on=["speed"])
    assert result.best == "1.2"
    assert "outputs of 1.2 differ from those of 1.0" in result.summary


def test_no_release_is_advised_on_outputs_that_could_not_be_compared(world):
    numbers = itertools.count()
    result = trend(world, *[lambda plan: giving(next(numbers))] * 3)
    assert result.verdict == "inconclusive"
    assert "Use " not in result.summary and "change from run to run" in result.summary


def test_one_process_a_release_gives_no_rank_and_no_interval(world):
    world.most_processes, chance = 9, random.Random(0)
    result = trend(world, *[lambda plan: 10 * chance.uniform(1, 1.3)] * 9)
    assert [(each.rank, each.interval) for each in result.candidates] == [(None, None)] * 9
    assert (result.best, result.steps, "interval" in result.summary) == (None, [], False)


@pytest.mark.parametrize(
    ("metric", "behaviours"),
    [("crash", [10, DIED, 10, DIED]), ("output", [giving(1), giving(2), giving(1), giving(2)])],
)
def test_a_yes_or_no_metric_has_steps_without_a_size(world, metric, behaviours):
    result = trend(world, *behaviours, metric=metric)
    assert (steps(result), result.best) == ([("1.0", "1.1", None), ("1.1", "1.2", None), ("1.2", "1.3", None)], "1.2")


def test_the_best_by_crashes_is_the_newest_that_runs_whatever_its_outputs(world):
    result = trend(world, giving(1), giving(2), DIED, metric="crash")
    assert (result.best, "outputs of 1.1 differ" in result.summary) == ("1.1", True)


@pytest.mark.parametrize("metric", ["time", "crash"])
def test_random_outputs_are_no_change(world, metric):
    numbers = itertools.count()
    result = trend(world, *[lambda plan: giving(next(numbers))] * 3, metric=metric)
    assert (result.best, [each.marks for each in result.candidates]) == ("1.2", [[], [], []])


def test_outputs_are_judged_by_the_oldest_release_that_runs(world):
    assert trend(world, DIED, giving(1), giving(1), giving(2), metric="output").best == "1.2"


@pytest.mark.parametrize("has_bridge", [True, False])
def test_what_python_changes_is_no_step(world, monkeypatch, has_bridge):
    releases = world.releases(10, 10, 8, 12)
    releases[2:] = [replace(each, python=(3, 13)) for each in releases[2:]]
    world.behaviour["1.1 on 3.13"] = 8
    bridge = Target(releases[1].candidate, (3, 13), world.workload.needs)
    install = world._install
    world._install = lambda target: (
        Runtime(install(target).python.with_name("1.1 on 3.13")) if target == bridge else install(target)
    )
    monkeypatch.setattr(Target, "wheel", property(lambda target: has_bridge and target == bridge))
    result = surveyed(world, releases)
    assert steps(result) == [("1.2", "1.3", 1.5)]
    assert [each.ratio for each in result.candidates] == pytest.approx(
        [1, 1, 1, 1.5] if has_bridge else [1, 1, 0.8, 1.2]
    )
    assert ("1.1 changes by 0.80x" if has_bridge else "No release ran on both") in " ".join(result.notes)


@pytest.mark.parametrize(("processes", "unmeasured"), [(0, 5), (1, 4), (3, 3), (9, 0), (22, 0)])
def test_a_spent_budget_gives_what_is_known_and_says_so(world, processes, unmeasured):
    world.most_processes = processes
    result = trend(world, 10, 10, 20, 20, 20)
    assert result.verdict == "inconclusive"
    assert sum(each.marks == ["not measured"] for each in result.candidates) == unmeasured
    assert result.best == ("1.1" if processes >= 3 * 5 else None)


def test_the_table_has_a_bar_for_each_release_and_one_row_for_those_that_fail(world):
    result = trend(world, DIED, DIED, 1e6, 2e6)
    console = Console(width=100, record=True)
    console.print(
        trend_table(Trend(**vars(result), run=1, metric="time", device="cpu", machine={}, settings={}, unit="ns"))
    )
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in console.export_text().splitlines()[3:-1]]
    assert rows == [
        ["1.0 to 1.1", "", "", "", "", "fails"],
        ["1.2", "1", "1 ms", "1.00", "█" * 9, "best"],
        ["1.3", "2", "2 ms", "2.00", "█" * 18, "2.0x slower"],
    ]


@pytest.mark.parametrize("when_short", [10, 30], ids=["slow only in long processes", "slow in all"])
def test_short_processes_are_samples_of_a_trend_only_if_they_show_what_full_ones_do(world, when_short):
    def slower(plan):
        return when_short if world.effort.seconds < 0.1 else 30

    result = trend(world, DIED, 10, 10, slower, slower)
    assert steps(result) == [("1.2", "1.3", 3)]
    assert {each.value for each in world.samples if (each.candidate, each.purpose) == ("1.3", "trend")} == {30}
