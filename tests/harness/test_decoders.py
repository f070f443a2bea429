"""A model whose outputs are fed back: how it is recognised, run and judged."""

from dataclasses import replace

import numpy as np
import pytest

from decoders import WEIGHTS, WIDTH, WORDS, expected_logits, write_decoder
from models import write_model
from ort_bisect.share.workload_file import workload_toml
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import BadWorkload
from ort_harness.inputs.wording import describe_inputs
from ort_harness.outputs.comparing import Output, output_changes
from ort_harness.outputs.similarity import describe, similarity
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

MODEL = '[[stage]]\nmodel = "model.onnx"\n'
PROMPT = [3, 1, 4, 1, 5]
GIVEN_PROMPT = f"inputs.input_ids.value = {PROMPT}\n"
COUNTER = "(float[N,2] x, float[N,2] {0}) => (float[N,2] y, float[N,2] {1}) {{ {1} = Add({0}, x)  y = Neg({1}) }}"
ENCODER_DECODER = {
    "inputs": ', float[batch,1,frames,8] "past_key_values.0.encoder.key"',
    "nodes": 'extra = ReduceMax<keepdims=0>("past_key_values.0.encoder.key")',
}


@pytest.fixture
def run(plan_from, runtime_of):
    def outputs(text, effort=OUTPUTS_EFFORT):
        return measure(plan_from(text), runtime_of("1.20.1"), effort, Limits(60), inspect=True)

    return outputs


@pytest.mark.parametrize(
    "names",
    [
        {},
        {"past": "past_key_self_0", "present": "present_key_self_0", "lengths": ("seq", "seq", "seq")},
        {"past": "cache_0_0", "present": "cat_5", "logits": "linear_7", "lengths": ("s0", "s1", "s2")},
    ],
    ids=["optimum", "one name for all lengths", "torch.onnx"],
)
def test_a_prompt_is_followed_by_steps_that_read_its_cache(tmp_path, run, names):
    write_decoder(tmp_path / "model.onnx", **names)
    logits = names.get("logits", "logits")
    measurement = run(MODEL + "steps = 7\n" + GIVEN_PROMPT)
    assert list(measurement.outputs) == [logits, f"{logits}[prompt]"]
    assert measurement.outputs[logits].is_logits
    assert np.allclose(measurement.outputs[logits].items[0][0], expected_logits(PROMPT, 7), atol=1e-4)
    assert {"first_token", "next_token"} <= measurement.figures.keys()


def test_bound_steps_give_the_same(tmp_path, run):
    write_decoder(tmp_path / "model.onnx")
    logits = run(MODEL + "io_binding = true\n" + GIVEN_PROMPT).outputs["logits"].items[0][0]
    assert np.allclose(logits, expected_logits(PROMPT, 8), atol=1e-4)


def test_real_prompts_of_any_length_need_only_their_tokens(tmp_path, run):
    write_decoder(tmp_path / "model.onnx", inputs=", int64[batch,sequence_length] position_ids")
    (tmp_path / "prompts").mkdir()
    for number, prompt in enumerate([PROMPT, PROMPT[:2]]):
        np.savez(tmp_path / "prompts" / f"{number}.npz", input_ids=[prompt])
    first, second, *_ = run(MODEL + 'data = "prompts"\n').outputs["logits"].items
    assert np.allclose(first[0], expected_logits(PROMPT, 8), atol=1e-4)
    assert np.allclose(second[0], expected_logits(PROMPT[:2], 8), atol=1e-4)


def test_a_functions_mask_is_fed_with_its_padding(tmp_path, run):
    write_decoder(tmp_path / "model.onnx")
    given = f"dict(input_ids=np.int64([{[7, *PROMPT]}]), attention_mask=np.int64([[0, 1, 1, 1, 1, 1]]))"
    (tmp_path / "text.py").write_text(f"import numpy as np\ndef tokenise(inputs): return {given}")
    outputs = run('[[stage]]\nfunction = "text.py:tokenise"\n' + MODEL + "steps = 0\n").outputs
    assert np.allclose(outputs["model.logits"].items[0][0], expected_logits(PROMPT, 0), atol=1e-4)


def test_another_input_for_each_token_takes_the_steps_too(tmp_path, run):
    more = {"inputs": ", int64[batch,sequence_length] token_type_ids", "nodes": "extra = Gather(kinds, token_type_ids)"}
    write_decoder(tmp_path / "model.onnx", **more, kinds=np.zeros((2, WIDTH), np.float32))
    logits = run(MODEL + GIVEN_PROMPT).outputs["logits"].items[0][0]
    assert logits.shape == (9, WORDS) and np.allclose(logits, expected_logits(PROMPT, 8), atol=1e-4)


def test_a_mask_that_we_cannot_extend_leaves_single_calls(tmp_path, plan_from):
    write_model(
        tmp_path / "model.onnx",
        """(int64[N,new] input_ids, float[N,1,new,all] attention_mask, float[N,1,past,2] past_0)
        => (float[N,1,?,2] present_0) { present_0 = Concat<axis=2>(past_0, past_0) }""",
    )
    assert not plan_from(MODEL).phases


def test_a_named_state_with_a_batch_is_no_cache(tmp_path, plan_from):
    graph = "(int64[N,L] input_ids, float[2,1,N,4] memory) => (float[2,1,N,4] kept) { kept = Neg(memory) }"
    write_model(tmp_path / "model.onnx", graph)
    (stage,) = plan_from(MODEL + 'state = { memory = "kept" }').stages
    assert stage.state and not stage.decoder


def test_a_rerankers_one_score_is_judged_as_a_number(tmp_path, run):
    def outputs(scale):
        write_decoder(tmp_path / "model.onnx", head=scale * WEIGHTS["head"][:, :1])
        return run(MODEL).outputs

    assert any(change.beyond_rounding for change in output_changes(outputs(1), outputs(2)))


def test_stages_beside_a_decoder_or_with_its_names_are_wired_by_what_fits(tmp_path, plan_from):
    write_decoder(tmp_path / "model.onnx")
    write_model(
        tmp_path / "choose.onnx", f"(float[N,L,{WORDS}] scores) => (float[N,L,{WORDS}] y) {{ y = Neg(scores) }}"
    )
    write_model(tmp_path / "forecast.onnx", "(float[N,L,W] past_values) => (float[N,L,W] z) { z = Neg(past_values) }")
    plan = plan_from(MODEL + MODEL.replace("model.", "choose.") + MODEL.replace("model.", "forecast."))
    assert [stage.inputs[0].from_output for stage in plan.stages[1:]] == ["logits", "y"]


@pytest.mark.parametrize("keys", ["", "state = false"])
def test_a_head_size_that_the_builder_left_open_is_read_from_the_projection(tmp_path, plan_from, keys):
    write_model(
        tmp_path / "model.onnx",
        """(int64[batch,new] input_ids, float[batch,1,past_sequence_length,kv_cache_dim] "past_key_values.0.key",
        float[batch,1,past_sequence_length,kv_cache_dim] "past_key_values.0.value")
        => (float[batch,new,16] logits, float[batch,1,?,?] "present.0.key", float[batch,1,?,?] "present.0.value") {
        packed = Gather(table, input_ids)
        logits, "present.0.key", "present.0.value" = GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            packed, , , "past_key_values.0.key", "past_key_values.0.value") }""",
        table=np.ones((WORDS, 32), np.float32),
    )
    assert [each.generated.shape[-1] for each in plan_from(MODEL + keys).stages[0].inputs[1:]] == [8, 8]


def test_the_cache_is_one_input(tmp_path, plan_from):
    write_decoder(tmp_path / "model.onnx")
    assert describe_inputs(plan_from(MODEL))[:3] == [
        f"model.input_ids: int64 1x64 in [0, {WORDS - 1}] (indices)",
        "model.attention_mask: int64 1x64 = 1 (a mask that hides nothing)",
        "model.cache: 1 tensor, empty, then fed back for 8 steps of one token",
    ]


def test_a_cache_that_no_step_reads_is_one_output(tmp_path, run):
    write_decoder(tmp_path / "model.onnx")
    measurement = run(MODEL + "steps = 0\n")
    assert list(measurement.outputs) == ["logits", "logits[prompt]", "cache"]
    assert "next_token" not in measurement.figures


def test_a_merged_model_keeps_what_its_first_call_made_of_the_encoder(tmp_path, run, plan_from):
    write_decoder(
        tmp_path / "model.onnx",
        inputs=ENCODER_DECODER["inputs"] + ", float[batch,1,frames,8] encoded, bool[1] use_cache_branch",
        outputs=', float[?,1,?,8] "present.0.encoder.key"',
        nodes="""used = Where(use_cache_branch, "past_key_values.0.encoder.key", encoded)
            extra = ReduceMax<keepdims=0>(used)
            "present.0.encoder.key" = Where(use_cache_branch, placeholder, encoded)""",
        placeholder=np.float32([99]),
    )
    logits = run(MODEL + GIVEN_PROMPT + "inputs.encoded.value = 0\n").outputs["logits"].items[0][0]
    assert np.allclose(logits, expected_logits(PROMPT, 8), atol=1e-4)
    (branch,) = (each for each in plan_from(MODEL).stages[0].inputs if each.name == "use_cache_branch")
    assert not any(made.high for made in (branch.generated, *branch.variants.values()))


def test_a_model_that_reads_no_prompt_takes_its_cache_from_the_stage_before(tmp_path, run, plan_from):
    write_decoder(tmp_path / "model.onnx")
    write_decoder(tmp_path / "with_past.onnx", lengths=(1, "past_sequence_length", "total_sequence_length"))
    alone = '[[stage]]\nmodel = "with_past.onnx"\ninputs.input_ids.value = 3\nsteps = 2\n'
    assert plan_from(alone).phases == ["next_token"]
    outputs = run(MODEL + "steps = 0\ninputs.input_ids.value = [3, 3]\n" + alone).outputs
    assert "model.cache" not in outputs
    assert np.allclose(outputs["with_past.logits"].items[0][0], expected_logits([3, 3], 2)[1:], atol=1e-4)


def test_positions_count_on_and_must_fit_the_models_table(tmp_path, run, plan_from):
    more = {"inputs": ", int64[own_batch,own_length] position_ids", "outputs": ", float[?,?,1] places"}
    table = np.arange(70, dtype=np.float32)[:, None]
    write_decoder(tmp_path / "model.onnx", **more, nodes="places = Gather(numbers, position_ids)", numbers=table)
    assert run(MODEL + "steps = 6\n").outputs["places"].items[0].tolist() == list(range(70))
    with pytest.raises(BadWorkload, match="has 70 positions, and its prompt and steps need 72"):
        plan_from(MODEL)


def test_inputs_that_count_tokens_follow_each_prompt_and_its_steps(tmp_path, run):
    write_decoder(
        tmp_path / "model.onnx",
        inputs=", int32[1] past_sequence_length, int32[batch] seqlens_k, int64 total_sequence_length",
        outputs=", int32[1] cached, int32[?] last, int64 total",
        nodes="cached = Abs(past_sequence_length)  last = Abs(seqlens_k)  total = Abs(total_sequence_length)",
    )
    outputs = run(MODEL + "steps = 2\n" + GIVEN_PROMPT).outputs
    counted = [outputs[name].items[0].tolist() for name in ("cached", "last", "total")]
    assert counted == [[0, 5, 6], [4, 5, 6], [5, 6, 7]]


def test_a_plan_with_real_prompts_is_written_back_without_the_size_of_one(tmp_path, plan_from):
    write_decoder(tmp_path / "model.onnx")
    plan = plan_from(MODEL + GIVEN_PROMPT)
    assert plan_from(workload_toml(plan)).stages[0].decoder.fitted == ["attention_mask"]


@pytest.mark.parametrize("checked_items", [0, 1])
def test_bound_steps_do_not_keep_each_others_caches(tmp_path, run, checked_items):
    large = {"outputs": ', float[1024,1024] "present.large"', "size": np.array([1024, 1024])}
    nodes = 'seed = ReduceMean<keepdims=0>(vectors)  "present.large" = Expand(seed, size)'
    write_decoder(tmp_path / "model.onnx", **large, nodes=nodes)
    figures = run(
        MODEL + "io_binding = true\nsteps = 40\n", replace(OUTPUTS_EFFORT, checked_items=checked_items)
    ).figures
    assert figures["memory"] - figures["memory_loaded"] < 20 * 4 * 2**20


@pytest.mark.parametrize("keys", ["", "steps = 3\n", "state = false\n"])
def test_a_plan_that_is_written_back_feeds_back_the_same(tmp_path, plan_from, keys):
    write_decoder(tmp_path / "model.onnx")
    plan = plan_from(MODEL + keys)
    assert plan_from(workload_toml(plan)).stages[0].decoder == plan.stages[0].decoder
    assert bool(plan.phases) == ("state" not in keys)


@pytest.mark.parametrize(
    ("names", "pairs"),
    [(("state", "stateN"), ""), (("h0", "hn"), ""), (("total_1", "sum_1"), 'state = { "total_*" = "sum_*" }\n')],
)
def test_a_recurrent_state_passes_from_item_to_item(tmp_path, run, names, pairs):
    write_model(tmp_path / "model.onnx", COUNTER.format(*names))
    effort = replace(OUTPUTS_EFFORT, checked_items=3)
    items = run(MODEL + pairs + "inputs.x = { value = 1, shape = [1, 2] }\n", effort).outputs["y"].items
    assert [item[0, 0] for item in items[:3]] == [-1, -2, -3]


def test_other_inputs_are_not_taken_for_a_state(tmp_path, plan_from):
    write_model(tmp_path / "model.onnx", COUNTER.format("input", "output"))
    assert not plan_from(MODEL).stages[0].state
    layer = "(float[N,4] hidden_states, float[N,4] mask) => (float[N,4] out_hidden_states)"
    write_model(tmp_path / "model.onnx", layer + "{ out_hidden_states = Mul(hidden_states, mask) }")
    assert not plan_from(MODEL).stages[0].state


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ('state = { stateN = "state" }', "unknown input 'stateN'. Did you mean 'state'"),
        ('state = { state = "z" }', "unknown output 'z'"),
        ('state = ["state"]', "as in state = "),
        ("steps = 4", "'steps' is for a decoder"),
        ('callers = 2\nstate = { state = "stateN" }', "Give it one caller"),
    ],
)
def test_wrong_keys_say_what_to_write(tmp_path, plan_from, keys, error):
    write_model(tmp_path / "model.onnx", COUNTER.format("state", "stateN"))
    with pytest.raises(BadWorkload, match=error):
        plan_from(MODEL + keys)


def test_each_phase_keeps_its_timed_calls_and_those_are_no_leak(tmp_path, run):
    write_decoder(tmp_path / "model.onnx")
    measurement = run(MODEL, Effort(seconds=0.01, leak_seconds=0.2, leak_if_slow=True))
    counts = {calls.span: calls.count for calls in measurement.timed_calls}
    assert counts["next token"] == 8 * counts["first token"]
    assert measurement.figures["leak"] == 0


def judged(old, new, **more):
    sides = [Output([np.float32([side])], is_logits=True, **more) for side in (old, new)]
    (change,) = output_changes({"logits": sides[0]}, {"logits": sides[1]})
    return change.beyond_rounding, describe(similarity(*sides))


def test_logits_are_judged_by_their_tokens_and_distributions():
    clear, tied = [9, 0, 1, -np.inf], [5, 5.00001, 0, 0]
    assert judged([clear], [[109, 100, 101.5, -np.inf]])[0] is False
    assert judged([clear, tied], [clear, [5.00001, 5, 0, 0]])[0] is False
    assert judged([clear], [[2, 0, 1, -np.inf]])[0] is True
    is_changed, text = judged([clear, clear, clear], [clear, [0, 9, 1, -np.inf], clear])
    assert is_changed and text.startswith("2 of 3 chosen tokens agree, and they first part at token 2;")


def test_an_untrained_models_flat_distribution_hides_no_change():
    assert judged([[0.001, 0, 0]], [[0, 0.001, 0]], coarse=True)[0] is True
