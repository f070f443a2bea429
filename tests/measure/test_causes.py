"""Which cause is named, on simulated processes."""

from dataclasses import replace

import numpy as np
import pytest

from models import write_model
from ort_bisect.candidates.candidate import Needs
from ort_bisect.change import Change
from ort_bisect.explain.causes import causes_of
from ort_bisect.explain.cost_finding import CostFinder
from ort_bisect.explain.experiments import Experiments
from ort_bisect.explain.run_time_findings import run_time_findings
from ort_bisect.measure.trial import Sides
from ort_bisect.measure.workload import Workload
from ort_bisect.remedies import of_settings
from ort_bisect.remedies.by_figure import ByFigure
from ort_bisect.search import Answer, Purpose
from ort_harness.errors import ProcessFailed
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.measure import Measurement

MB = MS = 1e6
PERCENTILES = {"p50": 1, "p90": 1, "p99": 1}


@pytest.fixture
def explain(world, tmp_path):
    model = write_model(
        tmp_path / "m.onnx", "(float[2048] x) => (float[2048] y) { y = Add(x, w) }", w=np.ones(2048, "f")
    )
    stages = [StagePlan("feed", function="feed.py:feed"), StagePlan("m", str(model))]
    world.workload = Workload(Plan("simulated", stages=stages), Needs())

    def find(metric, better, worse, *, is_gain=False, noise=((0, 0),)):
        """Each side is a function from the model's stage to a measurement. `noise` is that of the rounds before."""

        def release(process, own_noise):
            def run(plan):
                extra, measurement = next(own_noise, 0), process(plan.stages[1] if plan.stages else plan)
                if isinstance(measurement, Exception):
                    return measurement
                return replace(measurement, figures={key: each + extra for key, each in measurement.figures.items()})

            return run

        sides = Sides(*world.releases(*map(release, (better, worse), map(iter, zip(*noise, strict=True)))))
        world.samples.clear()
        world.start(sides, metric=metric)
        world.sampler.block(world.goal.metric, sides, Purpose.COMPARE, sides.well, rounds=len(noise))
        find.experiments = Experiments(world.sampler)
        finder = CostFinder(find.experiments, world.goal.metric, causes_of(world.goal.metric), sides, None, is_gain)
        finding, *find.others = finder.findings() or [None]
        find.ran = [sample for sample in world.samples if sample.purpose == Purpose.LOOK]
        return finding

    return find


def memory(imported=40, held=20, running=10):
    loaded = (imported + held) * MB
    figures = {"memory_imported": imported * MB, "memory_loaded": loaded, "memory_loading_peak": loaded}
    return Measurement(figures | {"memory": loaded + running * MB})


def has_arena(stage):
    return stage.session_options.get("enable_cpu_mem_arena", True)


def optimises(stage):
    return "graph_optimization_level" not in stage.session_options


@pytest.mark.parametrize(
    ("worse", "subject"),
    [
        (lambda stage: memory(running=10 + 30 * has_arena(stage)), "arena"),
        (lambda stage: memory(held=20 + 30 * (not stage.config_entries)), "weights"),
        (lambda stage: memory(held=20 + 30 * (not stage.inputs)), "weights"),
        (lambda stage: memory(held=20 + 30 * optimises(stage)), "optimiser"),
        (lambda stage: memory(held=50), "graph"),
        (lambda stage: memory(imported=70), "library"),
        (lambda stage: memory(running=40), "unknown"),
    ],
)
def test_the_setting_that_closes_the_gap_is_the_cause(explain, worse, subject):
    finding = explain("memory", lambda stage: memory(), worse)
    assert (finding.kind, finding.subject, finding.share) == ("more-memory", subject, 1)


@pytest.mark.parametrize("slowdown", [1, 42])
def test_a_setting_that_explains_a_slower_load_does_not_pass_for_a_cure(explain, slowdown):
    def worse(stage):
        return Measurement(
            {"load": 100 * MS, "time": slowdown * MS} if stage.config_entries else {"load": 300 * MS, "time": MS}
        )

    finding = explain("load", lambda stage: Measurement({"load": 100 * MS, "time": MS}), worse)
    assert "With the prepacking of weights off" in finding.text
    assert ("no cure: it makes an item 42 times slower" in finding.text) == (slowdown == 42)


def test_a_rise_with_two_causes_names_both(explain):
    first = explain("memory", lambda stage: memory(), lambda stage: memory(52, held=20 + 8 * optimises(stage)))
    assert [(each.subject, each.share) for each in (first, *explain.others)] == [("library", 0.6), ("optimiser", 0.4)]
    assert first.text.startswith("About 60% of it is ONNX Runtime's library")


def test_memory_that_is_free_already_is_said_to_be(explain, world):
    world.workload = Workload(Plan("program", command=["app"]), Needs())
    finding = explain("memory", lambda plan: memory(), lambda plan: memory(held=20 if plan.env else 50))
    assert finding.subject == "malloc"
    assert finding.text.endswith("it is 20 MB on 1.0 and 20 MB on 1.1.")


def test_the_search_for_remedies_starts_from_the_experiment_that_explained_it(explain, world, monkeypatch):
    monkeypatch.setattr(of_settings, "active_optimisers", lambda *_: [])
    explain("memory", lambda stage: memory(), lambda stage: memory(running=10 + 30 * has_arena(stage)))
    change = Change(world.goal, *world.log.named(), Answer.STEPS)
    search = of_settings.SettingSearch(ByFigure(explain.experiments, change), ())
    search.search()
    assert [setting.words for setting in search.helping] == ["the arena off"]
    looks = [sample.candidate for sample in world.samples if sample.purpose == Purpose.LOOK]
    assert sorted(looks[len(explain.ran) :]) == ["1.0 (again)", "1.1 (again)"]


def test_a_gain_is_told_forwards(explain):
    def slow(stage):
        return Measurement({"load": (100 if optimises(stage) else 11) * MS})

    finding = explain("load", lambda stage: Measurement({"load": 10 * MS}), slow, is_gain=True)
    assert (finding.kind, finding.figures["good"]) == ("faster-load", 100 * MS)
    assert finding.text == (
        "It is the optimiser: making the sessions went from 100 ms to 10 ms. "
        "With optimisation off, it is 11 ms on 1.1 and 10 ms on 1.0."
    )


def test_no_cause_is_named_by_an_experiment_that_failed_or_that_noise_would_decide(explain):
    def loading(time):
        return lambda stage: Measurement({"load": time * MS})

    noise = [(0, 20 * MS), (20 * MS, 40 * MS), (40 * MS, 0)]
    assert explain("load", loading(100), loading(110), noise=noise).subject == "unknown"
    assert not explain.ran
    failing = explain(
        "load", loading(100), lambda stage: loading(200)(stage) if optimises(stage) else ProcessFailed("no")
    )
    assert failing.subject == "unknown"


def test_a_side_with_two_modes_gets_more_rounds(explain):
    def worse(stage):
        return Measurement({"load": (100 if stage.config_entries else 110) * MS})

    finding = explain(
        "load", lambda stage: Measurement({"load": 100 * MS}), worse, noise=[(0, 0)] * 3 + [(9 * MS, 9 * MS)] * 3
    )
    assert (finding.subject, len(explain.ran)) == ("weights", 2 * 4)


def test_a_slow_first_item_is_traced_to_its_stage_with_no_experiment(explain):
    def starting(first):
        stages = {"feed": PERCENTILES | {"first": first * MS}, "m": PERCENTILES | {"first": MS, "load": 5 * MS}}
        return lambda stage: Measurement({"first": (first + 6) * MS, "load": 5 * MS}, stages)

    finding = explain("first", starting(2), starting(1000))
    assert (finding.subject, explain.ran) == ("workload", [])
    assert "the first item of stage feed went from 2 ms to 1 s" in finding.text


def test_a_programs_run_time_is_split_into_loading_and_the_rest():
    figures = {"time": (1e9, 4e9), "load": (1e8, 2e8), "outside": (5e8, 34e8)}
    (finding,) = run_time_findings(figures.get)
    assert (finding.kind, finding.subject, finding.share) == ("slower-overall", "program", 0.967)
    (finding,) = run_time_findings({"time": (4e9, 1e9), "load": (31e8, 1e8), "outside": (5e8, 5e8)}.get)
    assert (finding.kind, finding.figures["good_ns"]) == ("faster-load", 31e8)


def test_a_program_that_yields_no_figure_under_a_setting_only_ends_that_experiment(explain, world):
    def loading(time):
        return lambda plan: Measurement({} if plan.session_changes else {"load": time * MS})

    world.workload = Workload(Plan("program", command=["app"]), Needs())
    assert explain("load", loading(100), loading(200)).subject == "unknown"
