"""What each side ran must be its own: its ONNX Runtime, its optimised model, and the whole input."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from uv import find_uv_bin

from models import REGRESSIONS
from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_common.system.layout import SITE_PACKAGES
from ort_harness.effort import Effort
from ort_harness.errors import BadWorkload, WrongLibrary
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

COMPARE = ("compare", "1.19.2", "1.20.0", "--device", "cpu", "--python", "3.10", "--metric", "output", "--")
START = """
import os, shutil, sys, numpy as np, onnxruntime as ort
def optimise(model, to):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = to
    ort.InferenceSession(model, options)
"""


@pytest.fixture
def run_on(runtime_of, tmp_path):
    shutil.copy(REGRESSIONS / "pad_avgpool.onnx", tmp_path / "model.onnx")

    def run(release, program):
        plan = Plan("command", command=["python", "-c", START + program], folder=str(tmp_path))
        return measure(plan, runtime_of(release), Effort(), Limits(60))

    return run


def test_both_sides_get_the_piped_input(product):
    shutil.copy(REGRESSIONS / "pad_avgpool.onnx", product.folder / "model.onnx")
    reads = "for line in sys.stdin: s.run(None, {'x': np.full(s.get_inputs()[0].shape, int(line), np.float32)})"
    product.write("app.py", f"{START}s = ort.InferenceSession('model.onnx')\n{reads}")
    command = [sys.executable, "-m", "ort_bisect", COMPARE[0], "--no-remedies", *COMPARE[1:], "python", "app.py"]
    done = subprocess.run(command, input="1\n2\n3\n", cwd=product.folder, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stdout + done.stderr


@pytest.mark.wheels
def test_the_python_interface_leaves_its_callers_input_alone(monkeypatch):
    monkeypatch.setattr("ort_harness.process.piped_input.PipedInput.of_this_process", pytest.fail)
    with open_installer(Options(device="cpu", python="3.10"), Progress(), Notes()) as installer:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate("1.20.0")])
        assert installer.runtime(target).piped_input is None


def test_a_program_that_installs_another_ort_is_refused_and_the_cache_is_mended(product, official_wheel, tmp_path):
    cache = tmp_path / "cache"
    install = f"{find_uv_bin()} pip install -q --offline --no-cache --no-deps {official_wheel('1.20.0')}"
    script = f"{install}; python -c 'import onnxruntime; print(1)'"
    refused = product(*COMPARE, "sh", "-c", script, status=2, ORT_BISECT_CACHE=str(cache))
    assert "changed the environment that it ran in" in refused.stderr
    installed = {path.name for path in cache.glob("environments/*/lib/*/site-packages/onnxruntime-*")}
    assert installed == {"onnxruntime-1.19.2.dist-info", "onnxruntime-1.20.0.dist-info"}


def test_a_package_that_a_program_added_is_gone_for_the_next_command(runtime_of):
    added = next(runtime_of("1.19.2").root.glob(SITE_PACKAGES)) / "added-1.0.dist-info"
    added.mkdir()
    assert runtime_of("1.19.2").is_intact()
    assert not added.exists()


def test_another_ort_on_the_path_is_refused(run_on, runtime_of, tmp_path):
    other = str(next(runtime_of("1.20.0").root.glob(SITE_PACKAGES)))
    (tmp_path / "stage.py").write_text("def f(item):\n    return {}")
    stages = Plan("function", stages=[StagePlan("f", function=f"{tmp_path}/stage.py:f")], env={"PYTHONPATH": other})
    program = replace(stages, stages=[], command=["python", "-c", "import onnxruntime"])
    for plan in (stages, program):
        with pytest.raises(WrongLibrary, match="not the candidate's"):
            measure(plan, runtime_of("1.19.2"), Effort(seconds=0, most_items=5, leak_seconds=0), Limits(60))


@pytest.mark.parametrize(
    "program",
    [
        "os.path.exists('opt.onnx') or optimise('model.onnx', 'opt.onnx')\nort.InferenceSession('opt.onnx')",
        "if not os.path.exists('opt.onnx'): optimise('model.onnx', 'part.onnx'); os.rename('part.onnx', 'opt.onnx')\n"
        "ort.InferenceSession(open('opt.onnx', 'rb').read())",
        "optimise('opt.onnx' if os.path.exists('opt.onnx') else 'model.onnx', 'opt.onnx')",
    ],
    ids=["kept", "renamed", "saved again"],
)
def test_a_model_that_one_side_optimised_is_refused_on_the_other(run_on, program):
    run_on("1.19.2", program)
    for _ in range(2):
        with pytest.raises(BadWorkload, match=r"on 1.20.0, the command ran \S+opt.onnx, which it wrote on 1.19.2"):
            run_on("1.20.0", program)


def test_a_model_may_be_written_anew_or_downloaded_once(run_on):
    anew = "optimise('model.onnx', 'opt.onnx')\nort.InferenceSession('opt.onnx')"
    once = "os.path.exists('got.onnx') or shutil.copy('opt.onnx', 'got.onnx')\nort.InferenceSession('got.onnx')"
    for program, stage in ((anew, "opt"), (once, "got")):
        for release in ("1.19.2", "1.20.0"):
            assert stage in run_on(release, program).stages
