"""What only a Python program can do. test_scenarios.py has the rest."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pytest

from models import write_model
from ort_common.devices import CPU, CUDA
from ort_common.system import IS_LINUX
from ort_common.system.layout import SITE_PACKAGES
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import BadWorkload, WrongLibrary
from ort_harness.outputs.comparing import output_changes
from ort_harness.outputs.matching import matched_calls
from ort_harness.plan import Plan, SessionChanges
from ort_harness.process import watching
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.program import servers
from ort_harness.program.watching import hook_environment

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
    assert figures["outside"] > 1e8 and 0 < figures["per_call"] < figures["in_calls"]


def test_feeds_may_be_any_mapping(run):
    """As a tokenizer's result is. New releases take one, and old ones raise."""
    code = """
    import collections, contextlib
    session = make()
    for value in (1, 2):
        with contextlib.suppress(TypeError):
            session.run(None, collections.UserDict(x=np.float32([value])))
    """
    stage = run(code, effort=OUTPUTS_EFFORT).calls.stages["relu"]
    assert len({*stage.raised, *(call.inputs.digest for call in stage.kept)}) == 2


def test_a_text_of_which_only_the_end_is_kept_is_no_output(run, monkeypatch):
    monkeypatch.setattr(watching, "KEPT_BYTES", 100)
    assert list(run("make().run(None, X); print([0.25] * 100)", effort=OUTPUTS_EFFORT).outputs) == ["y"]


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
    timed = {each.stage: each.count for each in measurement.timed_calls}
    assert (timed[None], timed["relu"], timed["rec-model"]) == (1, 4, 1)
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


@pytest.mark.skipif(IS_LINUX, reason="the test above spawns too")
def test_a_spawned_worker_gives_its_profile_when_its_pool_ends_it(run):
    code = """
    import multiprocessing
    def work(model):
        session = globals()["kept"] = make(model)
        for _ in range(5):
            session.run(None, X)
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(work, ["neg.onnx"])
    """
    assert profiled_runs(run(code, profile=True)) == {"neg": 5}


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
    one, other = (run(code, effort=OUTPUTS_EFFORT) for _ in range(2))
    assert len({pair.old.inputs for pair in matched_calls(one.calls, other.calls)["relu"].pairs}) == 60
    assert output_changes(one.outputs, other.outputs) == []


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
    with pytest.raises(BadWorkload, match=r"is a server.*--request http://localhost:\d+/"):
        run(code, ["sh", "-c", "python app.py 100; true"])
    assert run(code, ["sh", "-c", "python app.py 2 & server=$!; sleep 100 & wait $server"]).figures["time"]


HARMLESS_PROGRAMS = {
    "subclass": """
        class Mine(ort.InferenceSession):
            __hash__ = None
            def get_modelmeta(self): raise RuntimeError
            get_outputs = get_providers = get_session_options = get_provider_options = get_modelmeta
        for model in ("relu.onnx", open("relu.onnx", "rb").read()):
            assert Mine(model, providers=["CPUExecutionProvider"]).run(None, X)[0].sum() == 4
    """,
    "mocks": """
        from unittest import mock
        names = ["os.urandom", "os.getpid", "os.open", "os.getcwd", "builtins.open", "io.open", "json.dumps"]
        mocks = [mock.patch(name, side_effect=AssertionError).start() for name in names]
        os.environ.clear()
        for _ in range(2):
            make().run(None, X)
        mock.patch.stopall()
        assert not any(each.called for each in mocks)
    """,
    "strict numpy and a quick exit": """
        import warnings
        np.seterr(all="raise"), warnings.simplefilter("error")
        session = make()
        for value in (np.nan, 3e38):
            session.run(None, {"x": np.full(5000, value, np.float32)})
        try:
            session.run(None)
        except TypeError as error:
            assert "input_feed" in str(error)
        os._exit(status=0)
    """,
}


@pytest.mark.parametrize("name", HARMLESS_PROGRAMS)
def test_the_hook_leaves_the_program_as_it_is(run, name):
    kept, profiled = run(HARMLESS_PROGRAMS[name], effort=OUTPUTS_EFFORT), run(HARMLESS_PROGRAMS[name], profile=True)
    assert sum(len(stage.kept) for stage in kept.calls.stages.values()) == 2 and not kept.calls.trouble
    assert sum(profiled_runs(profiled).values()) == 2


def test_a_profile_is_not_ended_under_running_calls(run, tmp_path):
    chain = " ".join(f"v{at + 1} = Erf(v{at})" for at in range(30))
    write_model(tmp_path / "long.onnx", f"(float[N] v0) => (float[N] v30) {{ {chain} }}")
    code = """
    from concurrent.futures import ThreadPoolExecutor
    for _ in range(4):
        session = make("long.onnx", graph_optimization_level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL)
        list(ThreadPoolExecutor(8).map(lambda _: session.run(None, {"v0": np.ones(30_000, np.float32)}), range(120)))
    """
    assert profiled_runs(run(code, profile=True)) == {"long": 400}


def test_a_report_that_cannot_be_written_is_told_to_the_parent(run):
    code = """
    import resource
    session = make()
    session.run(None, X)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    assert session.run(None, {"x": np.full(4, 2, np.float32)})[0].sum() == 8
    """
    assert "Too many open files" in run(code, effort=OUTPUTS_EFFORT).calls.trouble


@pytest.mark.parametrize("damage", [b"", b"import nothing\n\xff"])
def test_a_damaged_start_file_is_repaired(tmp_path, damage):
    (site := tmp_path / SITE_PACKAGES.replace("*", "3.10")).mkdir(parents=True)
    hook_environment(tmp_path)
    (file,) = site.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage)
    hook_environment(tmp_path)
    assert file.read_bytes() == whole


def test_a_child_without_variables_is_watched_and_one_without_site_is_noticed(run):
    code = """
    import subprocess
    if sys.argv[1:]:
        make(sys.argv[1]).run(None, X)
    else:
        subprocess.run([sys.executable, "app.py", "neg.onnx"], env={}, check=True)
        path = ":".join(sys.path)
        subprocess.run([sys.executable, "-S", "app.py", "relu.onnx"], env=os.environ | {"PYTHONPATH": path}, check=True)
    """
    measurement = run(code, effort=OUTPUTS_EFFORT)
    assert calls(measurement) == {"neg": 1} and measurement.calls.has_unwatched_process


def test_caught_errors_and_sessions_of_threads_are_reported(run):
    code = """
    import contextlib, threading
    together = threading.Barrier(3)
    def work():
        session = make()
        together.wait()
        session.run(None, X)
        with contextlib.suppress(Exception):
            session.run(None, {"x": np.ones((2, 2), np.float32)})
    for _ in range(3):
        threading.Thread(target=work).start()
    with contextlib.suppress(Exception):
        make("absent.onnx")
    """
    measurement = run(code, effort=OUTPUTS_EFFORT)
    stages = measurement.calls.stages
    assert calls(measurement) == {"relu": 3} and not measurement.calls.has_unwatched_process
    assert "Invalid rank" in next(iter(stages["relu"].raised.values())) and "NO_SUCHFILE" in stages["absent"].load_error


def test_large_inputs_that_differ_in_one_value_are_not_compared(run, tmp_path):
    write_model(tmp_path / "most.onnx", "(float[N] x) => (float[1] y) { y = ReduceMax(x) }")
    code = """
    x = np.random.default_rng(0).random(300_000, np.float32)
    x[77] = {}
    make("most.onnx").run(None, {{"x": x}})
    """
    one, other = (run(code.format(value), effort=OUTPUTS_EFFORT) for value in (1.5, 1.6))
    assert not matched_calls(one.calls, other.calls)["most"].pairs


def test_a_later_models_calls_match_although_rounding_moved_their_inputs(run, tmp_path):
    code = """
    first, later = make("scale.onnx"), make("neg.onnx")
    for seed in np.random.permutation(700):
        x = np.random.default_rng(seed).random(3000, np.float32)
        later.run(None, {"x": first.run(None, {"x": x})[0]})
    """

    def measured(factor, later):
        graph = "(float[N] x) => (float[N] y) { y = Mul(x, factor) }"
        write_model(tmp_path / "scale.onnx", graph, factor=np.float32([factor]))
        write_model(tmp_path / "neg.onnx", graph, factor=np.float32([later]))
        return run(code, effort=OUTPUTS_EFFORT)

    one, other = measured(3, -1), measured(3.000001, -1.01)
    assert len(matched_calls(one.calls, other.calls)["neg"].pairs) > 490
    assert [each.name for each in output_changes(one.outputs, other.outputs) if each.beyond_rounding] == ["neg.y"]


def test_models_that_are_written_under_one_name_are_told_apart(run):
    code = """
    import shutil
    for model in ("relu.onnx", "neg.onnx"):
        session = make(shutil.copy(model, "model.onnx"))
        for value in range(40):
            session.run(None, {"x": np.full(4, value, np.float32)})
    """
    outputs = run(code, effort=OUTPUTS_EFFORT).outputs
    assert [outputs[name].items[-1][0] for name in ("model.y", "model-2.y")] == [39, -39]


def test_a_worker_in_another_python_with_another_ort_is_refused(run, runtime_of):
    (other,) = runtime_of("1.20.1").root.glob(SITE_PACKAGES)
    worker = "import sys; sys.path[:0] = sys.argv[1:]; import onnxruntime"
    code = f"""
    import subprocess
    python = os.path.realpath(sys._base_executable)
    subprocess.run([python, "-c", {worker!r}, {str(other)!r}, os.path.dirname(np.__path__[0])], check=True)
    """
    with pytest.raises(WrongLibrary, match="not the candidate's"):
        run(code)
