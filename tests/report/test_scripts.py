"""The plain scripts, run on a real release."""

import subprocess
from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

from models import write_model
from ort_bisect.commands.try_script import is_same_but_for_names
from ort_bisect.share.script import endings
from ort_bisect.share.script.source import building_script, loading_script
from ort_bisect.shrink import leads
from ort_bisect.shrink.piece import Piece
from ort_bisect.shrink.whole import Whole
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.failure import Failure
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan

STAGE = '[[stage]]\nmodel = "m.onnx"\n'


@pytest.fixture
def plan_of(tmp_path):
    graph = "(float[2, 3] x, int64[3] n) => (float[2, 3] y) { c = Cast<to = 1>(n)  a = Mul(x, c)  y = Add(a, w) }"
    write_model(tmp_path / "m.onnx", graph, w=np.float32([1, 2.5, 3]))

    def load(text):
        (tmp_path / "w.toml").write_text(text)
        return load_plan(tmp_path / "w.toml", Overrides(threads=1), builtin_folder=tmp_path, scratch=tmp_path)

    return load


@pytest.fixture
def printed(runtime_of, tmp_path):
    def run(script):
        (tmp_path / "repro.py").write_text(script.text)
        return subprocess.check_output([runtime_of("1.20.1").python, "-I", tmp_path / "repro.py"], text=True)

    return run


@pytest.mark.parametrize("metric", sorted(endings.BY_METRIC.keys() - {"output", "crash"}))
def test_a_script_prints_its_metric(plan_of, printed, metric):
    plan = plan_of(f'env.OMP_NUM_THREADS = 1\n{STAGE}session_options.graph_optimization_level = "basic"')
    assert endings.figure_in(printed(loading_script(plan, metric, 2e-5))) > 0


def test_callers_run_in_threads(plan_of, printed):
    script = loading_script(plan_of(f"{STAGE}callers = 2"), "time", 0.01)
    assert "ThreadPoolExecutor" in script.text and endings.figure_in(printed(script)) > 0


def test_values_on_a_second_gpu_get_no_script(plan_of):
    stage = f'{STAGE}providers = "cuda"\non_device = "x"\nprovider_options.cuda.device_id = '
    assert loading_script(plan_of(f"{stage}0"), "time", 0.01) and not loading_script(plan_of(f"{stage}1"), "time", 0.01)


def test_an_upload_beside_two_kernels_fits_a_script(tmp_path):
    def record_ones(plan, stage, names):
        return [{name: np.ones([1, 96, 64, 64], np.float32) for name in names}]

    (tmp_path / "copy").mkdir(), (tmp_path / "out").mkdir()
    builtin = load_plan(None, Overrides(device="cuda"), builtin_folder=tmp_path, scratch=tmp_path)
    whole = Whole(builtin, tmp_path / "copy", record_ones, verbatim=False)
    cut = whole.completed(leads.between_stages(whole, [3, 0, 5], None).guesses[1])
    Piece(whole, cut, [0], needs_real_values=False).write(tmp_path / "out")
    plan = load_plan(tmp_path / "out/workload.toml", Overrides(), builtin_folder=tmp_path, scratch=tmp_path)
    script = building_script(plan, "time", 0.005, tmp_path / "out")
    compile(script.text, "repro.py", "exec")
    assert [script.text.count(each) for each in ("= Conv", "ortvalue_from_numpy", ": 'cuda'}")] == [2, 1, 2]


def test_a_script_feeds_what_the_runner_does(plan_of, printed, runtime_of):
    plan = plan_of(f"{STAGE}inputs.n.range = [2, 9]")
    (y, *_) = measure(plan, runtime_of("1.20.1"), OUTPUTS_EFFORT, Limits(60), inspect=True).outputs["y"].items
    assert f"first values {y.ravel()[:4]}" in printed(loading_script(plan, "output", 0.01))


def test_a_script_that_builds_the_model_needs_no_file(plan_of, tmp_path):
    script = building_script(plan_of(STAGE), "time", 0.01, tmp_path)
    assert not script.files and "y = Add (a, w)" in script.text and "2.5," not in script.text


def built(folder, graph, text="", **how):
    opsets = '"": 17, "ai.onnx.ml": 2'
    onnx.save(onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]> g {graph}"), folder / "m.onnx")
    (folder / "w.toml").write_text(STAGE + text)
    plan = load_plan(folder / "w.toml", Overrides(), builtin_folder=folder, scratch=folder)
    return building_script(plan, "time", 0.01, folder, **how)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ai.onnx.ml.Scaler<offset = [7331.0, 2.0], scale = [1.0, 3.0]>(x)",
        """c = Constant<value = bool {1}>()
        y = If(c) <then_branch = t () => (float[2] a) { a = Constant<value = float[2] {7331, 2}>() },
                   else_branch = e () => (float[2] b) { b = Neg(x) }>""",
    ],
    ids=["in attributes", "in a subgraph"],
)
def test_a_script_holds_no_weights(tmp_path, nodes):
    script = built(tmp_path, f"(float[2] x) => (float[2] y) {{ {nodes} }}")
    assert script is None if "Scaler" in nodes else "7331" not in script.text


@pytest.mark.parametrize("shape", [[3], [1, 3]])
def test_a_script_holds_no_private_input(tmp_path, shape):
    np.save(tmp_path / "x.npy", np.int64([7331, 7332, 7333]).reshape(shape))
    how = tmp_path, f"(int64{shape} x) => (int64{shape} y) {{ y = Neg(x) }}", 'inputs.x.file = "x.npy"'
    if len(shape) > 1:
        assert "np.full((1, 3), 7300, 'int64')" in built(*how).text
    else:
        assert built(*how) is None
        assert "[7331, 7332, 7333]" in built(*how, has_private_inputs=False).text


def test_only_the_same_failure_counts_as_shown():
    vocabulary = {"Input", "does", "not", "have", "rank", "Unsupported", "model", "IR", "version"}
    known = Failure.saying("raised", "Input acme_price does not have rank 2")
    others = [("raised", "Input tensor_4 does not have rank 2"), ("raised", "Unsupported model IR version")]
    assert [is_same_but_for_names(Failure.saying(*each), known, vocabulary) for each in others] == [True, False]
    assert not is_same_but_for_names(Failure("hang"), Failure("SIGSEGV"), vocabulary)


@pytest.mark.parametrize(
    "text", [f"{STAGE}reload_every = 2", f"rate = 5\n{STAGE}", f"env.TOKEN = 'a'\n{STAGE}", f"{STAGE}config.key = 'a'"]
)
def test_what_a_script_would_not_follow_or_keep_private_gets_none(plan_of, text):
    assert loading_script(plan_of(text), "time", 0.01) is None


def test_an_option_from_a_bundle_does_not_become_code(plan_of):
    plan = plan_of(STAGE)
    stage = replace(plan.stages[0], session_options={"intra_op_num_threads": "print(1)"})
    assert loading_script(replace(plan, stages=[stage]), "time", 0.01) is None


@pytest.mark.parametrize(
    ("other", "differ"),
    [
        ("shape (2,), first values [0.10000001 2.        ], checksum 1.5", False),
        ("shape (2,), first values [0.1 2. ], checksum 1.6", True),
        ("shape (1, 2), first values [0.1 2. ], checksum 1.5", True),
        ("shape (2,), first values [0.1 nan], checksum nan", True),
    ],
)
def test_printed_outputs_differ_only_beyond_rounding(other, differ):
    one = "onnxruntime 1.20.1: shape (2,), first values [0.1 2. ], checksum 1.5"
    assert endings.outputs_differ(one, f"onnxruntime 1.21.0: {other}") == differ
