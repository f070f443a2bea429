"""Which processes run in turns with each other, and what happens when that goes wrong."""

from collections import Counter
from dataclasses import replace

import pytest

from ort_bisect.measure import groups, launcher
from ort_bisect.search import Answer
from ort_harness.errors import ProcessFailed
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement

GIGABYTE = 2**30


def process(time, **more):
    return Measurement({"time": time, "memory": GIGABYTE}, **{"can_take_turns": True, **more})


@pytest.fixture
def sizes(world, monkeypatch):
    """That of each group so far, with 0 last while none is running."""
    sizes, in_turns = [0], launcher.in_turns

    def noting(jobs):
        sizes[-1] = len(jobs)
        try:
            return in_turns(jobs)
        finally:
            sizes.append(0)

    monkeypatch.setattr(launcher, "in_turns", noting)
    monkeypatch.setattr(groups, "free_memory", lambda: 100 * GIGABYTE)
    return sizes


def compare(world, *behaviours, **options):
    pair = world.releases(*behaviours)
    world.start(pair, **options)
    (change,) = world.searcher.compare(world.goal, pair)
    return change


def as_program(world):
    world.workload = replace(world.workload, plan=Plan("program", command=["app"]))


def test_the_first_two_run_alone_and_the_rest_together(world, sizes):
    assert compare(world, process(10), process(10)).answer == Answer.NONE
    assert sizes == [1, 1, 2, 12, 0]
    assert Counter(sample.candidate for sample in world.samples) == {"1.0": 8, "1.1": 8}


@pytest.mark.parametrize(("gigabytes", "largest"), [(9, 4), (4, 2), (3, 1)])
def test_a_group_takes_half_of_the_free_memory_at_most(world, sizes, monkeypatch, gigabytes, largest):
    monkeypatch.setattr(groups, "free_memory", lambda: gigabytes * GIGABYTE)
    assert compare(world, process(10), process(20)).ratio == pytest.approx(2)
    assert max(sizes) == largest


def test_a_workload_that_cannot_share_or_may_not_runs_one_at_a_time(world, sizes):
    assert compare(world, process(10), process(20, can_take_turns=False)).is_step
    assert compare(world, process(10), process(20), one_at_a_time=True).is_step
    assert max(sizes) == 1


def test_a_program_that_downloads_its_model_on_its_first_run_still_takes_turns(world, sizes):
    as_program(world)

    def run(plan):
        return process(10, can_take_turns=len(sizes) > 1)

    assert compare(world, run, run).answer == Answer.NONE
    assert sizes[:3] == [1, 1, 1] and sizes[-2] == 2


def test_a_program_that_fails_only_beside_another_is_not_blamed(world, sizes):
    as_program(world)
    change = compare(world, process(10), lambda plan: ProcessFailed("busy") if sizes[-1] > 1 else process(10))
    assert change.answer == Answer.NONE and not world.log.failures(change.bad)
    assert sizes.count(2) == 2 and "one at a time" in " ".join(world.notes.texts)


def test_a_program_that_does_less_in_turns_runs_alone(world, sizes):
    def dropping_frames(time_alone):
        def run(plan):
            time, calls = (10, 2) if sizes[-1] > 1 else (time_alone, 25)
            return process(time, stages={"detector": {"p50": time, "calls": calls}})

        return run

    as_program(world)
    assert compare(world, dropping_frames(10), dropping_frames(23)).ratio == pytest.approx(2.3)


@pytest.mark.parametrize(("short", "full"), [(20, 10), (12.4, 40), (11.5, 11), (11, 10.3), (13, 11.5)])
def test_a_verdict_is_that_of_full_processes_where_short_ones_differ(world, sizes, short, full):
    change = compare(world, process(10), lambda plan: process(short if world.effort.seconds < 0.1 else full))
    assert (change.is_step, change.ratio) == (full >= 11, pytest.approx(full / 10))


@pytest.mark.parametrize("releases", [2, 8])
def test_one_unlucky_short_process_does_not_let_the_others_pass_a_slowdown_that_they_cannot_see(world, releases):
    unlucky = [20]

    def slow_in_the_long_run(plan):
        return process(20 if world.effort.seconds > 0.1 else unlucky.pop() if unlucky else 10)

    if releases == 2:
        change = compare(world, process(10), slow_in_the_long_run)
    else:
        world.run(*[process(10)] * 3, *[slow_in_the_long_run] * 5)
        (change,) = world.changes
    assert (change.is_step, change.ratio) == (True, pytest.approx(2))


def test_short_processes_give_the_verdict_once_a_further_full_round_agrees_with_them(world, sizes):
    lengths = []

    def slower(plan):
        lengths.append(world.effort.seconds)
        return process(13 if len(lengths) == 1 else 12)

    assert compare(world, process(10), slower).ratio == pytest.approx(1.2)
    assert [length > 0.1 for length in lengths[:5]] == [True, False, True, False, False]


@pytest.mark.parametrize("is_a_program", [False, True])
def test_a_failure_that_comes_once_in_a_group_is_not_forgotten(world, sizes, is_a_program):
    if is_a_program:
        as_program(world)
    failures = [ProcessFailed("it crashed")]
    change = compare(world, process(10), lambda plan: failures.pop() if failures and sizes[-1] > 1 else process(10))
    assert len(world.log.failures(change.bad)) == 1


def test_a_release_that_fails_costs_the_others_of_its_group_nothing(world, sizes):
    runs = Counter()

    def release(number):
        return lambda plan: runs.update([number]) or (ProcessFailed("no") if number == 9 else process(20))

    result = world.run(process(10), *map(release, range(1, 14)))
    assert [(step.last_good, step.first_bad) for step in result.steps] == [("1.0", "1.1")]
    assert runs[9] == 2 and all(runs[n] == len([s for s in world.samples if s.candidate == f"1.{n}"]) for n in (8, 10))


def test_a_function_that_sleeps_keeps_its_waits_on_a_busy_machine(world, sizes, monkeypatch):
    monkeypatch.setattr(launcher.OtherWork, "is_busy", lambda self: True)

    def paced(less_waits):
        return lambda plan: process(less_waits if world.effort.without_waits else 10, sleeps=True, can_take_turns=False)

    assert compare(world, paced(7), paced(9)).answer == Answer.NONE
    assert {sample.value for sample in world.samples} == {10}


def test_a_group_that_met_a_busy_machine_is_taken_again_without_the_waits(world, sizes, monkeypatch):
    monkeypatch.setattr(launcher.OtherWork, "is_busy", lambda self: len(sizes) > 3)

    def slower(plan):
        return process(20 if world.effort.without_waits or len(sizes) < 3 else 90)

    assert compare(world, process(10), slower).is_step
    assert {sample.value for sample in world.samples} == {10, 20}
