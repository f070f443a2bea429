"""Outputs and memory beyond a process's first item, in real environments."""

import numpy as np
import onnx
import pytest

from models import write_model
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.outputs.comparing import output_changes
from ort_harness.process import page_cache
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

MODEL = '[[stage]]\nmodel = "model.onnx"\nthreads = 1\n'
BRIEF = Effort(seconds=0, most_items=5)
MEGABYTE = 2**20


@pytest.fixture
def run(plan_from, runtime_of):
    def once(text, release="1.20.1", effort=OUTPUTS_EFFORT, inspect=True):
        return measure(plan_from(text), runtime_of(release), effort, Limits(60), inspect=inspect)

    return once


def test_a_kept_output_that_is_overwritten_later_is_a_change(run, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[1,64] x) => (float[1,64] y, float[1,64] x) { y = Relu(x) }")
    sound, faulty = (run(MODEL, release).outputs for release in ("1.18.1", "1.20.1"))
    (change,) = output_changes(sound, faulty)
    assert (change.name, change.text.split(" while")[0]) == ("x", "is overwritten")
    assert output_changes(sound, run(MODEL, "1.13.1").outputs) == []


@pytest.mark.parametrize(
    ("fault", "unstable", "words"),
    [("np.random.default_rng().uniform(0.1, 0.5)", True, "from run to run"), ("(next(count) > 10)", False, "item 12")],
)
def test_later_items_are_compared(run, tmp_path, fault, unstable, words):
    def outputs(added):
        code = f"def feed(_): return np.full(64, {added}, np.float32)"
        (tmp_path / "feed.py").write_text(f"import itertools, numpy as np\ncount = itertools.count()\n{code}")
        return run('[[stage]]\nfunction = "feed.py:feed"\n' + MODEL).outputs

    write_model(tmp_path / "model.onnx", "(float[64] x) => (float[64] y) { y = Tanh(x) }")
    change = output_changes(outputs(0), outputs(fault))[-1]
    assert (change.name, change.unstable, words in change.text) == ("model.y", unstable, True)


def test_items_have_other_inputs_and_a_random_operator_still_repeats(run, tmp_path):
    write_model(
        tmp_path / "model.onnx", "(float[8] x) => (float[8] y, float[8] r) { y = Neg(x) r = RandomUniformLike(x) }"
    )
    first, second = run(MODEL).outputs, run(MODEL).outputs
    assert len({item.tobytes() for item in first["y"].items}) == 4
    assert output_changes(first, second) == []


def test_test_data_sets_are_fed_in_turn(run, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    for number in range(11):
        (folder := tmp_path / "data" / f"test_data_set_{number}").mkdir(parents=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(np.ones(number + 1, np.float32)), folder / "input_0.pb")
    text = MODEL + 'data = "data"\n[[stage]]\nfunction = "log.py:log"'
    (tmp_path / "log.py").write_text("def log(inputs): print(len(inputs['y']), file=open('sizes', 'a'), flush=True)")
    run(text, effort=BRIEF, inspect=False)
    assert list(map(int, (tmp_path / "sizes").read_text().split())) == [*range(1, 12)] * 2 + [1]
    assert [len(item) for item in run(text).outputs["model.y"].items][9:13] == [10, 11, 1, 2]


@pytest.mark.parametrize("dtype", ["float", "float16", "bool", "uint8"])
def test_peak_memory_holds_the_input_once(run, tmp_path, dtype):
    write_model(tmp_path / "model.onnx", f"({dtype}[N] x) => (int64[1] y) {{ y = Shape(x) }}")
    elements = 100 * MEGABYTE // {"float": 4, "float16": 2}.get(dtype, 1)
    small, large = (run(f"dims.N = {n}\n{MODEL}", effort=BRIEF).figures["memory"] for n in (1, elements))
    # Other tests push the libraries out of the page cache, which moves resident memory by up to 20 MB.
    assert (large - small) / MEGABYTE == pytest.approx(100, abs=30)


def test_saving_outputs_adds_nothing_to_peak_memory(run, tmp_path):
    write_model(tmp_path / "model.onnx", f"(float[{8 * MEGABYTE}] x) => (float[N] y) {{ y = Neg(x) }}")
    plain, inspected = (run(MODEL, "1.13.1", BRIEF, inspect).figures["memory"] for inspect in (False, True))
    assert inspected == pytest.approx(plain, abs=3 * MEGABYTE)


def test_peak_memory_does_not_depend_on_how_the_libraries_came_into_the_page_cache(run, runtime_of, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[4] x) => (float[4] y) { y = Exp(x) }")
    effort = Effort(seconds=0, most_items=5, cold_libraries=True)
    before = run(MODEL, "1.20.1", effort).figures["memory"]
    libraries = list(runtime_of("1.20.1").root.rglob("*.so"))
    page_cache.evict(libraries)
    assert all(library.read_bytes() for library in libraries)
    assert run(MODEL, "1.20.1", effort).figures["memory"] == pytest.approx(before, abs=3 * MEGABYTE)


def test_a_kept_output_that_holds_its_closed_session_shows(run, tmp_path):
    graph = "(float[1,1024] x) => (float[1,1] y) { e = Expand(x, n) r = Exp(e) y = ReduceMax(r) }"
    write_model(tmp_path / "model.onnx", graph, n=np.array([4096, 1024]))
    effort = Effort(seconds=0, most_items=5, kept_memory=True)
    freed, held = (run(MODEL, release, effort).figures["kept_memory"] for release in ("1.18.1", "1.20.1"))
    assert held - freed > 16 * MEGABYTE
