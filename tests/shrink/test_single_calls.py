"""A decoder's loop as single calls, planned for a GPU."""

import numpy as np
import pytest

from decoders import write_decoder
from ort_bisect.shrink.single_calls import as_first_call, resident_inputs
from ort_harness.workload.loading import Overrides, load_plan

STEP = {
    "input_ids": np.ones((1, 1), np.int64),
    "past_key_values.0.key": np.ones((1, 1, 4, 8), np.float32),
    "encoded": np.ones((1, 9, 8), np.float32),
}


@pytest.mark.parametrize(
    ("device", "outputs", "inputs"),
    [("cuda", ["present.0.key"], ["past_key_values.0.key", "encoded"]), ("cpu", [], [])],
)
def test_what_the_loop_kept_on_the_gpu_stays_there(tmp_path, device, outputs, inputs):
    model = write_decoder(tmp_path / "model.onnx", inputs=", float[batch,9,8] encoded")
    (stage,) = load_plan(model, Overrides(device=device), builtin_folder=tmp_path, scratch=tmp_path).stages
    assert (as_first_call(stage).device_outputs, resident_inputs(stage, STEP)) == (outputs, inputs)
