"""What only a Python program can do. test_scenarios.py has the rest."""

import json
import socket
import textwrap
from pathlib import Path

import pytest

from models import EXAMPLES, write_model
from ort_common.devices import CPU, CUDA
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import BadWorkload
from ort_harness.outputs.comparing import output_changes
from ort_harness.plan import Plan, SessionChanges
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.program import servers

PREAMBLE = """
import os, sys, time
import numpy as np, onnxruntime as ort
X = {"x": np.ones(4, np.float32)}
def make(model="relu.onnx", providers=("CPUExecutionProvider",), **settings):
    options = ort.SessionOptions()
    for key, value in {"intra_op_num_threads": 1, **settings}.items():
        setattr(options, key, value)
    return ort.InferenceSession(model, options, list(providers))
"""


@pytest.fixture
def run(tmp_path, runtime_of):
    for name in ("relu", "neg", "sigmoid"):
        write_model(tmp_path / f"{name}.onnx", f"(float[N] x) => (float[N] y) {{ y = {name.title()}(x) }}")
    runtime = runtime_of("1.21.0")

    def measured(code, command=("python", "app.py"), effort=None, profile=False, changes=None):
        (tmp_path / "app.py").write_text(PREAMBLE + textwrap.dedent(code))
        plan = Plan("app", command=list(command), folder=str(tmp_path), session_changes=changes)
        (profiles := tmp_path / "profiles").mkdir(exist_ok=True)
        more = {"inspect": bool(effort), "profile_into": profiles if profile else None}
        return measure(plan, runtime, effort or Effort(), Limits(120), **more)

    return measured


def calls(measurement):
    return {name: times["calls"] for name, times in measurement.stages.items()}


def profiled_runs(measurement):
    def runs(profile):
        return sum(event["name"] == "model_run" for event in json.loads(Path(profile["path"]).read_text()))

    return {name: sum(map(runs, profiles)) for name, profiles in measurement.profiles.items()}


def test_every_way_to_call_a_session_is_timed_and_gives_its_outputs(run):
    code = """
    import threading
    session, done = make(intra_op_num_threads=2), threading.Event()
    def x(value): return np.full(4, value, np.float32)
    session.run(output_names=None, input_feed={"x": x(1)})
    session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(x(2))})
    binding = session.io_binding()
    binding.bind_cpu_input("x", x(3))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    session.run_async(None, {"x": (kept := x(4))}, lambda *_: done.set(), None)
    done.wait()
    try:
        session.run(None, {"x": np.ones((2, 2), np.float32)})
    except Exception:
        time.sleep(0.1)
    """
    measurement = run(code, effort=OUTPUTS_EFFORT)
    assert calls(measurement) == {"relu": 4}
    assert [item[0] for item in measurement.outputs["y"].items] == [1, 2, 3, 4]
    figures = measurement.figures
    assert figures["outside"] + figures["in_calls"] + figures["load"] == figures["time"]
    assert figures["outside"] > 1e8 and 0 < figures["p99"] < figures["in_calls"]


def test_stages_are_named_after_their_models(run, tmp_path):
    for folder in ("det", "rec"):
        (tmp_path / folder).mkdir()
        write_model(tmp_path / folder / "model.onnx", "(float[N] x) => (float[N] y) { y = Abs(x) }")
    code = """
    import tempfile
    content = open("neg.onnx", "rb").read()
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        file.write(open("sigmoid.onnx", "rb").read())
        file.flush()
        sessions = [make("rec/model.onnx"), make("det/model.onnx"), make(content), make(file.name)]
    for count, session in enumerate([*sessions, make(), make()], 1):
        for _ in range(count):
            session.run(None, X)
    for _ in range(3):
        make("sigmoid.onnx").run(None, X)
    """
    measurement = run(code)
    expected = {"rec-model": 1, "det-model": 2, "neg": 3, "g": 4, "relu": 5, "relu-2": 6, "sigmoid": 3}
    assert calls(measurement) == expected
    assert measurement.models["neg"] == str(tmp_path / "neg.onnx") and "g" not in measurement.models


def test_threads_and_children_are_counted_and_profiled(run):
    code = """
    import multiprocessing, threading
    def work(model):
        session = globals()["kept"] = make(model) if model else inherited
        for _ in range(5):
            session.run(None, X)
    if __name__ == "__main__":
        inherited = make()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, [None] * 4, 1)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(work, ["neg.onnx"])
        busy = make("sigmoid.onnx")
        threads = [threading.Thread(target=lambda: [busy.run(None, X) for _ in range(2000)]) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """
    measurement = run(code, profile=True)
    assert calls(measurement) == {"relu": 20, "neg": 5, "sigmoid": 6000}
    runs = profiled_runs(measurement)
    assert (runs["relu"], runs["neg"]) == (20, 5) and 90 < runs["sigmoid"] < 110
    origins = [measurement.profiles[name][0]["origin_ns"] for name in ("relu", "neg", "sigmoid")]
    assert origins == sorted(origins)


def test_the_programs_own_sitecustomize_path_and_profiling_keep_working(run, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("import os; os.environ['CUSTOMISED'] = '1'")
    code = """
    assert os.environ["CUSTOMISED"] and not any("ort_harness" in entry for entry in sys.path)
    own, other = make(enable_profiling=True, profile_file_prefix="mine"), make("neg.onnx")
    for _ in range(120):
        own.run(None, X)
    other.run(None, X)
    assert other.end_profiling() == ""
    os.rename(own.end_profiling(), "mine.json")
    """
    measurement = run(code, ["sh", "-c", "PYTHONPATH=own python app.py"], profile=True)
    assert profiled_runs(measurement) == {"relu": 120, "neg": 1}
    assert (tmp_path / "mine.json").read_text().count("model_run") == 120


def test_a_server_that_is_left_running_gives_its_profile(run):
    code = """
    session = make()
    session.run(None, X)
    open("ready", "w").close()
    time.sleep(100)
    """
    script = "python app.py & until [ -e ready ]; do sleep 0.1; done"
    assert profiled_runs(run(code, ["sh", "-c", script], profile=True)) == {"relu": 1}


def test_changes_reach_every_session_and_a_lost_provider_is_seen(run):
    code = """
    plain = ort.InferenceSession("relu.onnx")
    assert plain.get_session_options().get_session_config_entry("session.disable_prepacking") == "1"
    assert not plain.get_session_options().enable_profiling
    moved = make("neg.onnx")
    moved.set_providers([("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"])
    moved.run(None, X)
    """
    options = {"intra_op_num_threads": 2, "graph_optimization_level": "ORT_ENABLE_LAYOUT"}
    changes = SessionChanges(
        options, {"session.disable_prepacking": "1"}, {CUDA.provider: {"use_tf32": "0"}}, ["GeluFusion"]
    )
    measurement = run(code, ["python", "-I", "app.py"], changes=changes)
    assert calls(measurement) == {"relu": 0, "neg": 1} and not measurement.profiles
    assert (measurement.asked["neg"], measurement.providers["neg"]) == ([CUDA.provider, CPU.provider], [CPU.provider])
    for stage in ("relu", "neg"):
        assert measurement.settings[f"{stage}.intra_op_num_threads"] == "2"
        assert measurement.settings[f"{stage}.disabled_optimizers"] == "GeluFusion"
    assert measurement.lacking == ["graph_optimization_level=ORT_ENABLE_LAYOUT"]


def test_outputs_of_threads_do_not_depend_on_their_order(run):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    session, values = make(), np.random.permutation(60).astype(np.float32)
    list(ThreadPoolExecutor(3).map(lambda value: session.run(None, {"x": np.full(4, value)}), [*values, *values]))
    """
    one, other = (run(code, effort=OUTPUTS_EFFORT).outputs for _ in range(2))
    assert len(one["y"].items) == 60 and output_changes(one, other) == []


def test_a_server_is_recognised_and_its_load_script_is_not(run, monkeypatch):
    monkeypatch.setattr(servers, "IDLE_SECONDS", 0.6)
    code = """
    import socket
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(float(sys.argv[1]))
    try:
        listener.accept()
    except TimeoutError:
        pass
    """
    with pytest.raises(BadWorkload, match=r"is a server.*serve_and_load\.sh"):
        run(code, ["sh", "-c", "python app.py 100; true"])
    assert run(code, ["sh", "-c", "python app.py 2 & server=$!; sleep 100 & wait $server"]).figures["time"]


def test_the_example_of_a_server_under_load(run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("PORT", str(free.getsockname()[1]))
    assert calls(run("", ["sh", str(EXAMPLES / "serve_and_load.sh")])) == {"lrn": 51}
