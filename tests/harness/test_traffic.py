"""Several callers, reloads, a pace, and the figures that go with them, in real environments."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from models import write_model
from ort_bisect.measure.metrics import p99
from ort_bisect.measure.metrics.time import METRIC as TIME
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import ProcessFailed
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.runner.common.growth import even_growth, steady_growth
from ort_harness.runner.pipeline.steady_state import cpu_per_item

MODEL = '[[stage]]\nmodel = "model.onnx"\nthreads = 1\n'
QUICK = Effort(seconds=0.05, items=5, leak_seconds=0)
LEAKS = Effort(seconds=0, most_items=5, leak_seconds=0.5, leak_if_slow=True, kept_memory=True)
MILLISECOND = 1e6


def function(name):
    return f'[[stage]]\nfunction = "mine.py:{name}"\n'


@pytest.fixture
def run(plan_from, runtime_of, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[1000] x) => (float[1000] y) { y = Add(x, x) }")

    def once(text, code="", effort=QUICK, release=("1.20.1",), **more):
        (tmp_path / "mine.py").write_text(f"import itertools, threading, time, numpy as np\n{code}")
        return measure(plan_from(text), runtime_of(*release), effort, Limits(60), **{"inspect": True, **more})

    return once


def test_callers_share_a_session_that_is_made_anew_and_each_item_keeps_its_own_values(run):
    code = """
count, seen = itertools.count(), set()
def feed(_): return np.full(1000, next(count), np.float32)
def check(inputs):
    (value,) = set(inputs["y"].tolist())
    assert value not in seen
    seen.add(value)
"""
    text = function("feed") + MODEL + "callers = 3\nreload_every = 4\n" + function("check")
    measurement = run(text, code, Effort(seconds=0.05, checked_items=4, leak_seconds=0), release=("1.12.0", "3.8"))
    assert [item[0] for item in measurement.outputs["model.y"].items] == list(range(0, 20, 2))
    assert measurement.figures["reload"] > 0


def test_callers_are_at_work_together_and_one_that_fails_is_named(run):
    code = """
count, together = itertools.count(), threading.Barrier(3)
def meet(_):
    if next(count) and together.wait(30) == 0:
        raise ValueError("three at once")
"""
    with pytest.raises(ProcessFailed, match="stage 'meet' raised ValueError: three at once"):
        run(function("meet") + "callers = 3", code, inspect=False)


def test_each_session_of_a_stage_has_its_settings_and_its_own_profile(run, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[2] x) => (float[2] y) { n = Neg(w) y = Add(x, n) }", w=np.ones(2, "f"))
    (tmp_path / "profiles").mkdir()
    text = MODEL + 'reload_every = 3\ndisabled_optimizers = ["ConstantFolding"]'
    measurement = run(text, effort=Effort(seconds=60, most_items=4), inspect=False, profile_into=tmp_path / "profiles")
    profiles = measurement.profiles["model"]
    assert [each["warmup_runs"] for each in profiles] == [2, 0, 0]
    events = [Path(each["path"]).read_text() for each in profiles]
    assert [(each.count('"model_run"'), '"Neg"' in each) for each in events] == [(3, True), (3, True), (2, True)]


def test_custom_operators_come_from_a_path_or_a_package(run, plan_from, runtime_of, tmp_path):
    (tmp_path / "my_ops").mkdir()
    for library in ("alone.so", "my_ops/inside.so"):
        code = f'#include <stdio.h>\nvoid *RegisterCustomOps() {{ fclose(fopen("{library}.used", "w")); return 0; }}'
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / library], input=code.encode(), check=True
        )
    plan = plan_from(f'env.PYTHONPATH = "{tmp_path}"\n{MODEL}')
    stage = replace(plan.stages[0], custom_ops=[str(tmp_path / "alone.so"), "my_ops"])
    measure(replace(plan, stages=[stage], folder=str(tmp_path)), runtime_of("1.20.1"), OUTPUTS_EFFORT, Limits(60))
    assert len(list(tmp_path.rglob("*.used"))) == 2


def test_paced_items_are_timed_without_their_wait_and_spinning_meanwhile_costs_cpu(run):
    code = """
def spin():
    while True: np.sin(np.ones(100_000))
threading.Thread(target=spin, daemon=True).start()
"""
    slow_start = "count = itertools.count()\ndef feed(_): time.sleep(0 if next(count) else 0.2)"
    effort = Effort(seconds=0.01, most_items=3, leak_seconds=0)
    idle, spinning = (run("rate = 10\n" + function("feed"), each + slow_start, effort).figures for each in ("", code))
    assert idle["time"] < 50 * MILLISECOND
    assert idle["warmup_items"] + idle["items"] <= 4
    assert idle["rate"] < 30
    assert idle["cpu"] * 3 < spinning["cpu"]
    assert idle["first"] >= 200 * MILLISECOND


def test_an_item_that_cannot_start_on_time_waits_and_that_counts_in_p99(run):
    effort = Effort(seconds=60, most_items=20, fewest_steady_items=100, leak_seconds=0)
    figures = run("rate = 1000\n" + function("work"), "def work(_): time.sleep(0.01)", effort).figures
    assert figures["p99"] > 150 * MILLISECOND
    assert figures["rate"] <= 100


@pytest.mark.parametrize(("items", "borne"), [(5, {"p50"}), (60, {"p50", "p90"})])
def test_a_process_gives_only_the_percentiles_that_its_items_bear(run, items, borne):
    measurement = run(MODEL, effort=Effort(seconds=60, most_items=items, leak_seconds=0))
    assert "p99" not in measurement.figures
    assert measurement.stages["model"].keys() & {"p50", "p90", "p99"} == borne
    whole, stage = measurement.timed_calls
    assert (whole.span, stage.stage, stage.count) == ("time per item", "model", measurement.figures["items"])
    assert np.median(stage.durations) == measurement.stages["model"]["p50"] <= np.median(whole.durations)


def test_a_pipelines_timed_items_have_a_pace_and_a_longer_latency(run):
    stages = function("work") + function("rest")
    measurement = run(stages, "def work(_): pass\ndef rest(_): time.sleep(0.002)", Effort(seconds=0.1, leak_seconds=0))
    pace, latency, *calls = measurement.timed_calls
    assert [(each.span, each.stage) for each in calls] == [("call", "work"), ("call", "rest")]
    assert (pace.span, latency.span) == ("time per item", "latency")
    assert latency.total > 2 * pace.total


def test_a_process_runs_on_past_its_time_until_it_has_a_p99(run):
    effort = replace(p99.EFFORT, seconds=0.01, most_seconds=0.01, leak_seconds=0)
    figures = run(function("work"), "def work(_): time.sleep(0.002)", effort).figures
    assert figures["items"] >= 100 and figures["p99"] >= 2 * MILLISECOND


def test_even_a_quick_process_times_a_full_pipeline_and_not_one_that_empties(run):
    code = """
uploaded = vars(threading).setdefault("uploaded", threading.Event())
def upload(_):
    time.sleep(0.002)
    uploaded.set()
def prepare(_): pass
def infer(_):
    is_held_up = uploaded.is_set()
    uploaded.clear()
    time.sleep(0.04 if is_held_up else 0.01)
"""
    text = "".join(map(function, ["upload", "prepare", "infer"]))
    assert run(text, code, TIME.quick_effort, inspect=False).figures["time"] > 20 * MILLISECOND


def test_a_steady_leak_is_measured_and_warm_up_is_none(run):
    code = "kept, count = [], itertools.count()\ndef keep(_):\n    if next(count) < {}: kept.append(np.ones(6250))"
    leaking, filling = (run(MODEL + function("keep"), code.format(items), LEAKS).figures for items in (10**9, 8))
    assert leaking["leak"] == pytest.approx(50_000, rel=0.1)
    assert filling["leak"] == 0


def test_a_kept_output_leaks_its_closed_session_from_1_19(run, tmp_path):
    graph = "(float[1,1024] x) => (float[1,1] y) { e = Expand(x, n) r = Exp(e) y = ReduceMax(r) }"
    write_model(tmp_path / "model.onnx", graph, n=np.array([512, 1024]))
    old, new = (run(MODEL + "reload_every = 2", effort=LEAKS, release=[each]).figures for each in ("1.18.1", "1.20.1"))
    assert old["kept_leak"] < 2**19
    assert new["kept_leak"] > 2**20


@pytest.mark.parametrize(
    ("sizes", "growth"),
    [
        ([0, 50, 100, 150, 200, 250], 5000),
        ([0, 900, 950, 1000, 1050, 1100], 5000),
        ([0, 400, 800, 800, 800, 800], 0),
        ([0, 0, 0, 900, 900, 900], 0),
        ([0, 4, 0, 4, 4, 0], 0),
        ([0, 50, 100], 0),
    ],
)
def test_growth_counts_if_it_goes_on(sizes, growth):
    assert steady_growth([(10 * number, 1000 * size) for number, size in enumerate(sizes)]) == growth


def test_resident_memory_must_grow_in_every_stretch():
    assert even_growth([(10 * number, 500_000 * number) for number in range(6)]) == 50_000
    assert even_growth(list(enumerate([0, -1_602_000, -103_000, 122_000, 126_000, 900_000]))) == 0


def test_cpu_time_leaves_out_warm_up_and_the_emptying_of_the_pipeline():
    readings = [(0, 0), (2, 900), (10, 980), (16, 1040), (19, 1041), (20, 1041)]
    assert cpu_per_item(readings, start=2, end=17) == 10


def test_outputs_that_numpy_has_no_type_for_are_read(run, tmp_path):
    kinds = "BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ INT4 UINT4".split()  # noqa: SIM905
    values = np.array([0, 2**-8, -1.5, 3, 7, np.nan, np.inf], np.float32)
    np.save(tmp_path / "x.npy", values)
    nodes = [helper.make_node("Cast", ["x"], [kind], to=getattr(TensorProto, kind)) for kind in kinds[:5]]
    whole = {"INT4": [0, 1, -8, 7, -1, 2, 3], "UINT4": [0, 1, 15, 7, 8, 2, 3]}
    for kind, numbers in whole.items():
        constant = helper.make_tensor(kind, getattr(TensorProto, kind), [7], numbers)
        nodes.append(helper.make_node("Constant", [], [kind], value=constant))
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [7])]
    outputs = [helper.make_tensor_value_info(kind, getattr(TensorProto, kind), [7]) for kind in kinds]
    graph = helper.make_graph(nodes, "g", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    onnx.save(model, tmp_path / "model.onnx")

    text = MODEL + 'io_binding = false\ninputs.x.file = "x.npy"'
    read = {name: each.items[0] for name, each in run(text, effort=OUTPUTS_EFFORT).outputs.items()}
    np.testing.assert_array_equal(read["BFLOAT16"], values)
    for kind in kinds[1:5]:
        np.testing.assert_array_equal(read[kind][:6], values[:6])
    assert {kind: read[kind].tolist() for kind in whole} == whole


def test_sequences_maps_and_absent_values_go_from_stage_to_stage(run, tmp_path):
    vector = helper.make_tensor_type_proto(TensorProto.FLOAT, [1, 2])
    scores = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    sequence, maybe = helper.make_sequence_type_proto(vector), helper.make_optional_type_proto(vector)

    def save(name, nodes, inputs, outputs):
        ends = ([helper.make_value_info(*pair) for pair in each.items()] for each in (inputs, outputs))
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 2)]
        onnx.save(helper.make_model(helper.make_graph(nodes, "g", *ends), opset_imports=opsets, ir_version=8), name)

    nodes = [
        helper.make_node("DictVectorizer", ["row"], ["v"], domain="ai.onnx.ml", string_vocabulary=["a", "b"]),
        helper.make_node("SequenceConstruct", ["v", "v"], ["parts"]),
        helper.make_node("Optional", [], ["nothing"], type=vector),
    ]
    save(tmp_path / "split.onnx", nodes, {"row": scores}, {"parts": sequence, "nothing": maybe})
    nodes = [
        helper.make_node("ConcatFromSequence", ["parts"], ["v"], axis=0),
        helper.make_node("ZipMap", ["v"], ["scores"], domain="ai.onnx.ml", classlabels_strings=["a", "b"]),
        helper.make_node("OptionalHasElement", ["nothing"], ["has"]),
    ]
    gives = {
        "scores": helper.make_sequence_type_proto(scores),
        "has": helper.make_tensor_type_proto(TensorProto.BOOL, []),
    }
    save(tmp_path / "model.onnx", nodes, {"parts": sequence, "nothing": maybe}, gives)

    text = function("feed") + '[[stage]]\nmodel = "split.onnx"\n' + MODEL
    outputs = run(text, "def feed(_): return {'row': {'a': 1.0, 'b': 2.0}}", OUTPUTS_EFFORT).outputs
    assert outputs["model.scores"].items[0].tolist() == [[1, 2], [1, 2]]
    assert outputs["model.scores[keys]"].items[0].tolist() == ["a", "b"]
    assert not outputs["model.has"].items[0]
