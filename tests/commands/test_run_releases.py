"""`run` over official wheels."""

import shutil

import pytest

from models import REGRESSIONS, ROUGHLY, brief_workload, gaps
from ort_common.system import IS_WINDOWS

DIVIDES_BY_ZERO = ["-w", REGRESSIONS / "div_i32_zero.onnx", "--range", "z=0:3"]
DIVISION_BY_ZERO = "STATUS_INTEGER_DIVIDE_BY_ZERO" if IS_WINDOWS else "SIGFPE"


def test_a_slowdown_is_traced_explained_and_stored(product):
    workload = brief_workload(product.folder, "lrn")
    result = product.json("run", "v1.19.2", "v1.21.1", "-w", workload, *ROUGHLY, "--python", "3.10")
    assert (result["verdict"], gaps(result), result["builds"]) == ("range", [("1.20.1", "1.21.0")], 0)
    (step,) = result["steps"]
    assert 2 < step["interval"][0] <= step["ratio"] <= step["interval"][1]
    assert (result["findings"][0]["kind"], result["findings"][0]["subject"]) == ("slower-op", "LRN")
    assert ("git fetch --tags" if shutil.which("git") else "git is needed") in " ".join(result["notes"])
    assert product.json("sql", "SELECT count(*) AS n FROM sample") == [{"n": result["processes"]}]
    assert product.json("sql", "SELECT count(DISTINCT profile) AS n FROM slice WHERE name = 'model_run'") == [{"n": 2}]


def test_the_built_in_pipeline_prints_each_stage(product):
    done = product("run", "v1.13.1", "v1.14.0", "--device", "cpu", "--threads", "1", "--min-effect", "200%")
    assert done.stdout.startswith("1.14.0 runs the built-in pipeline no slower than 1.13.1, to within 200%")
    assert all(row in done.stdout for row in ("| end to end", "| preprocess, in the pipeline", "| infer, alone"))
    assert "Device: cpu" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    stages = product.json("sql", "SELECT DISTINCT stage FROM slice WHERE NOT warmup ORDER BY 1")
    assert [row["stage"] for row in stages] == ["copy", "infer", "preprocess"]


def test_a_speedup_points_to_find_fix_which_finds_it(product):
    arguments = ["1.19.2", "1.20.1", "-w", brief_workload(product.folder, "cumsum_ax0"), *ROUGHLY, "--python", "3.10"]
    result = product.json("run", *arguments, "--releases-only")
    assert (result["verdict"], result["steps"]) == ("none", [])
    assert "--find-fix" in result["summary"]
    result = product.json("run", *arguments, "--releases-only", "--find-fix")
    assert gaps(result) == [("1.19.2", "1.20.0")]
    assert result["steps"][0]["ratio"] < 0.5


@pytest.mark.parametrize(
    ("model", "metric", "ends", "step", "words"),
    [
        ("sigmoid_mul_out", "output", ("1.12.1", "1.14.0"), ("1.13.1", "1.14.0"), "'a' is missing"),
        ("maxpool_ceil", "output", ("1.19.2", "1.21.1"), ("1.20.1", "1.21.0"), "changed shape"),
        ("matmul_bn", "crash", ("1.16.3", "1.17.1"), ("1.16.3", "1.17.0"), "stage 'matmul_bn' raised"),
    ],
)
def test_outputs_and_crashes_are_traced(product, model, metric, ends, step, words):
    result = product.json(
        "run", *ends, "-w", REGRESSIONS / f"{model}.onnx", "--metric", metric, *ROUGHLY, "--python=3.10"
    )
    assert gaps(result) == [step]
    assert words in str(result["findings"] + result["notes"])


def test_memory_is_traced(product):
    options = ["-w", REGRESSIONS / "const_expand.onnx", "--metric", "memory", "--find-fix", "--min-effect", "15"]
    result = product.json("run", "1.23.2", "1.24.1", *options, "--device", "cpu", "--python", "3.12")
    assert gaps(result) == [("1.23.2", "1.24.1")]
    assert result["steps"][0]["ratio"] == pytest.approx(0.71, abs=0.08)


def test_a_range_that_no_python_spans_is_split_at_a_joint(product):
    is_bad = "importlib.metadata.version('onnxruntime') >= '1.24'"
    program = f"import importlib.metadata, onnxruntime, sys; print(sys.version_info.minor * (9 if {is_bad} else 1))"
    result = product.json(
        "run", "1.14.0", "1.24.1", "--device=cpu", "--figure", r"(\d+)", "--", "python", "-c", program
    )
    assert gaps(result) == [("1.23.2", "1.24.1")]
    assert result["steps"][0]["ratio"] == pytest.approx(9)
    assert len([each for each in result["candidates"] if each["name"].startswith("1.23.2")]) == 2


def test_too_little_time_is_inconclusive(product):
    result = product.json("run", "1.20.1", "1.21.0", *ROUGHLY, "--python", "3.10", "--max-time", "0.1s", status=3)
    assert (result["verdict"], result["steps"]) == ("inconclusive", [])


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["1.13.0", "1.14.0"], 2, "Try 1.12.1 or 1.13.1"),
        (["1.14.0", "1.13.1"], 2, "--find-fix"),
        (["1.14.0", "v1.14.0"], 2, "both ends are 1.14.0"),
        (["1.13.1", "1.14.0", "--python", "3.11"], 2, "no wheel for Python 3.11"),
        (["1.13.1", "gone.whl"], 2, "no wheel file"),
        (["1.13.1", "no-such-branch"], *((2, "not a release") if shutil.which("git") else (4, "git is needed"))),
        (["1.13.1", "1.14.0", "--metric", "speed"], 2, "Choose from"),
        (["1.13.1", "1.14.0", "--max-time", "soon"], 2, "no duration"),
        (["1.13.1", "1.14.0", "--", "no-such-program"], 2, "cannot start 'no-such-program'"),
        (["1.24.4", "1.25.0", "--python=3.12", *DIVIDES_BY_ZERO, "--metric=crash"], 2, DIVISION_BY_ZERO),
    ],
)
def test_what_cannot_be_run_gets_a_clear_error(product, arguments, status, words):
    assert words in product("run", "--device", "cpu", *arguments, status=status).stderr
