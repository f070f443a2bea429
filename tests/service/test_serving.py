"""One process of a service, from its start to its end."""

import json
import socket
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from ort_common.system.processes import ABORTS
from ort_harness.effort import Effort, Quota
from ort_harness.errors import BadWorkload, ProcessFailed, ProcessHung
from ort_harness.failure.messages import last_exception
from ort_harness.process.capture import capture
from ort_harness.process.measure import measure
from ort_harness.process.turns import in_turns
from ort_harness.process.watching import Limits
from ort_harness.service import entrance
from ort_harness.service.driver import Driver
from ort_harness.service.load import Load
from ort_harness.service.port import on_a_free_port
from ort_harness.workload.loading import Overrides, load_plan

URL = "http://localhost:{port}/predict"
FEW = Effort(seconds=0, most_items=6)


@pytest.fixture
def runtime(runtime_of):
    return runtime_of("1.21.0")


@pytest.fixture
def plan_of(product, tmp_path, monkeypatch):
    monkeypatch.chdir(product.folder)

    def plan(command, request=URL, **more):
        overrides = Overrides(command=command, request=request, **more)
        return load_plan(None, overrides, builtin_folder=tmp_path, scratch=tmp_path)

    return plan


@pytest.fixture
def seen(product):
    return lambda: list(map(json.loads, (product.folder / "requests.jsonl").read_text().splitlines()))


def test_each_server_gets_the_same_bodies_and_headers_and_no_proxy_does(plan_of, server, runtime, seen, monkeypatch):
    plan = plan_of(server(), f"{URL}?q=é 1", request_headers=["X-Key: a:b"], request_body=write_bodies())
    effort = Effort(seconds=0.01, items=4, most_seconds=0.05)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        measure(plan, runtime, effort, Limits(60))
        first = seen()
        measure(replace(plan, command=server("slow")), runtime, effort, Limits(60))
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert [each[3] for each in seen()] == [each[3] for each in first] * 2
    assert {
        (method, path, headers["x-key"], headers["content-type"], body) for method, path, headers, body in first
    } == {
        ("POST", "/predict?q=%C3%A9%201", "a:b", "application/json", '{"a": 1}'),
        ("POST", "/predict?q=%C3%A9%201", "a:b", "image/png", "\x89PNG\0"),
    }


def write_bodies():
    folder = Path("bodies")
    folder.mkdir()
    (folder / "a").write_bytes(b'{"a": 1}')
    (folder / "b.png").write_bytes(b"\x89PNG\0")
    (folder / ".DS_Store").write_bytes(b"no body")
    return folder


def test_a_request_that_waits_in_a_queue_is_timed_from_when_it_was_due(plan_of, server, runtime):
    plan = plan_of(server("slow"), request_rate=10_000, request_clients=1)
    measurement = measure(plan, runtime, Effort(items=20, most_items=20), Limits(60))
    # Each takes 20 ms, so the last has waited for nineteen others.
    assert max(measurement.timed_calls[0].durations) > 19 * 19e6
    assert measurement.figures["rate"] < 51


def test_nothing_is_awaited_while_the_next_request_is_not_due(plan_of, server, tmp_path, monkeypatch):
    plan = on_a_free_port(plan_of(server(), request_rate=1000, request_clients=1))
    driver, awaits_nothing = Driver(plan, FEW, tmp_path, {}, None, keeps_responses=False), []
    monkeypatch.setattr(Load, "_wait_until_due", lambda *_: awaits_nothing.append(driver.awaits_nothing) or 0)
    monkeypatch.setattr(driver, "_request", lambda _: awaits_nothing.append(driver.awaits_nothing))
    assert not driver.awaits_nothing
    driver._time()
    assert awaits_nothing[:4] == [True, False, True, False]


def test_all_workers_end_and_leave_their_profiles(plan_of, server, runtime, product, tmp_path, seen):
    measurement = capture(plan_of(server("workers")), runtime, Limits(60), tmp_path, None).measurement
    assert measurement.stages["neg"]["calls"] == len(seen())
    assert measurement.profiles["neg"]
    assert not psutil.pid_exists(int((product.folder / "worker.pid").read_text()))


def test_servers_take_turns_on_ports_of_their_own(plan_of, server, runtime):
    def job(plan):
        return lambda seat: measure(plan, runtime, replace(FEW, in_turns=True), Limits(60, seat=seat))

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (alone,) = in_turns([job(plan_of([*server("late", port), f"--tokens={port}"], f"127.0.0.1:{port}"))])
    assert not alone.result().can_take_turns
    for each in in_turns([job(plan_of(server(port=port), f"127.0.0.1:{port}/predict"))] * 2):
        assert each.result().can_take_turns
        assert each.result().figures["requests"] == alone.result().figures["requests"]


def test_a_response_beyond_the_quota_is_still_compared(plan_of, server, runtime):
    effort = replace(FEW, checked_items=4, quota=Quota(stage_bytes=1))
    assert "y[]" in measure(plan_of(server()), runtime, effort, Limits(60), inspect=True).calls.responses


@pytest.mark.parametrize(
    ("way", "error"),
    [
        ("failing", "a request got status 500"),
        ("redirecting", "307.*/elsewhere"),
        ("crashing", f"died of ({'|'.join(ABORTS)})"),
    ],
)
def test_a_request_that_fails_is_a_failure(plan_of, server, runtime, seen, way, error):
    with pytest.raises(ProcessFailed, match=error):
        measure(plan_of(server(way)), runtime, FEW, Limits(60))
    assert {path for _, path, *_ in seen()} == {"/predict"}


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_a_port_that_is_taken_is_refused_and_gets_no_request(plan_of, server, runtime, address):
    with socket.create_server((address, 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(BadWorkload, match=f"port {port} is taken"):
            measure(plan_of(server(port=port), f"http://{address}:{port}/"), runtime, FEW, Limits(60))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_stranger_who_takes_the_port_later_gets_no_request(plan_of, runtime, monkeypatch):
    sleeper = ["python", "-c", "import time; time.sleep(1000)"]
    monkeypatch.setattr(entrance.Port, "require_free", lambda port: None)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(ProcessHung, match=f"did not listen on port {port} within 1 s"):
            measure(plan_of(sleeper, f"localhost:{port}"), runtime, FEW, Limits(1))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_server_on_another_port_is_named(plan_of, server, runtime, monkeypatch):
    monkeypatch.setattr(entrance, "SECONDS_ON_ANOTHER_PORT", 0.2)
    with pytest.raises(BadWorkload, match=r"listens on port \d+ of 127.0.0.1, and the URL names port \d+"):
        measure(plan_of(server(port=0)), runtime, FEW, Limits(60))


def test_a_servers_log_of_requests_is_no_part_of_its_error():
    log = '127.0.0.1 - - [03/Jan/2025 02:43:18] "POST /predict?for=me HTTP/1.1" 500 -'
    assert last_exception(f'Traceback:\n  File "app.py"\nKeyError: 1\n{"-" * 40}\n{log}\n') == "KeyError: 1"


def test_a_command_that_ends_is_no_server(plan_of, runtime):
    with pytest.raises(ProcessFailed, match="must stay in the foreground"):
        measure(plan_of(["python", "-c", ""]), runtime, FEW, Limits(60))


def test_workers_that_keep_failing_end_the_wait(plan_of, runtime):
    restarting = (
        "import multiprocessing as m\n"
        "while True: p = m.Process(target=__import__, args=['absent']); p.start(); p.join()"
    )
    with pytest.raises(ProcessFailed, match=r"workers fail to start.*absent.*--package"):
        measure(plan_of(["python", "-c", restarting]), runtime, FEW, Limits(60))
