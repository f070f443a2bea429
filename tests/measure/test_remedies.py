"""The search for remedies, over simulated processes. `tests/commands/test_remedies.py` has the real ones."""

import itertools
import math
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.version import Version

from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.explain.experiments import Experiments
from ort_bisect.explain.settings import without_optimisers
from ort_bisect.measure.workload import Workload
from ort_bisect.remedies import of_settings
from ort_bisect.remedies.finder import RemedyFinder
from ort_bisect.remedies.pinning import Pinning
from ort_bisect.verdict.of_search import search_result
from ort_common.devices import CPU, CUDA
from ort_harness.errors import OutOfTime, ProcessFailed
from ort_harness.failure import Failure
from ort_harness.outputs.comparing import Output
from ort_harness.plan import DecoderPlan, Plan, StagePlan
from ort_harness.process.measure import Measurement
from ort_harness.process.optimisers import OptimiserNames
from ort_profiles.records import Finding

NAMES = [f"Fusion{number}" for number in range(40)]
FAILURE = ProcessFailed("it raised", Failure("raised", "no"))
MORE_THREADS = {"option": "threads", "stages": ["m"], "good": "1", "bad": "2"}


def release(time, output=lambda stage: 0, **others):
    """All are functions of the stage's plan, as are the `others` among the figures. The time may be a failure."""

    def process(plan):
        seconds = time(plan.stages[0]) if callable(time) else time
        if isinstance(seconds, Exception):
            return seconds
        outputs = {"y": Output([np.full(3, 1.0 + output(plan.stages[0]))])}
        figures = {"time": seconds} | {key: figure(plan.stages[0]) for key, figure in others.items()}
        return Measurement(figures, providers={"m": [CPU.provider]}, settings={"cpus": "4"}, outputs=outputs)

    return process


def is_off(stage, *names):
    return (
        set(names) <= set(stage.disabled_optimizers)
        or stage.session_options.get("graph_optimization_level") == "ORT_DISABLE_ALL"
    )


def has_arena(stage):
    return stage.session_options.get("enable_cpu_mem_arena", True)


def packs(stage):
    return "session.disable_prepacking" not in stage.config_entries


def threads(stage, default):
    return stage.session_options.get("intra_op_num_threads", default)


@pytest.fixture
def remedies(world, monkeypatch):
    """1.0 is good, 1.1 bad, and the others are later."""
    world.workload = Workload(Plan("m", stages=[StagePlan("m", "m.onnx")]), Needs())
    monkeypatch.setattr(of_settings, "optimiser_names", lambda runtime: OptimiserNames(NAMES, []))

    def find(good, bad, *later, active=(), defaults=(), kinds=(), slower=(), seconds=60, compared=False, **options):
        monkeypatch.setattr(of_settings, "active_optimisers", lambda *_: list(active))
        world.run(good, bad, **options)
        if compared:
            world.start(world.log.named(), **options)
            world.changes = world.searcher.compare(world.goal, world.log.named())
        versions = {Version(trial.candidate.name): () for trial in world.releases(good, bad, *later)}
        vars(world.sources.catalog).update(releases=versions, nameable_releases=versions, package="onnxruntime")
        world.sources.pythons.settled = None
        world.sources.pythons.for_comparing = lambda candidates: [Target(each, (3, 10)) for each in candidates]
        findings = [Finding("changed-setting", "", "", figures=each) for each in defaults]
        findings += [Finding(kind, "", "") for kind in kinds]
        findings += [Finding("slower-op", operator, "") for operator in slower]
        world.changes = explained = [replace(each, findings=findings) for each in world.changes]
        explainer = SimpleNamespace(conclude=lambda *_, **__: explained, experiments=Experiments(world.sampler))
        explainer.operators = lambda change: set(slower)
        finder = RemedyFinder(world.sampler, explainer, is_wanted=True)
        monkeypatch.setattr(finder, "_seconds", lambda: seconds)
        monkeypatch.setattr("ort_bisect.remedies.finder.SHARE_FOR_A_SCAN", 1e6)
        finder.try_on(world.changes)
        return finder.remedies

    return find


def notes(world):
    return " ".join(world.notes.texts)


@pytest.mark.parametrize("compared", [False, True], ids=["after a search", "after a comparison, which took no glimpse"])
def test_a_setting_that_cures_is_given_with_its_ratio_and_lines(remedies, compared):
    (remedy,) = remedies(release(100), release(lambda stage: 200 if has_arena(stage) else 102), compared=compared)
    assert (remedy.kind, remedy.settings) == ("setting", {"session_options": {"enable_cpu_mem_arena": False}})
    assert remedy.ratio == pytest.approx(1.02)
    assert "options.enable_cpu_mem_arena = False" in remedy.code


def test_the_options_of_the_operators_that_run_go_first_and_those_of_others_are_left_out(remedies, world):
    def on_cuda(process):
        tables = CUDA.kernel_options, *CUDA.operator_options.values()
        in_effect = {f"m.{CUDA.provider}.{key}": values[0] for table in tables for key, values in table.items()}
        return lambda plan: replace(process(plan), settings=in_effect)

    bad = release(lambda stage: 101 if "sdpa_kernel" in stage.provider_options.get(CUDA.provider, {}) else 200)
    (remedy,) = remedies(on_cuda(release(100)), on_cuda(bad), slower=["MultiHeadAttention"], active=NAMES[:3])
    assert remedy.settings == {"provider_options": {CUDA.provider: {"sdpa_kernel": "19"}}}
    assert all("sdpa_kernel" in sample.candidate for sample in world.samples if "(with" in sample.candidate)


@pytest.mark.parametrize("gain", [0.5, 0.7])
def test_a_setting_that_helps_the_good_side_as_much_is_no_remedy(remedies, world, gain):
    good, bad = (release(lambda stage, time=time: time * (1 if has_arena(stage) else gain)) for time in (100, 200))
    assert remedies(good, bad) == []
    assert "because 1.0 gains as much: the arena off" in notes(world)
    assert "the memory pattern off" in notes(world)


def test_a_faster_wrong_answer_is_no_remedy(remedies, world):
    bad = release(lambda stage: 200 if has_arena(stage) else 100, lambda stage: not has_arena(stage))
    assert remedies(release(100), bad, release(100, lambda stage: 1)) == []
    assert "because the outputs change: the arena off" in notes(world)
    assert "change the outputs: 1.2" in notes(world)


@pytest.mark.parametrize("failing_process", range(4))
def test_a_release_that_fails_even_once_is_no_remedy(remedies, failing_process):
    processes = itertools.count()
    flaky = release(lambda stage: FAILURE if next(processes) == failing_process else 100)
    assert remedies(release(100), release(200), flaky) == []


def test_a_remedy_does_not_claim_outputs_that_could_not_have_differed(remedies):
    good, bad, later = (release(time, lambda stage: math.nan) for time in (100, 200, 100))
    (remedy,) = remedies(good, bad, later)
    assert "Its outputs could not be compared" in remedy.text


def test_a_remedy_says_when_it_keeps_the_outputs_of_the_bad_side(remedies):
    (remedy,) = remedies(release(100), *(release(time, lambda stage: 1) for time in (200, 100)))
    assert "but with the outputs of 1.1" in remedy.text


def test_a_remedy_says_what_it_costs(remedies):
    good = release(100e6, load=lambda stage: 1e9, memory=lambda stage: 1e8)
    bad = release(
        lambda stage: 110e6 if has_arena(stage) else 100e6,
        load=lambda stage: 1e9 if has_arena(stage) else 3e9,
        memory=lambda stage: 1e8,
    )
    (remedy,) = remedies(good, bad)
    assert remedy.costs == pytest.approx({"load": 3, "memory": 1})
    assert "against 1.1: load time goes from 1 s to 3 s (3.00x). None was seen in peak memory." in remedy.text


@pytest.mark.parametrize(("slowdown", "costs"), [(1.5, [{"first-token": 1.5}]), (9, [])])
def test_a_quicker_next_token_is_weighed_against_the_first(remedies, world, slowdown, costs):
    decoder = DecoderPlan(tokens="ids", steps=8, has_prompt=True)
    world.workload = Workload(Plan("m", stages=[StagePlan("m", "m.onnx", decoder=decoder)]), Needs())
    good = release(180e6, first_token=lambda stage: 100e6, next_token=lambda stage: 10e6)
    bad = release(
        260e6,
        first_token=lambda stage: 100e6 * (1 if has_arena(stage) else slowdown),
        next_token=lambda stage: 20e6 if has_arena(stage) else 10e6,
    )
    assert [each.costs for each in remedies(good, bad)] == list(map(pytest.approx, costs))


@pytest.mark.parametrize(("slowdown", "is_offered"), [(42, False), (1.5, False), (1.06, True)])
def test_a_quicker_load_must_outweigh_the_slower_items(remedies, world, slowdown, is_offered):
    good = release(10e6, load=lambda stage: 1e9)
    bad = release(lambda s: 10e6 * (1 if packs(s) else slowdown), load=lambda s: 3e9 if packs(s) else 1e9)
    assert bool(remedies(good, bad, metric="load")) == is_offered
    assert ("costs more than it wins: with the prepacking of weights off, time per item" in notes(world)) != is_offered
    assert "may help" not in notes(world)


def test_a_later_release_that_costs_more_than_it_wins_is_passed_over(remedies, world):
    good, bad, greedy, well = (
        release(time, memory=lambda stage, size=size: size)
        for time, size in [(100, 1e8), (120, 1e8), (100, 9e8), (100, 1e8)]
    )
    assert [each.release for each in remedies(good, bad, greedy, well)] == ["1.3"]


def test_one_slow_process_does_not_pass_over_the_first_release_that_is_well(remedies):
    times = iter([190])
    found = remedies(release(100), release(200), release(lambda stage: next(times, 100)), release(100), release(100))
    assert [each.release for each in found] == ["1.2"]


def test_no_cost_keeps_back_the_cure_of_a_failure(remedies):
    (remedy,) = remedies(release(1e6), release(lambda stage: FAILURE if has_arena(stage) else 50e6), metric="crash")
    assert "against 1.0: time per item goes from 1 ms to 50 ms" in remedy.text


def test_the_newest_release_is_tried_before_any_setting(remedies, world):
    remedies(release(100), release(200), release(200), release(100))
    tried = [each.candidate for each in world.samples if "(with" in each.candidate or "(later)" in each.candidate]
    assert tried[0] == "1.3 (later)"


def test_what_looks_promising_is_confirmed_after_the_time_for_looking(remedies, world):
    def slow_to_confirm(plan):
        if world.log.samples()[-1].purpose == "remedy":
            world.sampler.budget._start -= 100
        return release(100)(plan)

    assert [each.release for each in remedies(release(100), release(200), slow_to_confirm)] == ["1.2"]


def test_no_setting_is_tried_on_a_program_without_sessions(remedies, world):
    world.workload = Workload(Plan("command", command=["program"]), Needs())
    assert [each.release for each in remedies(100, 200, 100)] == ["1.2"]
    assert not [sample for sample in world.samples if "(with" in sample.candidate]
    assert "made no session that could be seen, so no setting was tried" in notes(world)


def test_a_cure_comes_before_what_wins_back_a_part(remedies):
    bad = release(lambda stage: 140 if "Fusion7" in stage.disabled_optimizers else 200)
    cure, part = remedies(release(100), bad, release(99), active=["Fusion3", "Fusion7"])
    assert (cure.release, part.settings) == ("1.2", {"disabled_optimizers": ["Fusion7"]})
    assert "about 50%" in part.text


@pytest.mark.parametrize("needed", [["Fusion0"], ["Fusion39"], ["Fusion11", "Fusion30"]])
def test_halving_finds_optimisers_that_no_graph_shows(remedies, needed):
    found = remedies(release(1), release(lambda stage: 1 if is_off(stage, *needed) else FAILURE), metric="crash")
    assert found[0].settings == {"disabled_optimizers": needed}
    assert found[0].ratio is None


def test_a_failure_that_comes_now_and_then_is_not_cured_by_luck(remedies):
    chance = random.Random(0)
    assert remedies(release(1), release(lambda stage: FAILURE if chance.random() < 0.4 else 1), metric="crash") == []


def test_a_new_optimiser_is_not_cleared_by_two_slow_processes(remedies, monkeypatch):
    monkeypatch.setattr(
        of_settings.SettingSearch, "_without", lambda _, names: without_optimisers(names, may_help_good=False)
    )
    times = iter([150, 150])
    bad = release(lambda stage: next(times, 100) if stage.disabled_optimizers == ["Fusion3"] else 120)
    assert [each.settings for each in remedies(release(100), bad, active=["Fusion3"])] == [
        {"disabled_optimizers": ["Fusion3"]}
    ]


def test_an_optimiser_that_is_named_after_the_slower_operator_goes_first(remedies, world):
    bad = release(lambda stage: 100 if is_off(stage, "LayerNormFusionL2") else 200)
    (remedy,) = remedies(release(100), bad, active=["GeluFusion", "LayerNormFusionL2"], slower=["LayerNormalization"])
    assert remedy.settings == {"disabled_optimizers": ["LayerNormFusionL2"]}
    assert not [sample for sample in world.samples if "Gelu" in sample.candidate]


@pytest.mark.parametrize(("lasts", "is_hinted"), [(True, True), (False, False)])
def test_only_fresh_samples_earn_a_hint(remedies, world, lasts, is_hinted):
    def time(stage):
        fresh = [each for each in world.log.samples() if each.purpose == "remedy" and "(cost)" not in each.candidate]
        if len(fresh) >= 9:
            raise OutOfTime
        return 200 if has_arena(stage) or (fresh and not lasts) else 100

    memory = {"memory": lambda stage: 1e8}
    assert remedies(release(100, **memory), release(time, **memory)) == []
    assert ("may help, but there was too much noise to confirm it: the arena off" in notes(world)) == is_hinted


def test_noise_is_no_remedy(remedies):
    chance = random.Random(0)
    good, bad = (release(lambda stage, time=time: time * math.exp(chance.gauss(0, 0.03))) for time in (100, 130))
    assert remedies(good, bad, bad, bad, active=NAMES[:8]) == []


@pytest.mark.parametrize(
    ("later", "first", "newest"),
    [
        ([200] * 5 + [100] * 9, "1.7", "The newest, 1.15, is well too"),
        ([200, FAILURE, 100, 100], "1.4", "The newest, 1.5, is well too"),
        ([200, 100, 200], "1.3", "The newest, 1.4, is not well"),
        ([200, 150, 100], "1.4", "It is the newest"),
    ],
)
def test_the_first_release_that_is_well_again(remedies, later, first, newest):
    (remedy,) = remedies(release(100), release(200), *map(release, later))
    assert (remedy.kind, remedy.release, remedy.code) == ("release", first, f"pip install onnxruntime=={first}")
    assert "is the first release that is well again" in remedy.text
    assert newest in remedy.text


def test_lost_overlap_is_not_blamed_on_optimisers(remedies, world):
    assert remedies(release(100), release(200), active=["Fusion3"], kinds=["lost-overlap"]) == []
    assert "parallel execution" in notes(world)
    assert not [sample for sample in world.samples if "Fusion" in sample.candidate or "arena" in sample.candidate]


def test_no_experiment_starts_once_the_time_is_up(remedies, world):
    assert remedies(release(100), release(200), release(100), seconds=0) == []
    assert "ran out before every setting was settled" in notes(world)
    assert "There was no time to try later releases" in notes(world)


@pytest.mark.parametrize("seed", range(4))
def test_the_time_for_settings_may_end_within_the_first_round(remedies, world, seed):
    def first_look_only(process):
        def run(plan):
            if sum(sample.purpose == "look" for sample in world.log.samples()) == 1 and not ended:
                ended.append(True)
                raise OutOfTime
            return process(plan)

        return run

    ended = []
    random.seed(seed)
    (remedy,) = remedies(*(first_look_only(release(time)) for time in (100, 200, 100)))
    assert ended and remedy.release == "1.2"


def test_a_changed_default_is_set_back(remedies):
    good, bad = (release(lambda stage, default=default: 100 * threads(stage, default)) for default in (1, 2))
    assert remedies(good, bad, defaults=[MORE_THREADS])[0].settings == {"session_options": {"intra_op_num_threads": 1}}


def test_a_default_that_hides_part_of_a_regression_gets_its_figure(remedies, world):
    good, bad = release(lambda stage: 100 / threads(stage, 1)), release(lambda stage: 300 / threads(stage, 2))
    assert remedies(good, bad, defaults=[MORE_THREADS]) == []
    assert "Set back to 1 thread, the time per item of 1.1 is 3.00x that of 1.0" in notes(world)


@pytest.mark.parametrize(("work", "verdict", "passes"), [(130, "inconclusive", 2), (100, "none", 1)])
def test_a_changed_default_is_pinned_and_both_figures_are_given(remedies, world, work, verdict, passes):
    good, bad = release(lambda stage: 100 / threads(stage, 1)), release(lambda stage: work / threads(stage, 2))
    remedies(good, bad, defaults=[MORE_THREADS])
    pinning, plans = Pinning(world.notes), []
    for (workload,) in pinning.passes([world.workload]):
        plans.append(workload.plan)
        if len(plans) == 1:
            result = pinning.checked(search_result(world.changes, [], world.log), world.searcher, world.changes)
    assert (result.verdict, len(plans)) == (verdict, passes)
    assert f"With 2 threads on both, the ratio is {work / 100:.2f}x" in result.summary
    assert threads(plans[-1].stages[0], None) == (2 if passes == 2 else None)


def test_a_default_is_pinned_for_every_candidate_of_a_comparison(world):
    world.workload = Workload(Plan("m", stages=[StagePlan("m", "m.onnx")]), Needs())
    later = (release(lambda stage, work=work: work / threads(stage, 2)) for work in (100, 130))
    trials = world.releases(release(lambda stage: 100 / threads(stage, 1)), *later)
    world.start(trials)
    findings = [Finding("changed-setting", "", "", figures=MORE_THREADS)]
    changes = [replace(each, findings=findings) for each in world.searcher.compare(world.goal, trials)]
    result = Pinning(world.notes).checked(search_result(changes[:1], [], world.log), world.searcher, changes)
    assert "hides a regression from 1.0 to 1.2" in result.summary
