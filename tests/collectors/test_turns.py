"""Processes that take turns, and the wait for a core, for the runner, the hook and the shim."""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from models import write_model
from ort_harness.effort import Effort
from ort_harness.plan import Plan
from ort_harness.process.measure import measure
from ort_harness.process.turns import in_turns
from ort_harness.process.watching import Limits
from ort_harness.runner.pipeline.batches import Batches

pytestmark = pytest.mark.wheels

EFFORT = Effort(seconds=0.15, items=5, leak_seconds=0, in_turns=True)
MILLISECOND = 1e6
runner_only = pytest.mark.parametrize("collector", ["runner"], indirect=True)
hook_only = pytest.mark.parametrize("collector", ["hook"], indirect=True)
SESSION = """
import numpy as np, onnxruntime as ort
session = ort.InferenceSession("slow.onnx")
def call(): session.run(None, {"x": np.ones((1, 64), "f")})
"""


@pytest.fixture(autouse=True)
def slow_model(tmp_path):
    """It takes a few milliseconds."""
    nodes = "a = Expand(x, shape) b = Sin(a) c = Cos(b) y = ReduceMax<axes=[0]>(c)"
    write_model(
        tmp_path / "slow.onnx", f"(float[1, 64] x) => (float[1, 64] y) {{ {nodes} }}", shape=np.int64([8000, 64])
    )


def together(collector, *plans, effort=EFFORT):
    """Each one's future, and its seat."""
    seats = {}

    def job(at, seat):
        seats[at] = seat
        return measure(plans[at], collector.runtime, effort, Limits(60, seat=seat))

    futures = in_turns([partial(job, at) for at in range(len(plans))])
    return futures, [seats[at] for at in range(len(plans))]


def per_item(measurement):
    return measurement.figures.get("per_call") or measurement.figures["time"]


def stage(collector, code, more=""):
    (collector.folder / "mine.py").write_text(f"import os, threading, time\n{code}")
    (collector.folder / "w.toml").write_text(f'[[stage]]\nfunction = "mine.py:work"\n{more}')
    return collector.workload(collector.folder / "w.toml")


def program(collector, code):
    (collector.folder / "app.py").write_text(SESSION + code)
    return Plan("program", command=["python", "app.py"], folder=str(collector.folder))


@contextmanager
def crowded_core():
    """This thread's children get one core, which three other programs want too."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    others = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        for other in others:
            other.kill()
            other.wait()


def test_two_processes_alternate_and_never_run_at_once(collector):
    plan = collector.plan("slow.onnx", items=collector.many(80))
    futures, seats = together(collector, plan, plan)
    assert all(future.result().can_take_turns for future in futures)
    turns = sorted(
        (began, ended, at) for at, seat in enumerate(seats) for (_, began), (ended, _) in pairwise(seat.pauses)
    )
    assert all(one[1] <= other[0] for one, other in pairwise(turns))
    assert sum(one[2] != other[2] for one, other in pairwise(turns)) >= 3


def test_the_wait_for_a_turn_is_no_part_of_a_time(collector):
    plan = collector.plan("slow.onnx", items=collector.many(240), callers=2)
    sleeper = stage(collector, "def work(_): time.sleep(0.5)")
    (future, _), (seat, _) = together(collector, plan, sleeper)
    assert sum(end - start for start, end in seat.pauses) > 1000 * MILLISECOND
    figures = future.result().figures
    assert max(figures.get("in_calls", 0), per_item(future.result())) < (seat.pauses[-1][1] - seat.pauses[0][0]) / 2


@runner_only
def test_a_waiting_process_is_stopped_so_that_no_thread_of_it_spins(collector):
    code = """
def work(_):
    with open("pids", "a+") as pids:
        print(os.getpid(), file=pids, flush=True)
        pids.seek(0)
        for other in set(pids.read().split()) - {str(os.getpid())}:
            if os.path.exists(f"/proc/{other}"):
                os.close(os.open("seen", os.O_CREAT))
                assert any("stopped" in open(f"/proc/{other}/status").read() or time.sleep(0.01) for _ in range(500))
"""
    plan = stage(collector, code)
    assert [future.exception() for future in together(collector, plan, plan)[0]] == [None, None]
    assert (collector.folder / "seen").exists()


@runner_only
def test_a_pipeline_is_timed_only_while_it_is_full(collector):
    """Its stages overlap, so an item takes as long as one of them, and an item after a pause as long as all five."""
    plan = stage(
        collector,
        "def work(_): time.sleep(0.004)",
        "".join(f'[[stage]]\nname = "s{n}"\nfunction = "mine.py:work"\n' for n in range(4)),
    )
    (future, _), (seat, _) = together(collector, plan, plan, effort=replace(EFFORT, seconds=0.6))
    assert len(seat.pauses) > 3
    assert 3.9 * MILLISECOND < per_item(future.result()) < 12 * MILLISECOND


def test_the_wait_for_a_core_is_left_out(collector):
    plan = collector.plan("slow.onnx", items=collector.many(25))
    with crowded_core():
        with_waits, without = (
            measure(plan, collector.runtime, replace(EFFORT, without_waits=wanted), Limits(60))
            for wanted in (False, True)
        )
    assert per_item(with_waits) > 2 * per_item(without)
    if "outside" in (figures := without.figures):
        in_no_part = figures["time"] - figures["outside"] - figures["load"] - figures["in_calls"]
        assert in_no_part > figures["in_calls"] / 2


@runner_only
def test_timed_calls_leave_out_the_waits_that_the_figure_does(collector):
    with crowded_core():
        seen = measure(collector.plan("slow.onnx"), collector.runtime, replace(EFFORT, without_waits=True), Limits(60))
    assert seen.figures["wait_share"] > 0.3
    assert len(seen.timed_calls) == 2
    assert all(0.5 < each.total / each.count / seen.figures["time"] < 1.5 for each in seen.timed_calls)


@runner_only
@pytest.mark.parametrize(
    ("work", "more"),
    [("time.sleep(0.01)", ""), ("hashlib.pbkdf2_hmac('sha1', b'', b'', 20_000)", "callers = 6")],
    ids=["a sleep", "more callers than cores"],
)
def test_a_wait_of_the_workloads_own_making_stays(collector, work, more):
    plan = stage(collector, f"import hashlib\ndef work(_): {work}", more)
    with crowded_core():
        figures = measure(plan, collector.runtime, replace(EFFORT, without_waits=True), Limits(60)).figures
    assert figures["time"] >= (0.9 * figures["cpu"] if more else 9 * MILLISECOND)


@hook_only
@pytest.mark.parametrize(
    ("code", "can"),
    [
        ("kept = open('slow.onnx', 'rb'); call(); open('out.txt', 'w').write('done')", True),
        ("log = open('log.txt', 'a'); call()", False),
        ("results = open('out.txt', 'w'); call()", False),
        ("import socket; server = socket.create_server(('127.0.0.1', 0)); call()", False),
        ("import os\nif not os.fork(): call(); os._exit(0)\nos.wait(); call()", False),
        ("import shutil; shutil.copy('slow.onnx', 'made.onnx'); ort.InferenceSession('made.onnx'); call()", False),
        ("import subprocess; child = subprocess.Popen(['sleep', '9']); call()", False),
        ("", False),
    ],
    ids=[
        "a result at the end",
        "a log",
        "an open file",
        "a port",
        "two processes",
        "a model of its own",
        "a child",
        "no call",
    ],
)
def test_a_program_that_a_second_one_would_disturb_is_noticed(collector, code, can):
    (future,), _ = together(collector, program(collector, code))
    assert future.result().can_take_turns == can


@hook_only
@pytest.mark.parametrize(("shell", "can"), [("python app.py; true", True), ("python app.py | tee out.txt", False)])
def test_a_wrapper_is_harmless_unless_it_runs_something_else_too(collector, shell, can):
    (future,), _ = together(collector, replace(program(collector, "call()"), command=["sh", "-c", shell]))
    assert future.result().can_take_turns == can


@runner_only
@pytest.mark.parametrize(("work", "can"), [("sum(range(200_000))", True), ("time.sleep(0.005)", False)])
def test_a_function_that_sleeps_may_go_by_a_clock_and_takes_no_turns(collector, work, can):
    (future,), _ = together(collector, stage(collector, f"def work(_): {work}"))
    assert future.result().can_take_turns == can


@runner_only
def test_the_wait_of_a_stage_that_holds_nothing_up_is_not_taken_off(collector):
    code = "import hashlib\ndef work(_): hashlib.pbkdf2_hmac('sha1', b'', b'', 15_000)\ndef rest(_): time.sleep(0.04)"
    plan = stage(collector, code, '[[stage]]\nfunction = "mine.py:rest"')
    with crowded_core():
        figures = measure(plan, collector.runtime, replace(EFFORT, without_waits=True), Limits(60)).figures
    assert figures["time"] > 37 * MILLISECOND


@runner_only
def test_a_warm_up_is_left_out_where_the_waits_are_too(collector):
    code = "import itertools\ncount = itertools.count()\ndef work(_): time.sleep(0.03 if next(count) < 8 else 0.003)"
    effort = replace(EFFORT, seconds=0.4, without_waits=True)
    assert measure(stage(collector, code), collector.runtime, effort, Limits(60)).figures["time"] < 5 * MILLISECOND


@runner_only
def test_a_slow_pipeline_with_long_passes_comes_to_an_end(collector):
    more = '[[stage]]\nmodel = "slow.onnx"\nreload_every = 5\n'
    plan = stage(collector, "def work(_): time.sleep(0.03)", more + "inputs.x.range = [0, 1]")
    effort = replace(EFFORT, seconds=0.01, items=50, most_seconds=0.02, most_items=200)
    (future,), _ = together(collector, plan, effort=effort)
    assert future.result().figures["items"] < 30


@runner_only
def test_an_interrupt_leaves_no_stopped_process_behind(collector):
    plan = stage(collector, "def work(_): open(f'{os.getpid()}.pid', 'w').close()")

    def interrupt_once_both_run():
        while len(list(collector.folder.glob("*.pid"))) < 2:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt_once_both_run, daemon=True).start()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            together(collector, plan, plan, effort=replace(EFFORT, seconds=600, most_seconds=600, most_items=10**9))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not any(psutil.pid_exists(int(file.stem)) for file in collector.folder.glob("*.pid"))


def test_a_wait_between_two_calls_is_not_taken_off_their_time(monkeypatch):
    pipeline = SimpleNamespace(
        stages=[None],
        callers=[1],
        capacity=1,
        began=0,
        ends=[10, 20],
        latencies=[10, 10],
        durations=[[10, 10]],
        cpu_readings=[(0, 0), (2, 8)],
        run=lambda *_: None,
    )
    ran_and_waited = iter([np.array([[0, 0]]), np.array([[8, 18]])])
    monkeypatch.setattr(Batches, "_ran_and_waited", lambda _: next(ran_and_waited))
    batches = Batches(pipeline, None, without_waits=True)
    batches.run(2, lambda: True, 1, 2)
    assert batches.times.tolist() == batches.single_times.tolist() == [4, 4]
