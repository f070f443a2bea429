"""Programs that fail, stall or leave things behind."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

from models import write_model
from ort_harness.effort import Effort
from ort_harness.errors import OutOfTime, ProcessFailed, WrongLibrary
from ort_harness.failure import Failure, describe_exit
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from scratch_repo import eventually, is_gone, read_pid

LOADS = "python -c 'import onnxruntime'"
IF_OF_TWO = """(float[2] x, int64[2] rate) => (float[2] y) {
    c = Equal(rate, k)
    y = If<then_branch = a () => (float[2] p) { p = Relu(x) }, else_branch = b () => (float[2] q) { q = Neg(x) }>(c)
}"""


@pytest.fixture
def run(plan_from, runtime_of):
    def once(command, release="1.20.1", limits=None):
        plan = plan_from(f"command = {json.dumps(command)}")
        return measure(plan, runtime_of(release), Effort(), limits or Limits(60))

    return once


def failure_of(call, *arguments):
    with pytest.raises(ProcessFailed) as raised:
        call(*arguments)
    return raised.value.failure


def test_one_failure_is_known_across_releases_and_told_from_another(run, tmp_path):
    write_model(tmp_path / "model.onnx", IF_OF_TWO, k=np.array(1))
    feeds = "{'x': np.ones(2, np.float32), 'rate': np.ones(2, np.int64)}"
    program = f"import numpy as np, onnxruntime as ort\nort.InferenceSession('model.onnx').run(None, {feeds})"
    (tmp_path / "app.py").write_text(program)
    providers, condition, later = (failure_of(run, ["python", "app.py"], r) for r in ("1.16.0", "1.17.0", "1.21.0"))
    assert condition == Failure("exit 1", "If node If nodes condition input must have exactly one element", "If")
    assert condition.is_like(later)
    assert not condition.is_like(providers)


def test_a_stages_failure_is_known_across_compilers(plan_from, runtime_of, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[6] x, int64[1] s) => (float[N] y) { y = Reshape(x, s) }")
    plan = plan_from('[[stage]]\nmodel = "model.onnx"\ninputs.s.value = 4')
    old, new = (failure_of(measure, plan, runtime_of(r), Effort(), Limits(60)) for r in ("1.13.1", "1.21.0"))
    assert (old.kind, old.operator) == ("raised", "Reshape")
    assert old.is_like(new)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ((-11, "loading"), (139, "sh: line 1: 77 Segmentation fault"), True),
        ((-11, ""), (-8, ""), False),
        ((1, ""), (2, ""), False),
        ((1, ""), (1, "ValueError: no"), False),
        ((1, "ValueError: too wide"), (1, "ValueError: too tall"), False),
        ((1, "no /tmp/a1/m at 0x7f3a in item 7\n[W:onnxruntime: slow]"), (1, "no /tmp/b/m at 0x55 in item 90"), True),
        ((1, '  File "a"\n    f()\nE: wide\n Fix it.'), (1, '  File "a"\n    f()\nE: not a list\n Fix it.'), False),
        ((-6, "what(): bad_alloc"), (-6, "double free or corruption"), False),
    ],
)
def test_failures_are_alike_by_kind_and_words(one, other, alike):
    assert Failure.of_exit(*one).is_like(Failure.of_exit(*other)) == alike


def test_a_function_is_no_part_of_a_failure_as_microsofts_compiler_names_it():
    error = r"D:\a\onnxruntime\core\if.cc:212 onnxruntime::If::Compute condition must have one element"
    assert Failure.saying("raised", error).message == "condition must have one element"


def test_an_import_that_fails_on_numpy_2_says_so():
    stderr = (
        "\nA module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.4.6 as it may crash. To support both\n"
        'Traceback (most recent call last):  File "app.py", line 1\nAttributeError: _ARRAY_API not found\n'
        'Traceback (most recent call last):\n  File "app.py", line 1\n    import onnxruntime\n'
    )
    assert describe_exit(1, stderr + "ImportError\n").endswith("using NumPy 1.x cannot be run in NumPy 2.4.6")
    assert describe_exit(1, stderr + "KeyError: 'later'\n") == "exited with status 1: KeyError: 'later'"


def test_a_command_that_never_loads_ort_is_refused(run):
    with pytest.raises(WrongLibrary, match=r"never (loaded|imported)"):
        run(["python", "-c", "print(1)"])


@pytest.mark.parametrize("ending", [LOADS, "exit 1", "sleep 600", "kill -KILL 0"])
def test_a_daemon_does_not_outlive_its_command(run, tmp_path, ending):
    def stop(*_):
        raise OutOfTime

    daemon = "(setsid env -i sh -c 'sleep 600 & echo $! > pid; wait' &); until [ -s pid ]; do sleep 0.01; done"
    with suppress(ProcessFailed, OutOfTime):
        run(["sh", "-c", f"{daemon}; {ending}"], limits=Limits(60, on_silence=stop))
    assert is_gone(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("ending", ["kill -KILL $(cat tool); sleep 600", "true"])
def test_record_leaves_no_daemon(tmp_path, ending):
    daemon = "(setsid sleep 600 & echo $! > pid); until [ -s tool ]; do sleep 0.01; done"
    command = [sys.executable, "-m", "ort_bisect", "record", "--out", "out", "--", "sh", "-c", f"{daemon}; {ending}"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL) as tool:
        (tmp_path / "tool").write_text(str(tool.pid))
    eventually(lambda: is_gone(read_pid(tmp_path / "pid")))


def test_the_caller_hears_of_a_silent_process(run, tmp_path):
    heard = []

    def hear(*silence):
        heard.append(silence)
        (tmp_path / "heard").touch()

    program = "import os, time\nwhile not os.path.exists('heard'): time.sleep(0.1)\nimport onnxruntime"
    measured = run(["python", "-c", program], limits=Limits(60, on_silence=hear))
    assert heard[0][0] == "the command"
    assert measured.longest_silence >= heard[0][1] > 2


def test_the_deadline_passes_a_broad_handler(run):
    with pytest.raises(OutOfTime), suppress(Exception):
        run(["python", "-c", "import time; time.sleep(600)"], limits=Limits(60, deadline=time.monotonic()))
