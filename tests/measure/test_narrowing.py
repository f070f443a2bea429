from dataclasses import replace
from pathlib import Path

import pytest

from ort_bisect.candidates.builds import ELSEWHERE
from ort_bisect.candidates.candidate import Candidate
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change, Stop
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.releases import over_releases
from ort_bisect.narrow.wheels import over_wheels
from ort_bisect.verdict.of_search import search_result
from ort_builds.errors import Unavailable
from ort_builds.history import Commit, Repository
from ort_builds.index.wheels import Wheel
from ort_harness.errors import ProcessFailed


class WithoutFiles(Repository):
    def changed_paths(self, commits):
        return {commit.id: [] for commit in commits}


REPOSITORY = WithoutFiles(Path(), Path(), None, None)


def path_of(world, main, branch=(), subjects=None):
    """Back along the old release's `branch` (b1 is its oldest commit) to m0, then along `main`."""
    subjects = subjects or {}
    names = [f"b{n}" for n in range(len(branch), 0, -1)] + [f"m{n}" for n in range(len(main))]
    world.behaviour |= dict(zip(names, [*reversed(branch), *main], strict=True))
    parents = {name: f"{name[0]}{int(name[1:]) - 1}" for name in names} | {"b1": "m0"}
    return CommitPath(REPOSITORY, [Commit(name, subjects.get(name, name), (parents[name],)) for name in names])


def release_step(world, *, is_last=False, times=(10, 20), **options):
    line = world.releases(*times)
    world.start(line, **options)
    (step,) = over_releases(world.searcher, Change(world.goal, *line), line, is_last=is_last)
    return step


def over_commits(world, *changes, suspect=None):
    def weights(change, path):
        return [len(path.changes) * 2 if commit.id == suspect else 1 for commit in path.changes]

    return CommitSearch(world.searcher, weights).narrow(changes)


def narrowed(world, path, suspect=None, **options):
    return over_commits(world, replace(release_step(world, **options), path=path), suspect=suspect)


def summary(changes):
    return [(str(each.good), str(each.bad), each.stop) for each in changes]


def result(world, changes):
    return search_result(changes, world.searcher.asides, world.log)


@pytest.mark.parametrize("slots", [1, 4])
def test_a_step_between_releases_comes_down_to_its_commit(world, slots):
    changes = narrowed(world, path_of(world, [10] * 20 + [20] * 13), slots=slots)
    assert summary(changes) == [("m19", "m20", Stop.CULPRIT)]
    assert result(world, changes).summary.startswith('With commit m20, "m20", ONNX Runtime runs simulated 2.0')
    assert len(world.builder.built) == len(set(world.builder.built)) <= 2 + 5 * slots
    assert world.builder.running() == set()


@pytest.mark.parametrize(
    ("main", "options", "ends", "stop", "words"),
    [
        ([10, 10, 10], {}, ("1.0", "1.1"), Stop.ONLY_IN_WHEELS, "only in the official"),
        ([10], {}, ("1.0", "1.1"), Stop.SAME_COMMIT, "built from one commit"),
        ([None, None, None], {}, ("1.0", "1.1"), Stop.CANNOT_BUILD, "Its 2 commits could not be built"),
        ([10, 10, None], {}, ("1.0", "1.1"), Stop.BROKEN_ENDS, "from m0 to m1 do not show it"),
        ([10, 10, None, 20], {}, ("m1", "m3"), Stop.BROKEN_COMMITS, "one of 2 commits: m2 m2; m3 m3. 1 of them"),
        ([10, None, 20], {}, ("1.0", "1.1"), Stop.BROKEN_COMMITS, "1 of them cannot be built"),
        ([10, 20], {"max_builds": 1}, ("1.0", "1.1"), Stop.OUT_OF_BUDGET, "The budget ran out"),
        ([10] * 5 + [20] * 12, {"max_builds": 2}, ("m4", "m8"), Stop.OUT_OF_BUILDS, "builds are kept"),
        ([10 * 1.02**n for n in range(8)], {}, ("1.0", "1.1"), Stop.CREEP, "Over its 7 commits it is a slow creep"),
    ],
)
def test_a_search_that_names_no_commit_says_why(world, main, options, ends, stop, words):
    changes = narrowed(world, path_of(world, main), **options)
    assert summary(changes) == [(*ends, stop)]
    (step,) = result(world, changes).steps
    assert step.stop == stop.value
    assert words in step.note


@pytest.mark.parametrize("local_speed", [1, 0.7, 3])
def test_a_suspect_and_its_parent_that_differ_by_the_whole_step_are_the_answer(world, local_speed):
    changes = narrowed(world, path_of(world, [10 * local_speed] * 20 + [20 * local_speed] * 13), suspect="m20")
    assert summary(changes) == [("m19", "m20", Stop.CULPRIT)]
    assert sorted(world.builder.built) == ["m19", "m20"]


@pytest.mark.parametrize("local_speed", [1, 0.7, 0.5, 2, 3])
@pytest.mark.parametrize("culprit", [1, 9, 32])
def test_builds_that_resemble_the_wrong_wheel_or_neither_still_give_the_culprit(world, local_speed, culprit):
    path = path_of(world, [10 * local_speed] * culprit + [20 * local_speed] * (33 - culprit))
    assert summary(narrowed(world, path, suspect="m20")) == [(f"m{culprit - 1}", f"m{culprit}", Stop.CULPRIT)]


def test_a_suspect_that_is_a_part_of_the_step_does_not_end_the_search(world):
    changes = narrowed(world, path_of(world, [10] * 8 + [12] * 12 + [20] * 13), suspect="m20")
    assert summary(changes) == [("m19", "m20", Stop.CULPRIT), ("m7", "m8", Stop.CULPRIT)]


def test_a_failure_is_traced_without_building_the_ends(world):
    failure = ProcessFailed("stage 'a' died")
    changes = narrowed(world, path_of(world, [1] * 20 + [failure] * 13), "m20", times=(1, failure), metric="crash")
    assert summary(changes) == [("m19", "m20", Stop.CULPRIT)]
    assert sorted(world.builder.built) == ["m19", "m20"]


def test_a_step_that_has_stopped_is_not_built(world):
    assert summary(narrowed(world, path_of(world, [10, 20]), is_last=True)) == [("1.0", "1.1", Stop.RELEASES_ONLY)]
    assert world.builder.built == []


def test_a_machine_that_cannot_build_leaves_the_releases_and_says_what_to_mend(world):
    def refuse(commit):
        raise Unavailable("there is no compiler")

    step = replace(release_step(world), path=path_of(world, [10, 20]))
    world.builder.start = refuse
    changes = over_commits(world, step)
    assert summary(changes) == [("1.0", "1.1", Stop.CANNOT_BUILD)]
    assert result(world, changes).notes == [
        ELSEWHERE(command="ort-bisect build m0 m1 --out builds"),
        "To go on to the commits, mend this: there is no compiler.",
    ]


def test_a_fix_that_only_the_old_release_has_is_blamed_for_its_absence(world):
    changes = narrowed(world, path_of(world, [20] * 4, branch=[10]))
    assert summary(changes) == [("b1", "m0", Stop.CULPRIT)]
    assert result(world, changes).summary.startswith("Without commit b1")


def test_a_fix_that_both_releases_have_is_not_blamed(world):
    path = path_of(world, [20] * 9 + [10, 10, 20], branch=[10], subjects={"b1": "Mend (#9)", "m9": "Mend (#5)"})
    assert summary(narrowed(world, path)) == [("m10", "m11", Stop.CULPRIT)]


def test_a_commit_that_was_reverted_is_not_blamed(world):
    path = path_of(
        world, [10] * 3 + [20] * 10 + [10, 20, 20], subjects={"m3": "Fuse (#3)", "m13": 'Revert "Fuse" (#7)'}
    )
    assert summary(narrowed(world, path)) == [("m13", "m14", Stop.CULPRIT)]


def test_what_the_commits_do_not_account_for_is_noted(world):
    changes = narrowed(world, path_of(world, [10, 12]))
    assert summary(changes) == [("m0", "m1", Stop.CULPRIT)]
    assert result(world, changes).summary.endswith(
        "From 1.0 to 1.1 it is 2.00x in all, which leaves 1.67x in smaller changes or in how the wheels were built."
    )


def test_two_commits_that_do_not_differ_give_none(world):
    path = path_of(world, [10, 30, 10])
    ends = [world.trial(Candidate.of_commit(path.commits[end])) for end in (0, -1)]
    world.start(ends)
    assert result(world, over_commits(world, Change(world.goal, *ends, path=path))).verdict == "none"
    assert sorted(world.builder.built) == ["m0", "m2"]


def test_a_commit_that_is_built_before_the_ends_is_not_asked_for_again(world):
    path = path_of(world, [10] * 7 + [20] * 5)
    ends = [world.trial(Candidate.of_commit(path.commits[end])) for end in (0, -1)]
    world.start(ends, slots=3, max_time=20)
    in_order = world.builder.wait
    world.builder.wait = lambda: world.builder.started.reverse() or in_order()
    assert summary(over_commits(world, Change(world.goal, *ends, path=path))) == [("m6", "m7", Stop.CULPRIT)]


def test_nightlies_narrow_a_step_whose_commits_cannot_be_had(world):
    step = replace(release_step(world), problem="there is no clone")
    wheels = [Wheel.named(f"onnxruntime-1.1.dev{day}-py3-none-any.whl") for day in (1, 2, 3)]
    world.behaviour |= dict(zip((wheel.filename for wheel in wheels), (10, 10, 20), strict=True))
    world.sources.has_prebuilt, world.sources.catalog.prebuilt = True, lambda python: wheels
    changes = over_commits(world, *over_wheels(world.searcher, world.sources, step))
    assert summary(changes) == [(wheels[1].filename, wheels[2].filename, Stop.NO_COMMITS)]
    assert "there is no clone" in result(world, changes).notes[0]
