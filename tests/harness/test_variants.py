"""Generated inputs reach the code that real ones do, and every set of the user's inputs counts."""

from dataclasses import replace

import numpy as np
import pytest

from models import write_model
from ort_harness.effort import OUTPUTS_EFFORT, Quota
from ort_harness.inputs.variants import with_common_variants
from ort_harness.inputs.wording import describe_inputs
from ort_harness.outputs.comparing import output_changes
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

MODEL = '[[stage]]\nmodel = "model.onnx"\nthreads = 1\n'
ENCODER = """(int64[batch,seq] attention_mask, int64[batch,seq] token_type_ids, int64[batch] lengths)
    => (int64[?,?] mask, int64[?,?] types, int64[?] ends) {
    mask = Identity(attention_mask)  types = Identity(token_type_ids)  ends = Identity(lengths) }"""
DECODER = """(int64[batch,seq] input_ids, int64[batch,%s] attention_mask, int64[batch,seq] position_ids,
    float[batch,2,past_sequence_length,4] key) => (int64[?,?] mask, int64[?,?] positions, float[?,?,?,?] cache) {
    mask = Identity(attention_mask)  positions = Identity(position_ids)  cache = Identity(key) }"""
NEGATING = "(float[%s,4] x) => (float[?,4] y) { y = Neg(x) }"


@pytest.fixture
def outputs_of(plan_from, runtime_of, tmp_path):
    def run(graph, text=MODEL, effort=OUTPUTS_EFFORT, **weights):
        write_model(tmp_path / "model.onnx", graph, **weights)
        return measure(plan_from(text), runtime_of("1.20.1"), effort, Limits(60), inspect=True).outputs

    return run


def variants_of(plan):
    return {name for stage in plan.stages for each in stage.inputs for name in each.variants}


def test_masks_lengths_and_segments_are_padded_alike(outputs_of, plan_from):
    outputs = outputs_of(ENCODER)
    assert describe_inputs(plan_from(MODEL))[-1].endswith("of 2 (item 4), a sequence of 37 (item 5), padding (item 6)")
    shown = [item.sum(axis=1).tolist() for item in outputs["mask"].items[2:7]]
    assert shown == [[128], [128, 86], [37], [86], [128]]
    assert [item.tolist() for item in outputs["ends"].items[2:7]] == shown
    assert outputs["types"].items[5].tolist() == [[0] * 43 + [1] * 85]


def test_the_vectors_of_padded_tokens_are_not_compared(outputs_of):
    graph = "(float[batch,seq,4] x, int64[batch,seq] attention_mask) => (float[?,?,4] y) { y = Exp(x) }"
    kept = [np.count_nonzero(item, axis=1)[:, 0].tolist() for item in outputs_of(graph)["y"].items[2:6]]
    assert kept == [[128], [128, 86], [37], [86]]


@pytest.mark.parametrize("mask_length", ["total_sequence_length", "seq"])
def test_a_decoding_step_has_a_cache_that_its_mask_and_positions_count(outputs_of, mask_length):
    step = {name: output.items[4] for name, output in outputs_of(DECODER % mask_length).items()}
    assert (step["cache"].shape, step["mask"].tolist(), step["positions"].tolist()) == ((1, 2, 7, 4), [[1] * 8], [[7]])
    assert np.ptp(step["cache"]) > 1


def test_what_the_user_gave_is_not_varied(plan_from, tmp_path):
    write_model(tmp_path / "model.onnx", ENCODER)
    given = "inputs = { attention_mask.value = [1], token_type_ids.range = [0, 0], lengths.value = [9] }"
    assert variants_of(plan_from(f"dims = {{ batch = 1, seq = 9 }}\n{MODEL}{given}")) == set()
    assert variants_of(plan_from(f"dims = {{ batch = 1, seq = 9 }}\n{MODEL}")) == {"padding"}


def test_tensorrt_gets_no_other_shapes(plan_from, tmp_path):
    write_model(tmp_path / "model.onnx", ENCODER)
    assert variants_of(plan_from(MODEL + 'providers = ["TensorrtExecutionProvider"]')) == {"padding"}


def test_two_workloads_keep_only_the_variants_that_both_take(plan_from, tmp_path):
    def plan(batch, like=None):
        write_model(tmp_path / "model.onnx", NEGATING % batch)
        return plan_from(MODEL, like)

    dynamic = plan("N")
    assert list(map(variants_of, with_common_variants(dynamic, plan("B", dynamic)))) == [{"a batch of 2"}] * 2
    assert list(map(variants_of, with_common_variants(dynamic, plan(1, dynamic)))) == [set()] * 2


def test_a_variant_that_is_refused_is_a_change_only_if_it_ran_before(outputs_of):
    rigid = "(float[N,4] x) => (float[?,4] y) { one = Reshape(x, shape) y = Neg(one) }"
    refusing, taking = outputs_of(rigid, shape=np.array([1, 4])), outputs_of(NEGATING % "N")
    assert [item is None for item in refusing["y"].items[2:5]] == [False, True, False]
    assert output_changes(refusing, taking) == []
    assert [change.text for change in output_changes(taking, refusing)] == ["is missing, first in item 4"]


def test_sets_beyond_the_quota_are_kept_evenly(outputs_of, tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(100):
        np.save(tmp_path / "data" / f"{number}.npy", np.full((1, 4), number, np.float32))
    text = MODEL + 'data = "data"'
    whole = outputs_of(NEGATING % 1, text)
    assert [-item[0, 0] for item in whole["y"].items] == list(range(100))
    effort = replace(OUTPUTS_EFFORT, checked_items=4, quota=Quota(pipeline_bytes=20 * 16))
    part = outputs_of(NEGATING % 1, text, effort)
    kept = [number for number, item in enumerate(part["y"].items) if item is not None]
    assert len(kept) <= 20 and max(np.diff([*kept, 100])) <= 21
    assert output_changes(whole, part) == output_changes(part, whole) == []
