"""A program that decodes, as the hook and the shim see it."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decoders import CHAT, WEIGHTS, write_decoder
from models import write_model
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.outputs.comparing import output_changes
from ort_harness.outputs.matching import matched_calls
from ort_harness.plan import Plan
from ort_harness.process.capture import capture
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

pytestmark = pytest.mark.wheels
GENAI_INIT = """import ctypes, glob, importlib.util, os
(folder,) = importlib.util.find_spec("onnxruntime").submodule_search_locations
(os.environ["ORT_LIB_PATH"],) = glob.glob(folder + "/capi/libonnxruntime.so*")
ctypes.CDLL(os.environ["ORT_LIB_PATH"])
from onnxruntime_genai.onnxruntime_genai import *
"""
GENAI_EXTENSION = """import ctypes, os
os.environ["ORT_DYLIB_PATH"] = os.environ["ORT_LIB_PATH"]
ctypes.CDLL("./chat.so").main(2, (ctypes.c_char_p * 2)(b"", b"model.onnx"))
"""
ON_EMBEDDINGS = """import sys, numpy as np, onnxruntime as ort
session = ort.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
vectors, cache = np.full((1, 3, 2), float(sys.argv[1]), np.float32), np.zeros((1, 0, 2), np.float32)
for _ in range(4):
    _, cache = session.run(None, {"inputs_embeds": vectors, "past_0": cache})
    vectors = np.ones((1, 1, 2), np.float32)
"""


def compile_chat(program, *flags):
    subprocess.run(["cc", Path(__file__).with_name("chat.c"), *flags, "-pthread", "-ldl", "-o", program], check=True)
    return str(program)


@pytest.fixture(params=["Python plain", "Python bound", "C plain", "C bound"])
def chat(request, tmp_path):
    write_decoder(tmp_path / "model.onnx")
    language, way = request.param.split()
    program = [compile_chat(tmp_path / "chat")] if language == "C" else ["python", "-c", CHAT]
    return Plan("chat", command=[*program, "model.onnx", way], folder=str(tmp_path))


def test_prompts_are_told_from_steps_even_if_they_have_one_token(chat, runtime, tmp_path):
    measurement = capture(chat, runtime, Limits(60), tmp_path, None).measurement
    assert measurement.profiles["model"][0]["phases"] == 3 * ["first_token", *6 * ["next_token"]]
    assert measurement.figures["first_token"] > 0 and measurement.figures["next_token"] > 0


def test_calls_are_matched_by_their_tokens_so_far_whatever_the_cache_holds(chat, runtime, tmp_path):
    def outputs_with(**weights):
        write_decoder(tmp_path / "model.onnx", **weights)
        return measure(chat, runtime, OUTPUTS_EFFORT, Limits(60), inspect=True)

    before = outputs_with()
    rescaled = outputs_with(table=2 * WEIGHTS["table"], head=WEIGHTS["head"] / 2)
    assert [name for name, output in before.outputs.items() if not output.lines] == ["logits", "logits[prompt]"]
    assert len(matched_calls(before.calls, rescaled.calls)["model"].pairs) == 21
    assert not output_changes(before.outputs, rescaled.outputs)

    # Once the texts have parted, equal tokens at equal places are other calls.
    other = outputs_with(head=np.roll(WEIGHTS["head"], 1, axis=1))
    assert len(matched_calls(before.calls, other.calls)["model"].pairs) == 3


def test_a_step_continues_the_sequence_of_its_cache_in_whatever_thread(chat, runtime):
    hopping = replace(chat, command=[*chat.command, "hopping"])
    calls = [measure(plan, runtime, OUTPUTS_EFFORT, Limits(60), inspect=True).calls for plan in (chat, hopping)]
    assert len(matched_calls(*calls)["model"].pairs) == 21


def test_tokens_that_are_bound_by_their_address_are_read(runtime, tmp_path):
    """As optimum binds them. ONNX's number for the type leaves only the way that a GPU's memory is read."""
    write_decoder(tmp_path / "model.onnx")
    by_address = CHAT.replace(
        "binding.bind_cpu_input(name, value)",
        "binding.bind_input(name, 'cpu', 0, 7, value.shape, value.ctypes.data) if value.dtype == np.int64 "
        "else binding.bind_cpu_input(name, value)",
    )
    plans = [
        Plan("chat", command=["python", "-c", each, "model.onnx", "bound"], folder=str(tmp_path))
        for each in (CHAT, by_address)
    ]
    calls = [measure(plan, runtime, OUTPUTS_EFFORT, Limits(60), inspect=True).calls for plan in plans]
    assert len(matched_calls(*calls)["model"].pairs) == 21


def test_steps_are_matched_where_their_prompts_floats_differ_only_by_rounding(runtime, tmp_path):
    write_model(
        tmp_path / "model.onnx",
        """(float[1,new,2] inputs_embeds, float[1,past,2] past_0) => (float[1,1,1] y, float[1,?,2] present_0) {
        present_0 = Concat<axis=1>(past_0, inputs_embeds)  y = ReduceMean(present_0) }""",
    )

    def calls_after(prompt):
        plan = Plan("chat", command=["python", "-c", ON_EMBEDDINGS, prompt], folder=str(tmp_path))
        return measure(plan, runtime, OUTPUTS_EFFORT, Limits(60), inspect=True).calls

    first, rounded, other = map(calls_after, ["2", "2.000001", "5"])
    assert len(matched_calls(first, rounded)["model"].pairs) == 4
    assert not matched_calls(first, other)["model"].pairs


def test_a_library_that_is_opened_as_onnxruntime_genai_opens_it_is_watched(runtime, tmp_path):
    write_decoder(tmp_path / "model.onnx")
    compile_chat(tmp_path / "chat.so", "-shared", "-fPIC")
    (package := tmp_path / "onnxruntime_genai").mkdir()
    (package / "__init__.py").write_text(GENAI_INIT)
    (package / "onnxruntime_genai.py").write_text(GENAI_EXTENSION)
    plan = Plan("chat", command=["python", "-c", "import onnxruntime_genai"], folder=str(tmp_path))
    assert measure(plan, runtime, OUTPUTS_EFFORT, Limits(60), inspect=True).stages["model"]["calls"] == 21
