"""Each process of a program gets the same input."""

import json
import os
import socket
import subprocess
import threading
from dataclasses import replace

import pytest

from models import LOADS_ORT
from ort_harness.effort import Effort
from ort_harness.errors import BadWorkload, ProcessHung
from ort_harness.process import watching
from ort_harness.process.measure import measure
from ort_harness.process.piped_input import PipedInput
from ort_harness.process.watching import Limits


def printed_by(script, piped):
    with piped.feeding() as feed:
        return subprocess.run(["sh", "-c", script], stdin=feed.descriptor, capture_output=True, check=True).stdout


@pytest.fixture(params=["pipe", "socket"])
def ends(request):
    reader, writer = os.pipe() if request.param == "pipe" else (each.detach() for each in socket.socketpair())
    with os.fdopen(reader, "rb", buffering=0) as source, os.fdopen(writer, "wb") as sink:
        piped = PipedInput(source.fileno())
        yield piped, source, sink
        piped.close()


def test_a_large_input_reaches_every_process_whole(ends):
    piped, _, sink = ends
    content = os.urandom(3_000_000)
    threading.Thread(target=lambda: (sink.write(content), sink.close())).start()
    assert printed_by("head -c 10", piped) == content[:10]
    assert printed_by("cat", piped) == printed_by("cat", piped) == content


def test_a_program_that_does_not_read_is_not_held_up_and_takes_nothing(ends):
    piped, source, sink = ends
    assert printed_by("echo idle", piped) == b"idle\n"
    sink.write(b"the rest of the caller's script")
    sink.flush()
    assert printed_by("sleep 0.1", piped) == b""
    assert source.read(100) == b"the rest of the caller's script"


def test_a_file_is_read_from_where_the_caller_left_it(tmp_path):
    (tmp_path / "input").write_text("header\nrow\n")
    with (tmp_path / "input").open("rb", buffering=0) as source:
        source.read(7)
        piped = PipedInput(source.fileno())
        assert printed_by("cat", piped) == printed_by("cat", piped) == source.read() == b"row\n"


@pytest.fixture
def run_on_pipe(plan_from, runtime_of):
    reader, writer = os.pipe()
    piped = PipedInput(reader)
    runtime = replace(runtime_of("1.20.1"), piped_input=piped)
    runtime = replace(runtime, library=next(runtime.root.rglob("libonnxruntime.so*")))

    def run(script):
        plan = plan_from(f"command = {json.dumps(['sh', '-c', f'{script}; {LOADS_ORT}'])}")
        return measure(plan, runtime, Effort(), Limits(1.5))

    yield run, writer
    piped.close()
    os.close(reader)
    os.close(writer)


def test_a_wait_for_input_is_neither_a_hang_nor_a_time(run_on_pipe):
    run, writer = run_on_pipe
    threading.Timer(2.5, os.write, (writer, b"late\n")).start()
    assert run("read line").may_have_waited
    assert not run("read line").may_have_waited


def test_an_open_pipe_hides_no_hang_and_is_not_awaited_for_ever(run_on_pipe, monkeypatch):
    run, _ = run_on_pipe
    monkeypatch.setattr(watching, "INPUT_WAIT_SECONDS", 0)
    with pytest.raises(ProcessHung):
        run("sleep 600")
    with pytest.raises(BadWorkload, match="</dev/null"):
        run("cat")
