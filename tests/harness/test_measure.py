"""The runner, in real environments."""

import numpy as np
import onnx
import pytest

from models import write_model
from ort_harness.effort import Effort
from ort_harness.errors import ProcessFailed
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.runner.pipeline.steady_state import by_pass, time_per_item, warmup_items
from ort_harness.workload.loading import Overrides, load_plan
from scratch_repo import eventually, is_gone

DOUBLE = '[[stage]]\nname = "double"\nmodel = "double.onnx"\n'
MINE = '[[stage]]\nname = "mine"\nfunction = "mine.py:work"\n'


@pytest.fixture
def run(tmp_path, runtime_of):
    write_model(tmp_path / "double.onnx", "(float[1000] x) => (float[1000] y) { y = Add(x, x) }")

    def once(text, code="", release="1.20.1", python="3.10", silence=60):
        (tmp_path / "w.toml").write_text(text)
        (tmp_path / "mine.py").write_text(f"import itertools, os, sys, time, numpy as np\n{code}")
        plan = load_plan(tmp_path / "w.toml", Overrides(threads=1), builtin_folder=tmp_path, scratch=tmp_path)
        effort = Effort(seconds=0.05, alone=True, checked_items=1)
        return measure(plan, runtime_of(release, python), effort, Limits(silence), inspect=True)

    return once


@pytest.mark.parametrize(("release", "python"), [("1.12.0", "3.8"), ("1.13.1", "3.10"), ("1.32.0", "3.12")])
def test_every_item_goes_through_every_stage_unharmed(run, release, python):
    code = """
made, checked = itertools.count(), itertools.count()
def work(inputs):
    return np.full(1000, next(made), np.float32)
def check(inputs):
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    time.sleep(0.001)
    assert (inputs["y"] == 4 * next(checked)).all()
"""
    text = "env.ORT_DISABLE_TELEMETRY = 0\n" + MINE + DOUBLE + DOUBLE.replace('"double"', '"again"')
    measurement = run(text + '[[stage]]\nfunction = "mine.py:check"', code, release, python)
    assert list(measurement.stages) == ["mine", "double", "again", "check"]
    assert measurement.figures["items"] >= 10
    assert measurement.stages["check"]["alone"] >= 1e6


def test_seeded_inputs_are_equal_across_candidates_and_in_range(run):
    old, new = (run(DOUBLE + "inputs.x.range = [2, 3]", release=r).outputs["y"].items[0] for r in ("1.13.1", "1.20.1"))
    assert np.array_equal(old, new)
    assert 4 <= old.min() < 4.1 < 5.9 < old.max() <= 6


def test_external_weights_and_text_tensors_work(run, tmp_path):
    graph = "(float[2] x, string[2] t) => (float[2] y, string[2] u) { y = Mul(x, w) u = Identity(t) }"
    path = write_model(tmp_path / "big.onnx", graph, w=np.array([2, 3], np.float32))
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0, location="weights")
    outputs = run('[[stage]]\nmodel = "big.onnx"\ninputs.x.value = 2\ninputs.t.value = 7').outputs
    assert (outputs["y"].items[0].tolist(), outputs["u"].items[0].tolist()) == ([4, 6], ["7", "7"])


def test_options_take_effect_or_are_reported_as_lacking(run):
    text = (
        "global_thread_pool.intra_op = 1\n" + DOUBLE + 'session_options.execution_mode = "parallel"\n'
        "session_options.inter_op_num_threads = 2\n"
        "config.session.intra_op.allow_spinning = 0\nconfig.session.disable_cpu_ep_fallback = 0\n"
    )
    old, new = run(text, release="1.13.1"), run(text, release="1.32.0", python="3.12")
    assert old.lacking == ["global_thread_pool", "session.disable_cpu_ep_fallback"]
    assert new.lacking == []
    assert old.settings["double.execution_mode"] == "ORT_PARALLEL"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("raise ValueError('no frame')", "stage 'mine' raised ValueError: no frame"),
        ("import ctypes; ctypes.string_at(0)", "stage 'mine' died of SIGSEGV"),
        ("os._exit(0)", "stage 'mine'.* exited with status 0"),
        ("sum(itertools.repeat(1))", "stage 'mine'.* was still computing"),
        ("while True: print('flood' * 1000)", "stage 'mine' (hung|was still computing)"),
    ],
)
def test_a_failing_stage_is_named_and_leaves_no_process(run, tmp_path, statement, message):
    code = f"""
import subprocess
def work(inputs):
    open("pid", "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
    {statement}
"""
    with pytest.raises(ProcessFailed, match=message):
        run(DOUBLE + MINE, code, silence=5 if "computing" in message else 60)
    eventually(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_warm_up_is_cut_but_a_late_spike_is_not():
    durations = np.random.default_rng(0).normal(1000, 10, 200)
    durations[:30] *= np.linspace(4, 1.5, 30)
    durations[150] *= 35
    assert 30 <= warmup_items(durations) < 60


def test_one_slow_test_data_set_of_three_counts():
    assert time_per_item(by_pass(np.tile([100.0, 100, 1000], 7), warmup=1, length=3)) == 400


def test_a_recurring_cost_counts_but_a_spike_does_not():
    steady = np.full(180, 100.0)
    stalls = steady + 500 * (np.arange(180) % 10 == 0)
    assert time_per_item(np.append(steady, 1e5)) == 100
    assert time_per_item(stalls) == 150
    assert time_per_item(np.tile([0.0, 0, 300], 60), burst=3) == pytest.approx(100)
