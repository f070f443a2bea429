"""The answer is the change that BAD has, whatever else came and went on the way."""

import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.change import Change
from ort_bisect.errors import BadRequest
from ort_bisect.explain.output_findings import output_findings
from ort_bisect.narrow.releases import over_releases
from ort_bisect.search import Answer
from ort_builds.history import Commit
from ort_harness.errors import BadWorkload, ProcessFailed
from ort_harness.outputs.comparing import Output
from ort_harness.process.measure import Measurement

OWN, OTHER = ProcessFailed("the If node wants one element"), ProcessFailed("name the providers")
HANG = math.inf


def gaps(result):
    return [(step.last_good, step.first_bad) for step in result.steps]


def giving(**outputs):
    return Measurement({}, outputs={name: Output([np.float32([value])]) for name, value in outputs.items()})


def followed(world):
    return [sorted(change.goal.followed_outputs) for change in world.changes]


@pytest.mark.parametrize("place", range(1, 6))
@pytest.mark.parametrize("passing", [OWN, OTHER])
def test_a_fault_that_goes_away_is_not_blamed(world, passing, place):
    behaviours = [1] * 7 + [OWN] * 2
    behaviours[place] = passing
    assert gaps(world.run(*behaviours, metric="crash")) == [("1.6", "1.7")]


def test_faults_that_were_met_on_the_way_are_mentioned(world):
    result = world.run(1, OWN, OWN, OWN, 1, OTHER, OTHER, OWN, metric="crash")
    assert gaps(result) == [("1.4", "1.7")]
    assert "1.5, 1.6 were skipped for another fault: name the providers." in result.notes
    assert "1.1 fails to run simulated, unlike 1.0. That is undone later." in result.notes


def test_the_fix_that_lasts_is_found(world):
    assert gaps(world.run(OWN, 1, 1, 1, 1, OWN, 1, metric="crash", find_fix=True)) == [("1.5", "1.6")]


def test_a_good_end_with_another_fault_gives_way_to_the_first_release_that_runs(world):
    result = world.run(OTHER, OTHER, OTHER, 1, 1, 1, OWN, OWN, metric="crash")
    assert gaps(result) == [("1.5", "1.6")]
    assert "The first release that runs the workload is 1.3" in world.notes.texts[0]


def test_a_good_end_that_cannot_be_timed_names_the_first_release_that_can(world):
    with pytest.raises(BadRequest, match=r"The first release that runs it is 1\.3"):
        world.run(OTHER, OTHER, OTHER, 1, 1, 2)


def test_two_faults_with_no_release_between_them_are_an_error(world):
    with pytest.raises(BadRequest, match="fails on both ends"):
        world.run(OTHER, OTHER, OWN, OWN, metric="crash")


@pytest.mark.parametrize("seed", range(5))
def test_a_crash_in_one_process_of_twenty_is_traced(world, seed):
    dice = random.Random(seed)
    rare = [lambda plan: OWN if dice.random() < 0.05 else 1] * 2
    assert gaps(world.run(1, 1, *rare, metric="crash")) == [("1.1", "1.2")]


@pytest.mark.parametrize(("processes", "words"), [(math.inf, "136 processes"), (62, "60 processes")])
def test_none_says_which_rate_of_failure_it_excludes(world, processes, words):
    world.most_processes = processes
    result = world.run(1, 1, metric="crash")
    assert (result.verdict, words in result.summary) == ("none", True)
    assert f"a failure rate of {5 if processes > 99 else 11}% or more" in result.summary


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("find_fix", [False, True])
def test_a_hang_is_judged_by_the_other_end_whichever_runs_first(world, seed, find_fix):
    random.seed(seed)
    ends = [HANG, 1] if find_fix else [1, HANG]
    assert gaps(world.run(*ends, metric="crash", find_fix=find_fix)) == [("1.0", "1.1")]
    assert sum(world.waits) < 70


def test_a_damaged_environment_is_repaired_and_not_blamed(world):
    line = world.releases(1, OWN)
    world.start(line, metric="crash")
    world.sampler.installer.repair = lambda target, **_: not world.behaviour.update({target.candidate.name: 1})
    assert world.searcher.search(Change(world.goal, *line), line, needs_ends=True)[0].answer == Answer.NONE
    assert not any(sample.error for sample in world.samples)


def test_each_output_that_differs_is_followed(world):
    states = [giving(a=1, b=1, c=1)] * 2 + [giving(a=2, b=1, c=1)] * 3 + [giving(a=2, b=2, c=2)] * 2
    assert gaps(world.run(*states, metric="output")) == [("1.1", "1.2"), ("1.4", "1.5")]
    assert followed(world) == [["a"], ["b", "c"]]


@pytest.mark.parametrize("find_fix", [False, True])
@pytest.mark.parametrize("place", [1, 2, 5, 6])
@pytest.mark.parametrize("passing", ["a", "b"])
def test_an_output_that_changes_back_is_not_blamed(world, passing, place, find_fix):
    values = [{"a": 1 + (at > 3), "b": 1} for at in range(8)]
    values[place][passing] = 9
    assert gaps(world.run(*(giving(**each) for each in values), metric="output", find_fix=find_fix)) == [("1.3", "1.4")]
    assert followed(world) == [["a"]]


def test_an_output_that_changes_twice_has_two_steps(world):
    assert gaps(world.run(*(giving(a=a) for a in (1, 2, 2, 3)), metric="output")) == [("1.0", "1.1"), ("1.2", "1.3")]


def test_an_output_that_became_unstable_is_called_so(world):
    count = itertools.count(2)
    result = world.run(giving(a=1), giving(a=1), *[lambda plan: giving(a=next(count))] * 2, metric="output")
    assert result.summary == "1.2 gives outputs for simulated that change from run to run, unlike 1.1."
    (step,) = world.changes
    assert "is unstable on 1.2" in output_findings(step, world.sampler)[0].text


def test_an_output_that_is_unstable_everywhere_hides_no_other(world):
    count = itertools.count(2)
    states = [lambda plan, a=a: giving(a=a, dice=next(count)) for a in (1, 1, 2)]
    assert gaps(world.run(*states, metric="output")) == [("1.1", "1.2")]
    assert world.run(*states[:2], metric="output").verdict == "inconclusive"


def test_outputs_that_are_all_nan_do_not_agree(world):
    with pytest.raises(BadWorkload, match="all NaN"):
        world.run(giving(a=np.nan), giving(a=np.nan), metric="output")


@pytest.mark.parametrize(
    ("times", "steps"),
    [
        ([10, 10, 15, 15, 15, 15, 15, 10, 15], [7]),
        ([10, 10, 20, 20, 20, 20, 20, 10, 12], [7]),
        ([10, 12, 12, 12, 18, 18, 12, 12, 12], [0]),
        ([10, 15, 15, 15, 18, 18, 12, 12, 12], [3]),
        ([10, 20, 20, 12, 12, 18, 18, 18, 18], [4, 0]),
    ],
)
def test_the_steps_are_those_that_last(world, times, steps):
    assert gaps(world.run(*times)) == [(f"1.{at}", f"1.{at + 1}") for at in steps]


def test_the_verdict_says_what_its_steps_leave_of_the_whole(world):
    assert "in all" not in world.run(10, 12, 18).summary
    summary = world.run(10, 40, 20).summary
    assert "of which a factor of 2.0 lasts" in summary
    assert summary.endswith("From 1.0 to 1.2 it is 2.00x in all, which leaves 0.50x in changes the other way.")


@pytest.mark.parametrize(
    ("last", "steps"), [((100, 50), [("1.1", "1.2")]), ((100, 1), []), ((200, 50), [("1.1", "1.2")])]
)
def test_memory_that_outputs_keep_alive_counts_where_the_peak_shows_nothing(world, last, steps):
    states = [Measurement({"memory": peak, "kept_memory": kept}) for peak, kept in ((100, 0), (100, 0), last)]
    result = world.run(*states, metric="memory")
    assert gaps(result) == steps
    assert [round(step.ratio, 2) for step in result.steps] == [max(1.5, last[0] / 100)] * len(steps)


@pytest.mark.parametrize(
    ("built", "commit", "steps"), [(30, 30, []), (5, 10, [("tag", "new")]), (10, 20, [("tag", "new")])]
)
def test_a_commit_is_judged_against_a_release_that_was_built_alike(world, built, commit, steps):
    world.behaviour |= {"tag": built, "new": commit}
    line = world.releases(10, 10)
    line += [replace(line[0], candidate=Candidate.of_commit(Commit(name, name, ()))) for name in ("tag", "new")]
    world.start([line[0], line[-1]])
    changes = over_releases(world.searcher, Change(world.goal, line[0], line[-1]), line, is_last=True)
    assert [(str(each.good), str(each.bad)) for each in changes if each.is_step] == steps
