"""Processes that are too slow to end, that print warnings, or that outlast the budget."""

import time
from contextlib import suppress

import numpy as np
import pytest

from ort_bisect.budget import Budget
from ort_bisect.measure import output_runs
from ort_bisect.measure.differences import Process
from ort_bisect.measure.essential import EndFails
from ort_bisect.narrow.survey import ReleaseSurvey
from ort_bisect.verdict import wording
from ort_bisect.verdict.of_trend import TrendVerdict
from ort_common.sentences import say
from ort_harness.errors import OutOfTime, StillComputing
from ort_harness.outputs.comparing import Output
from ort_harness.process.measure import Measurement

SLOW = StillComputing(say("it was still computing"), {"time": 150})


def warning(*texts):
    return Measurement({"time": 1}, outputs={"y": Output([np.float32([1])])}, warnings=list(texts))


def test_a_search_finds_a_release_that_never_ends_and_gives_a_lower_bound(world):
    result = world.run(1, 1, 1, SLOW, SLOW, SLOW)
    assert result.summary == "1.3 runs simulated over 100 times slower than 1.2."
    assert [step.interval for step in result.steps] == [None]
    assert not any(level.interval for level in result.candidates if level.name >= "1.3")
    assert not any(sample.value for sample in world.samples if sample.candidate >= "1.3")


@pytest.mark.parametrize(("order", "words"), [((1, SLOW), "slower"), ((SLOW, 1), "faster")])
def test_a_comparison_gives_a_lower_bound(world, order, words):
    trials = world.releases(*order)
    world.start(trials)
    (change,) = world.searcher.compare(world.goal, trials)
    assert wording.verdict(change, world.log) == f"1.1 runs simulated over 100 times {words} than 1.0."


def test_a_trend_gives_a_lower_bound(world):
    trials = world.releases(1, 1, SLOW)
    world.start([trials[0], trials[-1]])
    survey = ReleaseSurvey(world.sampler, world.goal, trials)
    survey.run()
    result = TrendVerdict(survey).result()
    assert result.best == "1.1"
    assert any("On 1.2, it was still computing, so its time per item is over 100 times" in n for n in result.notes)


def test_a_bound_that_shows_no_change_is_no_pass(world):
    assert world.run(1, SLOW, min_effect=100_000).verdict == "inconclusive"
    with pytest.raises(EndFails, match="still computing"):
        world.run(149, SLOW)


def test_a_busy_loop_is_a_failure_where_those_are_sought(world):
    result = world.run(1, 1, SLOW, metric="crash")
    assert result.summary == "1.2 fails to run simulated, unlike 1.1."
    assert "On 1.2, it was still computing" in result.notes[0]


def test_a_new_warning_is_traced_to_its_release(world):
    old, new = warning("Node 'a_1' is slow"), warning("Node 'b' is slow", "Removing initializer 'w'")
    assert world.run(old, old, old, old, old, new, new, new, metric="output").verdict == "none"
    assert world.notes.texts == [
        "On 1.5, ONNX Runtime prints a warning that it does not on 1.4: \"Removing initializer 'w'\""
    ]


@pytest.mark.parametrize("metric", ["time", "crash", "output"])
def test_a_comparison_quotes_a_new_warning_and_passes(world, metric):
    trials = world.releases(warning(), warning("No kernel"))
    world.start(trials, metric=metric)
    (change,) = world.searcher.compare(world.goal, trials)
    assert not change.is_step
    assert [note for note in world.notes.texts if note.endswith('"No kernel"')]


def test_the_deadline_outlasts_an_inner_block_that_catches_it():
    budget = Budget(None, 0.05)
    with pytest.raises(OutOfTime), budget.interrupting():
        with suppress(OutOfTime), budget.interrupting():
            time.sleep(60)
        time.sleep(60)


def test_the_deadline_cuts_short_the_copying_of_models(world, monkeypatch):
    monkeypatch.setattr(output_runs, "measure_rounding", lambda *_: time.sleep(60))
    (trial,) = world.releases(1)
    world.start([trial], max_time=0.05)
    with pytest.raises(OutOfTime):
        world.sampler.outputs.measure_rounding(world.goal.metric, Process(trial, warning()))
