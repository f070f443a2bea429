"""From 1.21.0 these decoders are slower in one phase alone."""

import json
import os
import re
import shlex
import tomllib

import numpy as np
import pytest

from decoders import CHAT, WEIGHTS, slow_in, write_decoder
from models import ROUGHLY, write_model
from ort_bisect import api
from ort_bisect.commands import shrink
from ort_harness.errors import OutOfTime
from ort_harness.process import gpu

RELEASES = ("1.20.1", "1.21.0")
WORKLOAD = 'seconds = 0.02\n[[stage]]\nmodel = "model.onnx"\nthreads = 1\nsteps = 2\n'


def test_a_programs_slower_first_token_is_a_regression_though_its_steps_are_as_fast(product):
    write_decoder(product.folder / "model.onnx", **slow_in("first token"))
    command = ["--", "python", product.write("chat.py", CHAT), "model.onnx"]
    result = product.json("compare", *RELEASES, *ROUGHLY, *command, status=1)
    assert re.match(r"1.21.0 gives the first token of chat.py [\d.]+ times slower", result["summary"])
    assert [row["name"] for row in result["comparisons"][0]["rows"][:2]] == ["first token", "next token"]
    assert re.match(r"LRN slowed .* a prompt", result["findings"][0]["text"])
    (outputs,) = (each for each in result["check_results"] if each["name"] == "outputs")
    assert outputs["status"] == "passed" and "all 21 chosen tokens agree" in outputs["text"]


PREPARES_EACH_SHAPE = """
import time, onnxruntime as ort
run, seen = ort.InferenceSession.run, set()
def run_after_preparing(session, names, feeds):
    shapes = tuple(each.shape for each in feeds.values())
    if ort.__version__ == "1.21.0" and shapes not in seen:
        seen.add(shapes)
        time.sleep(0.04)
    return run(session, names, feeds)
ort.InferenceSession.run = run_after_preparing
def nothing(_): pass
"""


def test_a_cost_at_each_new_length_is_a_regression_though_repeated_items_hide_it(product):
    write_decoder(product.folder / "model.onnx")
    product.write("shapes.py", PREPARES_EACH_SHAPE)
    stages = '[[stage]]\nfunction = "shapes.py:nothing"\n[[stage]]\nmodel = "model.onnx"\nio_binding = false'
    result = product.json(
        "compare", *RELEASES, *ROUGHLY, "-w", product.write("w.toml", f"seconds = 0.02\n{stages}"), status=1
    )
    assert result["summary"].startswith("At each length of text that it meets for the first time, 1.21.0 gives")
    assert (result["findings"][0]["kind"], result["findings"][0]["subject"]) == ("slower-first", "shapes")
    at_new_lengths, next_token, *_ = result["comparisons"][0]["rows"]
    assert (next_token["name"], at_new_lengths["bad"] > 20e6 > next_token["bad"]) == ("next token", True)


def test_shrink_follows_a_models_slower_step_and_not_its_prompt(product):
    write_decoder(product.folder / "model.onnx", **slow_in("next token"))
    shrunk = product("shrink", *RELEASES, *ROUGHLY, "-w", product.write("w.toml", WORKLOAD), "--out", "small", "--json")
    assert "1.21.0 gives the next token of w.toml" in shrunk.stderr
    assert [node["op_type"] for node in json.loads(shrunk.stdout)["nodes"]] == ["LRN"]


@pytest.mark.parametrize("lengths", [["new"], ["new", "1"]], ids=["one file", "a second for the steps"])
def test_a_node_that_only_reads_a_changed_cache_is_not_blamed(product, lengths):
    """From 1.21.0 this MaxPool gives a smaller output."""
    graph = """(int64[1,new] input_ids, float[1,1,past,8] "past_key_values.0.key")
        => (float[1,?,8] logits, float[1,1,?,8] "present.0.key") {
        cached = Cast<to=11>("past_key_values.0.key")
        vectors = Gather(table, input_ids)  mean = ReduceMean<keepdims=0>(vectors)  image = Expand(mean, size)
        pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(image)
        count = Size(pooled)  factor = Cast<to=1>(count)  scaled = Mul(vectors, factor)
        keys = Unsqueeze(scaled, one)  wide = Cast<to=11>(keys)  joined = Concat<axis=2>(cached, wide)
        "present.0.key" = Cast<to=1>(joined)  context = ReduceMean<axes=[2], keepdims=0>("present.0.key")
        logits = Add(vectors, context) }"""
    prompt = """(int64[1,new] input_ids) => (float[1,?,8] logits, float[1,1,?,8] "present.0.key") {
        vectors = Gather(table, input_ids)  "present.0.key" = Unsqueeze(vectors, one)  logits = Neg(vectors) }"""
    weights = {"table": WEIGHTS["table"], "one": WEIGHTS["one"], "size": np.array([1, 1, 5, 5])}
    stages = [f'[[stage]]\nmodel = "m{length}.onnx"' for length in lengths]
    for length in lengths:
        own = graph if length == lengths[-1] else prompt
        write_model(product.folder / f"m{length}.onnx", own.replace("[1,new]", f"[1,{length}]"), **weights)
    workload = product.write("w.toml", "\n".join(stages))
    result = product.json("compare", *RELEASES, "--device=cpu", "-w", workload, "--metric=output", status=1)
    assert {each["figures"]["op_type"] for each in result["findings"] if "op_type" in each["figures"]} == {"MaxPool"}


@pytest.mark.wheels
def test_shrink_says_so_when_the_time_runs_out_while_it_records_a_step(tmp_path, monkeypatch):
    def out_of_time(change, sampler, scratch):
        sampler.budget.max_seconds = 0
        raise OutOfTime

    monkeypatch.setattr(shrink, "as_single_calls", out_of_time)
    write_decoder(tmp_path / "model.onnx", **slow_in("next token"))
    (tmp_path / "w.toml").write_text(WORKLOAD)
    options = api.Options(workload=tmp_path / "w.toml", device="cpu", min_effect=60, db=tmp_path / "runs.db")
    shrunk = api.shrink(*RELEASES, out=tmp_path / "small", options=options)
    assert shrunk.verdict == "inconclusive" and "The time ran out" in shrunk.summary


def test_record_keeps_the_prompts_and_the_number_of_steps(product, runtime_of):
    write_decoder(product.folder / "model.onnx")
    product("record", "--out", "saved", "--", runtime_of("1.21.0").python, "-c", CHAT, "model.onnx")
    (stage,) = tomllib.loads((product.folder / "saved" / "workload.toml").read_text())["stage"]
    prompts = sorted((product.folder / "saved" / stage["data"]).iterdir())
    assert [np.load(file)["input_ids"].tolist() for file in prompts] == [[[3, 1, 4, 1, 5]], [[9]], [[2, 6, 5]]]
    assert stage["steps"] == 6


def test_record_says_so_where_a_workload_can_make_no_steps(product, runtime_of):
    write_model(
        product.folder / "model.onnx",
        """(int64[1,new] input_ids, int64[1,1,1,all] attention_mask, float[1,1,past,8] "past_key_values.0.key")
        => (float[1,?,1] logits, float[1,1,1,8] "present.0.key") {
        numbers = Cast<to=1>(input_ids)  logits = Unsqueeze(numbers, last)  "present.0.key" = Identity(keys) }""",
        last=np.array([2]),
        keys=np.ones((1, 1, 1, 8), np.float32),
    )
    chat = CHAT.replace('"attention_mask": mask', '"attention_mask": mask[None, None]')
    recorded = product("record", "--out", "saved", "--", runtime_of("1.21.0").python, "-c", chat, "model.onnx")
    assert "Only the prompts of 'model' are replayed" in recorded.stdout + recorded.stderr
    assert "steps" not in (product.folder / "saved" / "workload.toml").read_text()


@pytest.mark.gpu
@pytest.mark.skipif(not gpu.describe(), reason="no NVIDIA GPU")
def test_a_cache_that_stays_on_the_gpu_gives_the_tokens_of_the_cpu(product):
    write_decoder(product.folder / "model.onnx")
    on_cpu = product.write("cpu.toml", WORKLOAD + 'providers = "cpu"\n')
    on_gpu = product.write("gpu.toml", WORKLOAD + 'providers = "cuda"\nprovider_options.cuda.use_tf32 = 0\n')
    more = shlex.split(os.environ.get("ORT_BISECT_TEST_OPTIONS", ""))
    result = product.json(
        "compare", "1.27.0", "1.27.0", "-w", on_cpu, "--bad-workload", on_gpu, "--metric=output", *more
    )
    (outputs,) = (each for each in result["check_results"] if each["name"] == "outputs")
    assert outputs["status"] == "passed" and ": all " in outputs["text"]
