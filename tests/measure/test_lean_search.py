"""The search of commits, over simulated lean builds that report what they lack and record what they read."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change, Stop
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.releases import over_releases
from ort_bisect.verdict.of_search import search_result
from ort_builds.history import Commit
from ort_builds.index.build_inputs import Inputs, Unit
from ort_builds.index.build_record import BuildRecord
from ort_builds.source import BuildOutcome
from ort_builds.source.lean.stand_ins import REPORT_VARIABLE
from ort_harness.errors import ProcessFailed
from ort_harness.process.measure import Measurement

INPUTS = Inputs(["kernel.cc"], {"kernel.o": Unit(1, [0])}, [])
COMMITS = [Commit(f"m{n}", f"m{n}", (f"m{n - 1}",)) for n in range(17)]


@pytest.fixture
def search(world, monkeypatch):
    """Every fourth commit changes a file that builds read. `time` is given a commit's number and its build."""
    made, Builder = [], type(world.new_builder())

    class LeanBuilder(Builder):
        def __init__(self, settings, cannot_be_lean):
            super().__init__(1)
            self.operators, self.cannot_be_lean = settings.operators, cannot_be_lean

        def require(self, kernels):
            self.operators = self.operators and self.operators | set(kernels)

        def wait(self):
            commit = self.started.pop(0)
            made.append((commit, self.operators))
            if self.operators and commit in self.cannot_be_lean:
                return [BuildOutcome(commit, error="no", needs_full_build=True)]
            record = BuildRecord(commit, "", "cpu", {}, [], self.operators, inputs=INPUTS)
            return [BuildOutcome(commit, Path(commit), record)]

    def run(time, cannot_be_lean=(), **options):
        line = world.releases(10, 20)
        world.start(line, operators=["Conv"], **options)
        installer = world.sampler.installer
        installer.builds._builder = lambda settings: LeanBuilder(settings, cannot_be_lean)

        def measure(plan, runtime, *_, **__):
            name = runtime.python.name
            if not runtime.built:
                return Measurement({"time": world.behaviour[name]})
            value = time(int(name[1:]), runtime.built.record.operators)
            if value is None:
                raise ProcessFailed("undefined symbol")
            if isinstance(value, str):
                Path(runtime.variables[REPORT_VARIABLE]).write_text(value)
                raise ProcessFailed("could not find an implementation")
            return Measurement({"time": value})

        installer._install = lambda target: SimpleNamespace(
            python=Path(target.candidate.name),
            variables={REPORT_VARIABLE: installer._left_out},
            built=target.candidate.commit and installer.builds.outcome(target),
        )
        monkeypatch.setattr("ort_bisect.measure.launcher.measure", measure)
        changed = {each.id: ["kernel.cc" if n % 4 == 0 else "other.cc"] for n, each in enumerate(COMMITS)}
        repository = SimpleNamespace(changed_paths=lambda commits: changed, squashed_prs=lambda commit: [])
        monkeypatch.setattr("ort_bisect.candidates.commit_path.undoing_steps", lambda *_: set())
        (step,) = over_releases(world.searcher, Change(world.goal, *line), line, is_last=False)
        step = replace(step, path=CommitPath(repository, COMMITS))
        changes = CommitSearch(world.searcher, lambda change, path: [1] * len(path.changes)).narrow([step])
        return search_result(changes, world.searcher.asides, world.log), made

    return run


def culprits(result):
    return [(step.last_good, step.first_bad) for step in result.steps if step.stop == Stop.CULPRIT]


@pytest.mark.parametrize("culprit", [4, 12, 16])
def test_commits_with_the_same_inputs_are_built_once(search, culprit):
    result, made = search(lambda number, operators: 20 if number >= culprit else 10)
    assert culprits(result) == [(f"m{culprit - 1}", f"m{culprit}")]
    assert len({int(commit[1:]) // 4 for commit, _ in made}) == len(made) <= 3


def test_a_missing_kernel_is_added_and_is_no_failure(search, world):
    result, made = search(lambda number, operators: 10 if number < 12 else 20 if "Fused" in operators else "Fused")
    assert culprits(result) == [("m11", "m12")]
    assert not any(map(world.log.is_untestable, world.log.laid_out())) and not any(
        sample.error for sample in world.samples
    )
    assert world.sampler.budget.builds == len(made) - 1


def test_a_step_that_lean_builds_do_not_show_is_sought_with_full_ones(search):
    result, made = search(lambda number, operators: 20 if number >= 12 and not operators else 10)
    assert culprits(result) == [("m11", "m12")]
    assert made[0][1] and not made[-1][1]


def test_a_full_build_is_never_judged_against_a_lean_one(search):
    unlean = [f"m{n}" for n in range(12, 17)]
    result, made = search(lambda number, operators: 20 if number >= 12 else 10, cannot_be_lean=unlean)
    assert culprits(result) == [("m11", "m12")]
    assert any(commit in ("m8", "m9", "m10", "m11") and not operators for commit, operators in made)


@pytest.mark.parametrize(
    ("time", "unlean", "culprit"),
    [
        (lambda number, lean: (11 if number >= 4 else 10) * (1.82 if number >= 12 and not lean else 1), 17, 12),
        (lambda number, lean: 20 if number >= 4 and not lean else 10, 12, 4),
        (lambda number, lean: None if lean else 20 if number >= 12 else 10, 17, 12),
    ],
    ids=["they show a small part", "a lean and a full one differ", "they do not run"],
)
def test_lean_builds_never_change_the_answer(search, time, unlean, culprit):
    result, _ = search(time, cannot_be_lean=[f"m{n}" for n in range(unlean, 17)])
    assert culprits(result)[0] == (f"m{culprit - 1}", f"m{culprit}")


def test_a_full_build_that_the_budget_cannot_pay_for_ends_the_search(search):
    result, made = search(lambda *_: 10, cannot_be_lean=[each.id for each in COMMITS], max_builds=1)
    assert (result.verdict, len(made)) == ("range", 1)


def test_full_builds_can_be_asked_for(search):
    result, made = search(lambda number, operators: 20 if number >= 12 else 10, full_builds=True)
    assert culprits(result) and not any(operators for _, operators in made)
