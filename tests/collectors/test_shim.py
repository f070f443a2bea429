"""What only a C program can do. test_scenarios.py has the rest."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from models import LOADING_ORT, write_model
from ort_builds.cache.entries import Cache
from ort_builds.native import c_library
from ort_common.devices import CPU, CUDA
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import ProcessFailed
from ort_harness.plan import Plan
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

pytestmark = pytest.mark.wheels


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    program = tmp_path_factory.mktemp("scenes") / "scenes"
    subprocess.run(["cc", Path(__file__).with_name("scenes.c"), "-pthread", "-ldl", "-o", program], check=True)
    return program


@pytest.fixture
def run(tmp_path, scenes, runtime):
    for name in ("a", 'a "é"'):
        write_model(tmp_path / f"{name}.onnx", "(float[4] x) => (float[4] y) { y = Neg(x) }")
    write_model(tmp_path / "b.onnx", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    (tmp_path / "profiles").mkdir()

    def measured(scene, library="ORT_DYLIB_PATH", effort=None, profile=False):
        plan = Plan("c", command=[str(scenes), library, scene], folder=str(tmp_path))
        more = {"inspect": bool(effort), "profile_into": tmp_path / "profiles" if profile else None}
        return measure(plan, runtime, effort or Effort(), Limits(120), **more)

    return measured


def calls(measurement):
    return {name: times["calls"] for name, times in measurement.stages.items()}


def events(measurement, stage):
    return [event for profile in measurement.profiles[stage] for event in json.loads(Path(profile["path"]).read_text())]


def profiled_runs(measurement, stage):
    return sum(event["name"] == "model_run" for event in events(measurement, stage))


def first_values(output):
    return [float(item[0]) for item in output.items]


@pytest.mark.parametrize("library", ["ORT_DYLIB_PATH", "libonnxruntime.so", "libonnxruntime.so.1.14.0"])
def test_every_way_to_make_and_call_a_session_is_seen(run, library):
    measurement = run("every_way", library, effort=OUTPUTS_EFFORT)
    assert calls(measurement) == {"b": 1, "b-2": 3, 'a "é"': 2}
    assert first_values(measurement.outputs["b.y"]) == [-1, -1, -1, -2]
    assert first_values(measurement.outputs['a "é".y']) == [-5, -5]
    assert measurement.settings["b.intra_op_num_threads"] == "2"
    assert measurement.settings['a "é".intra_op_num_threads'] == "0"
    assert "Invalid" in next(iter(measurement.calls.stages["b"].raised.values()))
    assert not (measurement.calls.has_unwatched_process or measurement.calls.trouble)


def test_bound_inputs_are_read_at_each_call_and_a_failed_session_is_reported(run):
    stages = run("rebound", effort=OUTPUTS_EFFORT).calls.stages
    assert [call.sketch[0][0] for call in stages["a"].kept] == [1, 2, 3]
    assert "absent.onnx" in stages["absent"].load_error


def test_a_timed_process_has_figures_and_no_profile(run, tmp_path):
    measurement = run("threads")
    assert calls(measurement) == {"a": 180}
    assert 0 < measurement.figures["p99"] < measurement.figures["time"]
    assert 0 < measurement.figures["load"] < measurement.figures["time"]
    assert not measurement.profiles


@pytest.mark.parametrize(
    ("scene", "all_calls", "profiled"),
    [("threads", 180, 100), ("server", 7, 7), ("own_profile", 120, 120), ("reloads", 60, 24)],
)
def test_a_profile_is_bounded_and_written_however_the_program_ends(run, scene, all_calls, profiled):
    measurement = run(scene, profile=True)
    assert calls(measurement) == {"a": all_calls}
    assert profiled_runs(measurement, "a") == profiled


def test_forked_workers_lose_no_call(run):
    assert calls(run("workers")) == {"a": 8000, "b": 2}


def test_a_refused_provider_is_caught_although_the_program_goes_on(run):
    measurement = run("providers")
    assert measurement.asked == {"a": [CUDA.provider], "b": []}
    assert measurement.providers == {"a": [CPU.provider], "b": [CPU.provider]}
    assert measurement.settings["b.session.disable_prepacking"] == "1"


def test_loading_the_shim_loads_the_candidates_library(runtime):
    code = f"{LOADING_ORT}; print(open('/proc/self/maps').read())"
    mapped = subprocess.check_output([runtime.python, "-S", "-c", code], env=os.environ | runtime.library_variables)
    assert os.fsencode(runtime.library.name) in mapped


def test_the_library_is_offered_under_the_name_that_gos_binding_opens(run):
    assert calls(run("rebound", library="onnxruntime.so")) == calls(run("rebound")) != {}


def test_a_function_that_the_release_lacks_is_named_as_the_cause(run):
    with pytest.raises(ProcessFailed, match=r"a function that 1\.21\.0 lacks"):
        run("too_new")


def test_without_a_compiler_the_program_runs_on_the_library_itself(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    detour = c_library.detour_to(runtime.library, Cache(tmp_path / "cache"))
    assert Path(detour.variables["ORT_DYLIB_PATH"]).resolve() == runtime.library.resolve()
    assert "no C compiler" in detour.problem
