"""The runner, the hook and the shim must see the same."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from models import write_model
from ort_common.devices import CPU, CUDA
from ort_harness.effort import OUTPUTS_EFFORT, Quota
from ort_harness.outputs.comparing import output_changes
from ort_harness.outputs.matching import matched_calls
from ort_harness.outputs.noted import noted_agreement
from ort_harness.plan import SessionChanges
from ort_harness.workload.session_changes import with_changes

pytestmark = pytest.mark.wheels

ROW = "(float[1, 64] x) => (float[1, 64] y)"
FUSABLE = f"{ROW} {{ s = Sigmoid(x) m = Mul(x, s) n = Neg(one) y = Add(m, n) }}"


def write_scaling(path, factor):
    path.parent.mkdir(exist_ok=True)
    write_model(path, f"{ROW} {{ y = Mul(x, factor) }}", factor=np.float32([factor]))


@pytest.fixture(autouse=True)
def models(tmp_path):
    for name, factor in (("double", 2), ("negate", -1), ("det/model", 3), ("rec/model", 4)):
        write_scaling(tmp_path / f"{name}.onnx", factor)
    write_model(tmp_path / "fusable.onnx", FUSABLE, one=np.ones(64, np.float32))


def first_values(output, count):
    return [item[0, 0] for item in output.items[:count]]


def events(measurement, stage):
    return [event for profile in measurement.profiles[stage] for event in json.loads(Path(profile["path"]).read_text())]


def nodes(measurement, stage):
    return [event["args"] for event in events(measurement, stage) if event["cat"] == "Node"]


@pytest.mark.parametrize("from_memory", [False, True])
def test_stages_and_outputs_are_named_after_their_models(collector, tmp_path, from_memory):
    measurement = collector.outputs(collector.plan("double.onnx", "negate.onnx", from_memory=from_memory))
    assert measurement.models == {name: str(tmp_path / f"{name}.onnx") for name in ("double", "negate")}
    assert first_values(measurement.outputs["double.y"], 5) == [2, 4, 6, 8, 10]
    assert first_values(measurement.outputs["negate.y"], 5) == [-1, -2, -3, -4, -5]
    assert measurement.settings["double.intra_op_num_threads"] == "1"
    assert measurement.figures["load"] > 0 and measurement.figures["first_item"] > 0
    assert not measurement.profiles


@pytest.mark.parametrize("traffic", [{"callers": 3}, {"reload_every": 4}], ids=["threads", "reloads"])
def test_every_call_gives_its_outputs(collector, traffic):
    measurement = collector.outputs(collector.plan("double.onnx", items=40, **traffic))
    assert list(measurement.stages) == ["double"]
    assert not measurement.timed_calls
    assert sorted(first_values(measurement.outputs["y"], 40)) == list(range(2, 82, 2))


@pytest.mark.parametrize("collector", ["hook", "shim"], indirect=True)
def test_the_same_calls_are_kept_whatever_their_order(collector):
    effort = replace(OUTPUTS_EFFORT, quota=Quota(first_calls=0, most_calls=20))
    one, other = (collector.outputs(collector.plan("double.onnx", items=200, callers=n), effort) for n in (1, 5))
    assert len(matched_calls(one.calls, other.calls)["double"].pairs) == len(one.outputs["y"].items) == 20
    assert output_changes(one.outputs, other.outputs) == []
    write_scaling(collector.folder / "double.onnx", 3)
    changed = collector.outputs(collector.plan("double.onnx", items=200), effort)
    ours, same, tripled = (side.calls.stages["double"] for side in (one, other, changed))
    assert (noted_agreement(ours, same, []), noted_agreement(ours, tripled, [])) == ((200, 0), (0, 200))


def test_no_more_is_kept_than_the_quota_allows(collector):
    quota = Quota(stage_bytes=1, pipeline_bytes=1, fewest_items=1)
    plan = collector.plan("double.onnx", items=collector.many(50))
    assert len(collector.outputs(plan, replace(OUTPUTS_EFFORT, quota=quota)).outputs["y"].items) == 1


def test_a_profile_is_bounded(collector):
    measurement = collector.profiles(collector.plan("double.onnx", items=collector.many(300)))
    # The runner's warm-up is in its profile too.
    assert 20 <= sum(event["name"] == "model_run" for event in events(measurement, "double")) <= 126


def test_each_of_many_models_in_memory_is_profiled(collector, tmp_path):
    names = [f"times{factor}" for factor in range(10, 20)]
    for factor, name in enumerate(names, 10):
        write_scaling(tmp_path / f"{name}.onnx", factor)
    measurement = collector.profiles(collector.plan(*(f"{name}.onnx" for name in names), from_memory=True))
    assert set(measurement.profiles) == set(names)


@pytest.mark.parametrize(
    "files", [["det/model.onnx", "rec/model.onnx"], ["double.onnx", "double.onnx"]], ids=["one stem", "one model"]
)
def test_a_leak_is_counted_by_the_item(collector, files):
    assert collector.leak(collector.plan(*files, items=40, leaked_bytes=200_000)) == pytest.approx(200_000, rel=0.2)


def test_changes_reach_every_session(collector):
    options = {"intra_op_num_threads": 2, "execution_mode": "ORT_PARALLEL", "option_of_a_later_release": True}
    changes = SessionChanges(options, {"session.intra_op.allow_spinning": "0"})
    measurement = collector.profiles(with_changes(collector.plan("double.onnx", "negate.onnx"), changes))
    for stage in ("double", "negate"):
        assert len(nodes(measurement, stage)[0]["thread_scheduling_stats"]["sub_threads"]) == 1
        assert measurement.settings[f"{stage}.execution_mode"] == "ORT_PARALLEL"
        assert measurement.settings[f"{stage}.session.intra_op.allow_spinning"] == "0"
    assert set(measurement.lacking) == {"option_of_a_later_release=True"}


@pytest.mark.parametrize(
    ("own", "added", "operators"),
    [
        ("", [], {"QuickGelu"}),
        ("ConstantFolding", ["QuickGeluFusion"], {"Neg", "Sigmoid", "Mul"}),
        ("NoQuickGeluFusion", ["QuickGeluFusion"], {"Sigmoid", "Mul"}),
    ],
)
def test_optimisers_are_turned_off_beside_the_users_own(collector, own, added, operators):
    plan = collector.plan("fusable.onnx", disabled_optimisers=own)
    measurement = collector.profiles(with_changes(plan, SessionChanges(disabled_optimizers=added)))
    assert {node["op_name"] for node in nodes(measurement, "fusable")} == {"Add", *operators}


def test_a_lost_provider_is_seen(collector):
    measurement = collector.outputs(collector.plan("double.onnx", asks_for_cuda=True))
    assert (measurement.asked["double"][0], measurement.providers["double"]) == (CUDA.provider, [CPU.provider])


@pytest.mark.parametrize("collector", ["runner", "hook"], indirect=True)
def test_a_maps_values_round_as_float32(collector, tmp_path):
    def outputs(factor):
        body = f"{{ m = Mul(x, factor) y = ai.onnx.ml.ZipMap<classlabels_int64s = {list(range(64))}>(m) }}"
        graph = f"g (float[1, 64] x) => (seq(map(int64, float)) y) <float factor = {{{factor}}}> {body}"
        header = '<ir_version: 8, opset_import: ["" : 13, "ai.onnx.ml" : 2]>'
        onnx.save(onnx.parser.parse_model(f"{header} {graph}"), tmp_path / "labels.onnx")
        return collector.outputs(collector.plan("labels.onnx")).outputs

    before = outputs(1.0)
    assert [change.beyond_rounding for change in output_changes(before, outputs(1.0000002))][:1] == [False]
    assert [change.name for change in output_changes(before, outputs(1.01)) if change.beyond_rounding] == ["y"]
    assert before["y"].items[0].shape == before["y[keys]"].items[0][None].shape == (1, 64)


@pytest.mark.parametrize("collector", ["hook", "shim"], indirect=True)
def test_a_call_that_is_only_noted_shows_other_probabilities_and_other_signs(collector):
    def calls(nodes):
        write_model(collector.folder / "scores.onnx", f"{ROW} {{ {nodes} }}")
        effort = replace(OUTPUTS_EFFORT, quota=Quota(first_calls=0, most_calls=0))
        return collector.outputs(collector.plan("scores.onnx"), effort).calls.stages["scores"]

    before = calls("y = Softmax(x)")
    for changed in ("n = Neg(x) y = Softmax(n)", "s = Softmax(x) y = Neg(s)"):
        assert noted_agreement(before, calls(changed), []) == (0, 5)
