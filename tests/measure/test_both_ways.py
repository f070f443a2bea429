"""A step between two wheels that were built differently, over simulated builds."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change, Stop
from ort_bisect.narrow.both_ways import BothWays
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.releases import over_releases
from ort_bisect.verdict.of_search import search_result
from ort_builds.errors import Untestable
from ort_builds.history import Commit
from ort_builds.index.compilation import Compilation
from ort_harness.errors import ProcessFailed
from ort_harness.outputs.comparing import Output
from ort_harness.process.measure import Measurement, Runtime
from ort_profiles.records import Finding

COMMITS = [Commit(f"m{n}", f"m{n}", (f"m{n - 1}",)) for n in range(9)]
REPOSITORY = SimpleNamespace(changed_paths=lambda commits: {each.id: [] for each in commits}, squashed_prs=lambda _: [])
OLD, NEW = Compilation(12), Compilation(14)


def by_compiler(commit, way):
    return 10 if way == OLD else 20


@pytest.fixture
def search(world):
    """`behaviour` is given a commit's number and how it is compiled. The wheels are the first commit and the last."""

    def run(behaviour, reaches=False, wheels=(OLD, NEW), made_as=lambda asked: asked, wheel_times=(), **options):
        line, built = world.releases(*wheel_times or map(behaviour, (0, 8), wheels)), []
        world.start(line, operators=["Mod"], **options)
        installer, compilations = world.sampler.installer, dict(zip((t.candidate for t in line), wheels, strict=True))

        class Builder(type(world.builder)):
            def __init__(self, settings):
                super().__init__(1)
                self.way, self.is_full = made_as(settings.compilation), settings.operators is None

            def kind(self):
                return str(self.way)

            def options(self, kernels):
                return ["--gcc", str(self.way)]

            def cached(self, commit):
                return SimpleNamespace(needs_full_build=False, record=None) if self._key(commit) in built else None

            def start(self, commit):
                built.append(self._key(commit))
                super().start(commit)

            def _key(self, commit):
                return f"{commit} with {self.way}{' in full' * self.is_full}"

        def install(target):
            name = target.candidate.name
            if target.candidate.commit:
                way = compilations[target.candidate] = installer.builds.queue(target).builder.way
                name = f"{name} with {way}"
                world.behaviour[name] = behaviour(COMMITS.index(target.candidate.commit), way)
            if world.behaviour[name] is None:
                raise Untestable("it does not build")
            return Runtime(Path(name))

        installer.builds._builder, installer._install = Builder, install
        world.sources.compilation = lambda candidate, python: compilations.get(candidate)
        world.sources.carried_like = lambda *_: None
        (step,) = over_releases(world.searcher, Change(world.goal, *line), line, is_last=False)
        step = replace(step, path=CommitPath(REPOSITORY, COMMITS))
        both_ways = BothWays(world.sampler, lambda change: reaches)
        commits = CommitSearch(world.searcher, lambda _, path: [1] * len(path.changes), both_ways.in_place_of_commits)
        changes = commits.narrow([both_ways.before_commits(step)])
        changes = [both_ways.with_finding(replace(each, findings=[Finding("slower-op", "", "")])) for each in changes]
        return search_result(changes, world.searcher.asides, world.log), built

    return run


def kinds(result):
    return [each.kind for each in result.findings]


def test_a_step_that_the_compiler_makes_is_answered_with_two_builds(search):
    result, built = search(by_compiler)
    assert built == ["m0 with 14", "m0 with 12"]
    assert (result.verdict, result.steps[0].stop) == ("range", "built-differently")
    assert "commit m0, built with GCC 14, runs simulated 2.0 times slower than the same commit with GCC 12" in (
        result.summary
    )
    assert kinds(result) == ["built-differently", "slower-op"]
    assert (result.findings[0].subject, result.findings[0].share) == ("compiler", 1)


def test_a_speed_up_is_proved_too(search):
    result, _ = search(lambda commit, way: 30 - by_compiler(commit, way), find_fix=True)
    assert result.steps[0].stop == "built-differently" and "GCC 14, runs simulated 2.0 times faster" in result.summary


def test_a_crash_that_only_assertions_cause_is_proved(search):
    wheels = Compilation(7, assertions=False), Compilation(7)
    result, _ = search(lambda _, way: ProcessFailed("it died") if way.assertions else 1, None, wheels, metric="crash")
    assert result.steps[0].stop == "built-differently"
    assert "1.0 was built with no assertions, and 1.1 with libstdc++'s assertions" in result.findings[0].text


def test_an_innocent_compiler_costs_one_build_that_the_search_can_use(search):
    result, built = search(lambda commit, way: 10 if commit < 5 else 20)
    assert (result.verdict, result.steps[0].first_bad) == ("culprit", "m5")
    assert built[0] == "m0 with 14" and all(each.endswith("with 14") for each in built)
    assert kinds(result) == ["slower-op"]


def test_where_the_source_has_changed_the_commits_come_first(search):
    result, built = search(lambda commit, way: 10 if commit < 5 else 20, reaches=True)
    assert result.verdict == "culprit" and "m0 with 14" not in built


def test_commits_that_show_nothing_lead_to_the_proof_and_not_to_full_builds(search):
    result, built = search(by_compiler, reaches=True)
    assert result.steps[0].stop == "built-differently"
    assert built[-1] == "m0 with 12" and not any("full" in each for each in built)


def test_a_compiler_that_explains_a_part_does_not_hide_the_commit(search):
    result, _ = search(lambda commit, way: (10 if commit < 5 else 30) * (1 if way == OLD else 1.3))
    assert (result.verdict, result.steps[0].first_bad) == ("culprit", "m5")


@pytest.mark.parametrize("by_commit", [1.4, 2])
def test_a_compiler_that_explains_most_and_a_commit_are_both_named(search, by_commit):
    result, built = search(lambda commit, way: (10 if way == OLD else 40) * (1 if commit < 5 else by_commit))
    assert (result.verdict, result.steps[0].first_bad) == ("culprit", "m5")
    assert kinds(result) == ["built-differently", "slower-op"]
    assert result.findings[0].share == pytest.approx(math.log(4, 4 * by_commit), abs=0.01)
    assert not any("full" in each for each in built)


def test_the_source_is_cleared_of_the_rest_of_a_step_only_by_full_builds(search):
    result, built = search(by_compiler, wheel_times=(10, 30))
    assert result.steps[0].stop == "built-differently"
    assert {"m0 with 14 in full", "m8 with 14 in full"} <= set(built)


def test_a_compiler_that_changes_an_output_a_little_does_not_hide_the_commit(search):
    def outputs(commit, way):
        return Measurement({"time": 1}, outputs={"y": Output([np.float32([(commit >= 5) + way.gcc / 100])])})

    assert search(outputs, metric="output")[0].steps[0].stop != "built-differently"


def test_an_output_that_only_the_compiler_changes_is_proved(search):
    def outputs(commit, way):
        return Measurement({"time": 1}, outputs={"y": Output([np.float32([way.gcc])])})

    assert search(outputs, metric="output")[0].steps[0].stop == "built-differently"


def test_the_later_commit_serves_if_the_earlier_does_not_take_the_new_compiler(search):
    result, built = search(lambda commit, way: None if (commit, way) == (0, NEW) else by_compiler(commit, way))
    assert built == ["m0 with 14", "m8 with 12", "m8 with 14"]
    assert "commit m8, built with GCC 14" in result.summary


def test_a_step_that_no_local_build_shows_clears_the_compiler(search):
    result, _ = search(lambda commit, way: 10, wheel_times=(10, 20))
    assert result.steps[0].stop == Stop.ONLY_IN_WHEELS
    assert (kinds(result)[-1], result.findings[-1].share) == ("built-differently", 0)


def test_with_one_compiler_for_all_builds_nothing_is_proved(search):
    result, _ = search(by_compiler, made_as=lambda asked: OLD)
    assert result.steps[0].stop == Stop.ONLY_IN_WHEELS
    assert kinds(result)[0] == "built-differently" and result.findings[0].share is None


def test_wheels_that_were_built_alike_get_no_finding(search):
    result, _ = search(lambda commit, way: 10 if commit < 5 else 20, wheels=(NEW, NEW), max_builds=0)
    assert kinds(result) == ["slower-op"]


@pytest.mark.parametrize(("reaches", "place"), [(False, 0), (None, 1), (True, 1)])
def test_without_builds_it_leads_only_where_no_source_has_changed(search, reaches, place):
    result, _ = search(by_compiler, reaches, max_builds=0)
    assert kinds(result).index("built-differently") == place


def test_a_machine_that_may_not_build_names_the_two_builds(search, world):
    search(by_compiler, max_builds=0)
    _, first, second = world.notes.texts
    assert "build m0 --out builds --gcc 12" in first and "build m0 --out builds --gcc 14" in second
