"""ONNX Runtime's errors as they may be shared, by the words of a real library."""

import pytest

from ort_harness.failure.cleaning import in_orts_words
from ort_harness.process.library import vocabulary_of

FAIL = "[ONNXRuntimeError] : 1 : FAIL : "


@pytest.mark.parametrize(
    ("error", "shared"),
    [
        (
            f"acme.Fail: {FAIL}Load model from /home/max/my a/m.onnx failed:Node (acme_salary) Op (Gemm) failed",
            f"{FAIL}Load model from (hidden) failed:Node ((hidden)) Op (Gemm) failed",
        ),
        (
            "Error in execution: Non-zero status code returned while running Gather node. Name:'input' Status Message: "
            "indices element out of data bounds, idx=5550123 must be within the inclusive range [-30,29]",
            "Error in execution: Non-zero status code returned while running Gather node. Name:'(hidden)' Status "
            "Message: indices element out of data bounds, idx=(hidden) must be within the inclusive range [-30,29]",
        ),
        (
            f"{FAIL}/src/onnxruntime/core/graph/graph.cc:1234 Invalid value 'not the same data' in /root/data",
            f"{FAIL}graph.cc:1234 Invalid value '(hidden)' in (hidden)",
        ),
        (f"{FAIL}Invalid input name: größe", f"{FAIL}Invalid input name: (hidden)"),
        ("KeyError: 'the input'", ""),
    ],
)
def test_only_the_words_of_onnx_runtime_stay(runtime_of, error, shared):
    assert in_orts_words(error, vocabulary_of(runtime_of("1.20.1"))) == shared
