"""The evidence that a search of commits gets, and where it goes on."""

import math
from dataclasses import replace

import pytest

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change, Stop
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.releases import over_releases
from ort_bisect.narrow.weigher import Weigher
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_harness.errors import ProcessFailed
from ort_profiles.records import Finding
from scratch_repo import ScratchRepo

LRN, OTHER = "onnxruntime/core/providers/cpu/nn/lrn.cc", "onnxruntime/core/session/other.cc"


class SizeAwareExplainer:
    """As with real profiles, a small step gives a finding only where its size is known."""

    def explain(self, change):
        is_seen = change.size and change.size.change == pytest.approx(math.log(1.18))
        return replace(change, findings=[Finding("slower-op", "LRN", "")] if is_seen else [])

    def operators(self, change):
        return set()


@pytest.fixture
def scratch(tmp_path):
    return ScratchRepo(tmp_path / "repo")


def add(world, scratch, behaviour, file=None, line=None):
    commit = scratch.commit({file or OTHER: f"void LRN::Compute() {{\n  {line or len(world.behaviour)};\n}}\n"})
    world.behaviour[commit] = behaviour
    return commit


def path_between(scratch, good, bad):
    repo = Repository.open(str(scratch.folder), Cache(scratch.folder.parent / "cache"))
    return CommitPath(repo, repo.path(repo.resolve(good), repo.resolve(bad)))


def from_releases(world, path, levels=(10, 20), **options):
    line = world.releases(*levels)
    world.start(line, **options)
    (step,) = over_releases(world.searcher, Change(world.goal, *line), line, is_last=False)
    return CommitSearch(world.searcher, lambda _, part: [1] * len(part.changes)).narrow([replace(step, path=path)])


def test_a_small_step_between_two_commits_steers_the_search(world, scratch):
    commits = [add(world, scratch, 11.8 if n >= 5 else 10, LRN if n == 5 else OTHER) for n in range(24)]
    path = path_between(scratch, commits[0], commits[-1])
    ends = [world.trial(Candidate.of_commit(path.commits[end])) for end in (0, -1)]
    world.start(ends)
    weigher = Weigher(world.sampler, SizeAwareExplainer(), None)
    (found,) = CommitSearch(world.searcher, weigher.weights).narrow([Change(world.goal, *ends, path=path)])
    assert found.culprit.id == commits[5]
    assert set(world.builder.built) == {commits[at] for at in (0, 4, 5, -1)}


@pytest.fixture
def comes_goes_and_returns(world, scratch):
    lines = {0: "quick()", 2: "slow()", 9: "quick_again()", 10: "slow_again()"}
    times = [10] * 2 + [20] * 7 + [10] + [20] * 2
    return [add(world, scratch, time, n in lines and LRN, lines.get(n)) for n, time in enumerate(times)]


def test_a_commit_whose_lines_do_not_survive_is_not_the_answer(world, scratch, comes_goes_and_returns):
    commits = comes_goes_and_returns
    (found,) = from_releases(world, path_between(scratch, commits[0], commits[-1]))
    assert found.culprit.id == commits[10]
    assert f"also comes at commit {commits[2][:10]}, but by {commits[9][:10]}" in world.notes.texts[-1]


def test_a_search_that_cannot_go_on_after_such_a_commit_names_the_builds_it_needs(
    world, scratch, comes_goes_and_returns
):
    commits = comes_goes_and_returns
    (found,) = from_releases(world, path_between(scratch, commits[0], commits[-1]), max_builds=3)
    assert (found.culprit, found.stop) == (None, Stop.UNFINISHED)
    assert commits[9][:10] in found.next_builds


def test_a_commit_stays_an_answer_if_the_change_outlasts_its_lines(world, scratch):
    lines = {0: "quick()", 2: "slow()", 5: "slow_by_another_name()"}
    times = [10] * 2 + [16] * 5 + [20] * 2
    commits = [add(world, scratch, time, n in lines and LRN, lines.get(n)) for n, time in enumerate(times)]
    found = from_releases(world, path_between(scratch, commits[0], commits[-1]))
    assert [each.culprit.id for each in found] == [commits[2], commits[7]]


def test_a_squashed_cherry_pick_without_numbers_is_not_blamed(world, scratch):
    """The failure that the release branch mends comes back between the originals of its two fixes."""
    fails, second = ProcessFailed("stage 'a' died"), "onnxruntime/core/graph/graph.cc"
    add(world, scratch, fails, LRN, "faulty()")
    scratch.git("checkout", "--quiet", "-b", "release")
    add(world, scratch, 1, second, "tidy()")
    add(world, scratch, 1, LRN, "mended()")
    scratch.git("reset", "--quiet", "--soft", "main")
    world.behaviour[scratch.commit({}, "Cherry pick round 1")] = 1
    scratch.git("checkout", "--quiet", "main")
    for _ in range(8):
        add(world, scratch, fails)
    add(world, scratch, 1, LRN, "mended()")
    culprit = add(world, scratch, fails)
    add(world, scratch, fails, second, "tidy()")
    (found,) = from_releases(world, path_between(scratch, "release", "main"), (1, fails), metric="crash")
    assert found.culprit.id == culprit
