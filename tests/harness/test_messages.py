"""A failure is known by what went wrong, wherever that is printed."""

import json
import subprocess
import sys

import numpy as np
import pytest

from models import write_model
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import OutOfTime, ProcessHung, StillComputing
from ort_harness.failure import Failure, describe_exit
from ort_harness.failure.messages import warnings_in
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

TESTS = """
import os, unittest
class Models(unittest.TestCase):
    def test_labels(self):
        assert "labels" not in os.environ["BROKEN"], "the table of names is empty"
    def test_ranking(self):
        if "ranking" in os.environ["BROKEN"]:
            raise ValueError("k must be a tensor of one element")
"""
POOL = """
import multiprocessing
multiprocessing.Pool(1, exec, ["raise ValueError('no external data in memory')"]).map(abs, [1])
"""


def ending_of(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)
    return done.returncode, done.stderr, done.stdout


@pytest.mark.parametrize("runner", [["pytest", "-q"], ["pytest", "--tb=no"], ["unittest"]], ids=" ".join)
def test_each_failed_test_is_a_fault_of_its_own(tmp_path, runner):
    (tmp_path / "test_models.py").write_text(TESTS)
    endings = [
        ending_of("-m", *runner, cwd=tmp_path, env={"BROKEN": broken, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
        for broken in ("labels", "labels ranking", "ranking")
    ]
    labels, both, ranking = (Failure.of_exit(*each) for each in endings)
    assert both.is_like(ranking)
    assert not labels.is_like(ranking)
    assert "ValueError: k must be" in describe_exit(*endings[2])


@pytest.mark.parametrize(
    "program",
    [
        "import sys; print('loading'); print('Error: {0}'); print('a warning', file=sys.stderr); sys.exit(1)",
        "import traceback\ntry: raise ValueError('{0}')\nexcept Exception: print(traceback.format_exc()); exit(1)",
        "import subprocess, sys\n"
        "subprocess.run([sys.executable, '-c', 'raise ValueError(input())'], input=b'{0}', check=True)",
        "print('{0}'); raise SystemExit(1)",
    ],
    ids=["printed", "traceback on stdout", "in a child", "last line"],
)
def test_an_error_is_found_wherever_it_is_printed(program):
    one, other = (ending_of("-c", program.format(text)) for text in ("too wide", "no such kernel"))
    assert describe_exit(*one).endswith("too wide")
    assert not Failure.of_exit(*one).is_like(Failure.of_exit(*other))


def test_warnings_lose_their_time_stamps_and_places():
    logged = (
        "\x1b[0;93m2027-01-02 10:00:0{0}.1 [W:onnxruntime:, graph.cc:48{0} Clean] Removing initializer 'w'.\x1b[m\n"
    )
    python = "/env/onnxruntime/capi/session.py:69: UserWarning: No such provider.\n/app/main.py:1: UserWarning: Mine.\n"
    found = warnings_in(logged.format(1) + logged.format(2), python)
    assert found == ["Removing initializer 'w'.", "UserWarning: No such provider."]


def test_the_warnings_about_a_model_are_collected(plan_from, runtime_of, tmp_path):
    write_model(tmp_path / "model.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }", unused=np.ones(4, np.float32))
    plan = plan_from('[[stage]]\nmodel = "model.onnx"')
    (warning,) = measure(plan, runtime_of("1.20.1"), OUTPUTS_EFFORT, Limits(60)).warnings
    assert warning.startswith("Removing initializer 'unused'")


@pytest.fixture
def stopped(runtime_of):
    def run(plan, limits):
        with pytest.raises(ProcessHung) as raised:
            measure(plan, runtime_of("1.20.1"), Effort(), limits)
        return raised.value

    return run


def test_a_pool_whose_workers_raise_is_stopped_early_with_their_error(stopped):
    hung = stopped(Plan("pool", command=["python", "-c", POOL]), Limits(600, silence_after_error=1))
    assert str(hung).endswith("after this error: ValueError: no external data in memory")
    assert not hung.failure.is_like(Failure("hang"))


def test_a_busy_program_has_not_hung(stopped):
    busy = stopped(Plan("busy", command=["sh", "-c", "while :; do :; done"]), Limits(1))
    assert isinstance(busy, StillComputing)
    assert busy.at_least["time"] == 1e9


@pytest.mark.parametrize(
    ("code", "figures"),
    [
        ("while True: pass", {"load", "first"}),
        ("def f(item):\n    while True: pass", {"time", "p99", "first"}),
        ("seen = []\ndef f(item):\n    seen.append(1)\n    while len(seen) > 3: pass\n    return {}", set()),
    ],
    ids=["loading", "first item", "later item"],
)
def test_a_busy_stage_bounds_only_the_figures_that_it_holds_up(stopped, tmp_path, code, figures):
    (tmp_path / "stage.py").write_text(code)
    busy = stopped(Plan("busy", stages=[StagePlan("f", function=f"{tmp_path}/stage.py:f")]), Limits(3))
    assert busy.at_least.keys() == figures


def test_no_process_starts_after_the_deadline(plan_from, runtime_of, tmp_path):
    plan = plan_from(f"command = {json.dumps(['touch', 'started'])}")
    with pytest.raises(OutOfTime):
        measure(plan, runtime_of("1.20.1"), Effort(), Limits(60, deadline=0))
    assert not (tmp_path / "started").exists()


def test_a_full_disk_is_no_failure_of_the_candidate(runtime_of, tmp_path):
    fills = "open('/dev/full', 'wb', buffering=0).write(b'x')"
    (tmp_path / "stage.py").write_text(f"def f(item):\n    {fills}")
    stage = Plan("stage", stages=[StagePlan("f", function=f"{tmp_path}/stage.py:f")])
    for plan in (stage, Plan("program", command=["python", "-c", fills])):
        with pytest.raises(OSError, match="A disk filled up"):
            measure(plan, runtime_of("1.20.1"), Effort(), Limits(60))
