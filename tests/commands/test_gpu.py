"""On an NVIDIA GPU. `ORT_BISECT_TEST_OPTIONS` adds options, such as `--wheels` on a machine with no index."""

import os
import shlex
import subprocess
import sys

import pytest

from models import EXAMPLES, gaps
from ort_harness.process import gpu
from ort_profiles.nsys import find_nsys

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not gpu.describe(), reason="no NVIDIA GPU")]
needs_nsight = pytest.mark.skipif(not find_nsys(), reason="no Nsight Systems")
NEW = ["1.27.0", "1.27.0"]


@pytest.fixture
def ask(product):
    subprocess.run([sys.executable, EXAMPLES / "make_models.py"], check=True)

    def command(name, candidates, *workloads, options=(), remedies=False):
        chosen = [
            f"{flag}={EXAMPLES / each}.toml"
            for flag, each in zip(["--workload", "--bad-workload"], workloads, strict=False)
        ]
        more = shlex.split(os.environ.get("ORT_BISECT_TEST_OPTIONS", ""))
        result = product.json(
            name, *candidates, *chosen, *options, "--releases-only", *more, status=(0, 1), remedies=remedies
        )
        print(result["summary"], *(each["text"] for each in result["findings"]), *result["notes"], sep="\n")
        return result, {each["kind"]: each for each in reversed(result["findings"])}

    return command


@needs_nsight
def test_the_1_14_regression_is_found_and_explained(ask):
    result, findings = ask("run", ["v1.13.1", "v1.14.0"])
    assert gaps(result) == [("1.13.1", "1.14.0")]
    assert "lost when they run together" in result["steps"][0]["note"]
    assert result["findings"][0]["kind"] == "lost-overlap"
    assert "default-stream" in findings
    assert "slower-kernel" not in findings


def test_a_changed_default_that_hides_the_slowdown_is_pinned(ask):
    result, findings = ask("compare", ["1.13.1", "1.14.0"], "pipeline")
    assert (result["verdict"], gaps(result)) == ("regression", [("1.13.1", "1.14.0")])
    assert "cudnn_conv_use_max_workspace=1" in result["summary"]
    figures = findings["changed-setting"]["figures"]
    assert figures["ratio_as_given"] < 1 < figures["ratio_pinned"]


def test_a_provider_option_is_set_back(ask):
    result, _ = ask("compare", NEW, "pipeline", "pipeline-no-tf32", remedies=True)
    assert result["remedies"][0]["settings"] == {"provider_options": {"CUDAExecutionProvider": {"use_tf32": "1"}}}


@needs_nsight
def test_a_decoder_on_the_default_stream_still_suffers_from_the_first_fix(ask):
    result, findings = ask("compare", ["1.13.1", "1.14.0", "1.14.1"], "pipeline-decoder")
    assert set(gaps(result)) == {("1.13.1", "1.14.0"), ("1.13.1", "1.14.1")}
    assert "default-stream" in findings


@needs_nsight
def test_tf32_off_gives_slower_kernels_and_no_lost_overlap(ask):
    result, findings = ask("compare", NEW, "pipeline", "pipeline-no-tf32")
    assert result["verdict"] == "regression"
    assert "slower-kernel" in findings
    assert "lost-overlap" not in findings


def test_a_silent_fallback_leads(ask):
    result, _ = ask("compare", NEW, "dense", "dense-fallback")
    assert (result["verdict"], result["findings"][0]["kind"]) == ("regression", "provider-fallback")


def test_an_int8_model_shows_its_cpu_nodes_and_copies(ask):
    result, findings = ask("compare", NEW, "dense", "dense-int8", remedies=True)
    assert result["remedies"] or any("No setting that was tried" in note for note in result["notes"])
    assert "DynamicQuantizeLinear" in findings["provider-fallback"]["figures"]["nodes"]
    assert findings["provider-fallback"]["figures"]["added_copies"] > 0


def test_the_difference_from_the_cpu_shrinks_with_tf32_off(ask):
    _, findings = ask("compare", NEW, "dense-cpu", "dense", options=["--metric", "output"])
    assert findings["output-changed"]["figures"]["median"] > 1e-5
    result, _ = ask("compare", NEW, "dense-cpu", "dense-no-tf32", options=["--metric", "output"])
    assert result["verdict"] == "none"
    assert any(note.startswith("Within rounding") for note in result["notes"])


def test_gpu_memory_is_measured(ask):
    result, _ = ask("compare", NEW, "dense", "pipeline", options=["--metric", "gpu-memory"])
    assert result["steps"][0]["ratio"] > 1.2


def test_the_1_14_regression_shrinks_to_an_upload_beside_a_kernel(product):
    more = shlex.split(os.environ.get("ORT_BISECT_TEST_OPTIONS", ""))
    shrunk = product.json("shrink", "1.13.1", "1.14.0", "--releases-only", *more)
    print(shrunk["summary"], (product.folder / "shrunk/issue.md").read_text(), sep="\n")
    upload, *kernels = shrunk["nodes"]
    assert (shrunk["verdict"], upload["stage"], upload["op_type"]) == ("shrunk", "copy", "Cast")
    assert {each["stage"] for each in kernels} == {"infer"} and len(kernels) <= 7
    assert "On the machine above it printed" in (product.folder / "shrunk/issue.md").read_text()
