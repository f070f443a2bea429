"""The checks of an upgrade and the exit status, over simulated processes."""

import itertools
import math
import random
import sys
from dataclasses import replace

import numpy as np
import pytest

from ort_bisect.check_names import metric_for
from ort_bisect.commands.checking import checked, open_for_checks
from ort_bisect.errors import BadRequest
from ort_bisect.explain.explainer import Explainer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.verdict.checks import check_lines
from ort_bisect.verdict.of_comparison import comparison_result, with_checks
from ort_bisect.verdict.outcome import Outcome
from ort_common.devices import CPU, CUDA
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_harness.outputs.comparing import Output
from ort_harness.plan import Generated, InputPlan, Plan, StagePlan
from ort_harness.process.measure import Measurement

USUAL = {"time": 2e6, "load": 1e9, "memory": 1e9}


def release(output=1.0, **figures):
    def process(plan):
        value = output() if callable(output) else output
        outputs = {} if value is None else {"y": Output([np.float32([value, value * item]) for item in range(3)])}
        return Measurement(USUAL | figures, outputs=outputs)

    return process


def as_outcome(result):
    return Outcome(**vars(result), run=1, metric="", device="cpu", machine={}, settings={})


def upgrades(world, changes):
    explainer = Explainer(world.sampler, None, None)
    return checked(explainer.conclude(changes, most_profiled=0), world.searcher, explainer)


def compare(world, *behaviours, fail_on=(), metric="time"):
    trials = world.releases(*behaviours)
    world.start(trials, fail_on=fail_on, metric=metric_for(metric, fail_on), allow_fallback=True)
    return as_outcome(comparison_result(upgrades(world, world.searcher.compare(world.goal, trials)), world.log))


def lines(outcome):
    return [line for _, line in check_lines(outcome.check_results)]


def test_each_check_has_a_line_that_says_what_it_covered(world):
    outcome = compare(world, release(), release())
    assert (outcome.verdict, outcome.exit_status) == ("none", 0)
    assert lines(outcome) == [
        "speed: time per item is no worse, to within 5%, in 8 rounds: 1.00x (95% interval 0.98 to 1.02)",
        "load: load time is no worse, to within 5%, in 8 rounds: 1.00x (95% interval 0.98 to 1.02)",
        "memory: peak memory is no worse, to within 5%, in 8 rounds: 1.00x (95% interval 0.98 to 1.02)",
        "outputs: the same in 3 of 3 items",
    ]


WORSE = {
    "speed": release(time=4e6),
    "load": release(load=2e9),
    "memory": release(memory=2e9),
    "outputs": release(output=2.0),
}


@pytest.mark.parametrize("worse", WORSE)
@pytest.mark.parametrize("fail_on", [*WORSE, "", "both", "all", "load,memory", "speed,Memory"])
def test_the_status_is_1_exactly_when_a_required_check_fails(world, worse, fail_on):
    required = {"": "speed,outputs", "both": "speed,outputs", "all": ",".join(WORSE)}.get(fail_on, fail_on.lower())
    outcome = compare(world, release(), WORSE[worse], fail_on=fail_on.replace(",", " ").split())
    assert outcome.exit_status == (1 if worse in required else 0)
    assert [line.partition(":")[0] for line in lines(outcome)] == list(WORSE)
    assert any(line.startswith(f"{worse}: failed") for line in lines(outcome)) or worse not in required


@pytest.mark.parametrize("output", [None, random.random, math.nan], ids=["none", "random", "all NaN"])
def test_outputs_that_could_not_have_differed_do_not_pass(world, output):
    outcome = compare(world, release(output), release(output))
    assert (outcome.verdict, outcome.exit_status) == ("inconclusive", 3)
    assert lines(outcome)[3].startswith("outputs: unchecked: ")
    assert compare(world, release(output), release(output), fail_on=["speed"]).exit_status == 0


def test_a_job_that_fails_only_on_outputs_times_nothing(world):
    outcome = compare(world, release(), release(time=9e9), fail_on=["outputs"])
    assert (outcome.exit_status, world.effort.seconds) == (0, 0)
    assert lines(outcome)[0] == "speed: unchecked: not measured (not in --fail-on)"


def test_speed_alone_stands_for_the_metric_that_was_asked(world):
    assert compare(world, release(), WORSE["memory"], metric="memory", fail_on=["speed"]).exit_status == 1
    assert compare(world, release(), WORSE["speed"], metric="memory", fail_on=["speed"]).exit_status == 0
    assert compare(world, release(), WORSE["speed"], metric="memory", fail_on=["speed", "memory"]).exit_status == 1


def test_one_failing_candidate_of_several_fails_the_job_and_is_named(world):
    outcome = compare(world, release(), release(), WORSE["outputs"])
    assert outcome.exit_status == 1
    assert lines(outcome)[3].startswith("outputs: 1.1: the same in 3 of 3 items; 1.2: failed: 'y' changed")


def test_a_crash_that_a_second_try_hides_does_not_pass(world):
    processes, usual = itertools.count(), release()
    outcome = compare(world, usual, lambda plan: ProcessFailed("it died") if next(processes) == 2 else usual(plan))
    assert (outcome.verdict, outcome.exit_status) == ("inconclusive", 3)
    assert lines(outcome)[4] == "failures: unchecked: 1 process failed: it died"


def test_a_crash_in_the_processes_of_a_further_check_does_not_pass(world):
    processes, usual = itertools.count(), release()

    def bad(plan):
        return ProcessFailed("it died") if world.effort.kept_memory and next(processes) == 2 else usual(plan)

    outcome = compare(world, usual, bad, fail_on=["speed", "memory"])
    assert (outcome.exit_status, lines(outcome)[4]) == (3, "failures: unchecked: 1 process failed: it died")


@pytest.mark.parametrize("fail_on", [[], ["outputs"]])
def test_two_sides_that_both_lost_the_gpu_do_not_pass(world, fail_on):
    on_cpu = replace(release()(None), asked={"m": CUDA.providers}, providers={"m": [CPU.provider]})
    outcome = compare(world, on_cpu, lambda plan: replace(on_cpu), fail_on=fail_on)
    assert (outcome.verdict, outcome.exit_status) == ("inconclusive", 3)
    assert lines(outcome)[4] == f"providers: unchecked: stage 'm' did not get {CUDA.provider} on 1.1"


def keeping_outputs_apart(world, then):
    """As a real pipeline does. `then` is the process that collects them."""
    timed = Measurement(USUAL, stages={"m": {"p50": 1, "p90": 1, "p99": 1}})
    return lambda plan: then(plan) if world.effort.checked_items > 1 else timed


def test_a_release_that_always_dies_when_its_outputs_are_collected_fails(world):
    good, bad = (keeping_outputs_apart(world, then) for then in (release(), lambda plan: ProcessFailed("it died")))
    outcome = compare(world, good, bad)
    assert (outcome.verdict, outcome.exit_status) == ("regression", 1)
    assert lines(outcome)[4] == "failures: failed: 2 processes failed: it died"


def test_outputs_that_there_was_no_time_to_collect_are_not_missing(world):
    usual, late = (keeping_outputs_apart(world, then) for then in (release(), lambda plan: OutOfTime()))
    assert compare(world, usual, usual, late).exit_status == 3


@pytest.mark.parametrize(("good_survives", "status"), [(False, 0), (True, 1)])
def test_variants_that_kill_the_good_side_too_are_left_out(world, good_survives, status):
    def dying(plan):
        return ProcessFailed("it died") if plan.stages[0].inputs[0].variants else release()(plan)

    variants = {"batch": Generated("float32", [2], 0, 1, 0)}
    world.workload = replace(
        world.workload, plan=Plan("m", stages=[StagePlan("m", inputs=[InputPlan("x", variants=variants)])])
    )
    sides = (keeping_outputs_apart(world, then) for then in (release() if good_survives else dying, dying))
    assert compare(world, *sides).exit_status == status
    assert any("does not survive" in note for note in world.notes.texts) != good_survives


@pytest.mark.parametrize("check", ["load", "memory"])
def test_a_printed_figure_does_not_stand_in_for_a_check(check):
    asked = Options(command=[sys.executable], fail_on=[check], figure="(.*)", device="cpu")
    with open_for_checks(asked, Progress(), Notes(), []) as (_, _, _, goal):
        assert goal.metric.key == check


def test_a_mistyped_metric_is_refused_where_only_outputs_are_checked():
    asked = Options(metric="memroy", fail_on=["outputs"])
    with pytest.raises(BadRequest, match="no metric"), open_for_checks(asked, Progress(), Notes(), []):
        pass


def test_a_spent_budget_leaves_the_checks_unchecked(world):
    world.most_processes = 4
    outcome = compare(world, release(), release(), fail_on=["all"])
    assert outcome.exit_status == 3
    assert [each.status for each in outcome.check_results[:3]] == ["unchecked"] * 3


@pytest.mark.parametrize(("bad", "status"), [(release(), 0), (WORSE["outputs"], 1), (release(random.random), 3)])
def test_a_run_that_finds_no_step_passes_only_if_the_outputs_do(world, bad, status):
    result = world.run(release(), release(), bad)
    (upgrade,) = upgrades(world, world.changes)
    assert as_outcome(with_checks(result, upgrade, world.log)).exit_status == status


def test_two_workloads_may_give_other_outputs_unless_that_is_required(world):
    for fail_on, status in (((), 0), (["speed", "outputs"], 1)):
        good, bad = world.releases(release(), WORSE["outputs"])
        trials = [good, replace(bad, workload=replace(bad.workload))]
        world.start(trials, fail_on=fail_on, bad_workload="other.onnx")
        result = comparison_result(upgrades(world, world.searcher.compare(world.goal, trials)), world.log)
        assert as_outcome(result).exit_status == status


@pytest.mark.parametrize(
    ("options", "error"),
    [({"fail_on": ["sped"]}, "no check 'sped'"), ({"fail_on": ["speed"], "metric": "crash"}, "measures no speed")],
)
def test_a_check_that_cannot_be_made_is_refused(world, options, error):
    with pytest.raises(BadRequest, match=error):
        compare(world, release(), release(), **options)
