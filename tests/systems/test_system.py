"""What `ort_common.system` and the runner's `native` promise, on whichever system this is."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from models import write_model
from ort_bisect.budget import Budget
from ort_bisect.candidates.pythons import PythonChoice
from ort_builds.cache.entries import Cache
from ort_builds.errors import BadCandidate
from ort_builds.index.catalog import Catalog
from ort_builds.installing import pythons
from ort_builds.source.steps.shell import Shell, StepFailed
from ort_common import system
from ort_common.children import SUPERVISOR, child, run_child
from ort_common.scratch import scratch_folder
from ort_common.system import IS_LINUX, IS_WINDOWS, processes, shell
from ort_common.system.files import lock, remove_tree
from ort_harness.effort import Effort
from ort_harness.errors import OutOfTime
from ort_harness.failure import Failure, describe_exit
from ort_harness.failure.messages import warnings_in
from ort_harness.process.coexistence import Holdings
from ort_harness.process.measure import measure
from ort_harness.process.piped_input import PipedInput
from ort_harness.process.watching import Limits
from ort_harness.runner.common import memory
from ort_harness.runner.common.system import real
from ort_harness.workload.loading import Overrides, load_plan
from scratch_repo import eventually, is_gone, read_pid

SLEEPER = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(600)"
PARENT = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SLEEPER!r}], start_new_session=True)"
TOOL = f"import sys; from ort_common.children import run_child; run_child([sys.executable, '-c', {PARENT!r}])"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_leaving_the_block_ends_a_grandchild(folder):
    with child([sys.executable, "-c", PARENT]):
        grandchild = read_pid(folder / "pid")
    eventually(lambda: is_gone(grandchild))


def test_a_grandchild_does_not_outlive_the_tool(folder):
    with subprocess.Popen([sys.executable, "-c", TOOL]) as tool:
        grandchild = read_pid(folder / "pid")
        tool.kill()
    eventually(lambda: is_gone(grandchild))


@pytest.mark.skipif(not IS_LINUX, reason="elsewhere the tests above take that way")
@pytest.mark.parametrize("grace", [0, 30])
def test_the_supervisor_ends_a_tree_without_adopting_orphans_as_on_macos(folder, grace):
    script = f"""
import os, runpy, signal, sys, time
sys.platform = "darwin"
running = runpy.run_path({str(SUPERVISOR)!r})["Supervised"]([sys.executable, "-c", {PARENT!r}], os.environ)
while not (os.path.exists("pid") and os.path.getsize("pid")): time.sleep(0.01)
os.kill(os.getpid(), signal.SIGTERM)
print(running.finish({grace}).status)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) == (-15 if grace else -9)
    eventually(lambda: is_gone(read_pid(folder / "pid")))


def test_a_program_is_sought_on_its_own_path(folder):
    with pytest.raises(FileNotFoundError):
        run_child(["no-such-program"])
    found = run_child(["python", "-c", "import sys; print(sys.prefix)"], env=os.environ | {"PATH": _scripts()})
    assert os.fsdecode(found.stdout).strip() == sys.prefix


def _scripts():
    return os.path.dirname(sys.executable)  # noqa: PTH120


def test_a_timeout_ends_a_child(folder):
    with pytest.raises(subprocess.TimeoutExpired):
        run_child([sys.executable, "-c", SLEEPER], timeout=0.6)


def test_the_budget_interrupts_a_wait_for_a_child():
    with pytest.raises(OutOfTime), Budget(None, 0.3).interrupting():
        run_child([sys.executable, "-c", SLEEPER])


def test_an_alarm_that_rings_inside_a_finaliser_prints_nothing(monkeypatch):
    def work():
        for _ in range(500):
            time.sleep(0.01)

    class SlowToGo:
        def __del__(self):
            work()

    printed = []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    monkeypatch.setattr("ort_bisect.budget.SECONDS_TO_UNWIND", 0.1)
    with pytest.raises(OutOfTime), Budget(None, 0.1).interrupting():
        SlowToGo()
        work()
    assert not printed


def test_readers_share_a_lock_and_a_writer_has_it_alone(folder):
    with ExitStack() as opened:
        first, second, third = (opened.enter_context((folder / "lock").open("ab")) for _ in range(3))
        lock(first.fileno(), shared=True, wait=False)
        lock(second.fileno(), shared=True, wait=False)
        with pytest.raises(BlockingIOError):
            lock(third.fileno(), wait=False)
        first.close(), second.close()
        lock(third.fileno())


def test_a_scratch_folder_stays_while_its_owner_lives_and_is_swept_after(folder):
    script = f"from ort_common.scratch import *\nwith scratch_folder(Path.cwd()): exec({SLEEPER!r})"
    with child([sys.executable, "-c", script]):
        owner = read_pid(folder / "pid")
        with scratch_folder(folder):
            assert len(list(folder.glob("ort-bisect-*"))) == 2
    eventually(lambda: is_gone(owner))
    with scratch_folder(folder) as own:
        assert list(folder.glob("ort-bisect-*")) == [own]


def test_a_tree_with_a_read_only_file_is_removed(folder):
    (folder / "objects").mkdir()
    (folder / "objects" / "pack").touch(0o444)
    remove_tree(folder / "objects")
    assert not (folder / "objects").exists()


def test_a_paused_process_does_nothing(folder):
    script = "import os, time\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\n"
    script += "while True: open('beats', 'a').write('.'); time.sleep(0.002)"
    with child([sys.executable, "-c", script]):
        process, beats = psutil.Process(read_pid(folder / "pid")), folder / "beats"
        eventually(beats.exists)
        processes.pause(process)
        time.sleep(0.3)
        paused_at = beats.read_bytes()
        time.sleep(0.1)
        assert beats.read_bytes() == paused_at
        processes.resume(process)
        eventually(lambda: beats.read_bytes() != paused_at)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not say how a file was opened")
def test_a_file_that_is_only_read_is_not_taken_for_written(folder):
    (folder / "read").touch()
    with (folder / "read").open("rb"), (folder / "written").open("ab"):
        assert {"read", "written"} & {file.name for file in processes.written_files(psutil.Process())} == {"written"}


def test_a_slow_look_at_what_a_program_holds_does_not_follow_every_turn(folder, monkeypatch):
    looks = []
    monkeypatch.setattr(Holdings, "_is_anything_shared", lambda *_: looks.append(time.sleep(0.3)))
    holdings = Holdings(folder)
    for _ in range(3):
        holdings.look(psutil.Process())
    assert len(looks) == 1


def test_a_program_that_is_no_longer_a_descendant_takes_no_turns(folder):
    holdings = Holdings(folder)
    holdings.look(psutil.Process())
    assert holdings.are_shared


def test_piped_input_reaches_every_process_whole():
    content = bytes(range(256)) * 12_000
    script = "import sys; sys.stdout.buffer.write(bytes(range(256)) * 12_000)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as source:
        piped = PipedInput(source.stdout.fileno())
        for _ in range(2):
            with piped.feeding() as feed:
                copy = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"
                assert run_child([sys.executable, "-c", copy], stdin=feed.descriptor).stdout == content
        piped.close()


def test_the_runners_clock_is_the_parents():
    assert time.perf_counter_ns() <= real.now() <= time.perf_counter_ns()


def test_the_runner_sees_memory_come():
    size, in_use, resident = 100_000_000, memory.in_use(), memory.resident()
    held = b"x" * size
    assert memory.resident() - resident > size / 2
    assert memory.peak() - resident > size / 2
    assert memory.in_use() - in_use > len(held) / 2


def test_a_build_command_runs_in_the_systems_shell(folder):
    words = f'{shell.quoted(sys.executable)} -c "import sys; print(sys.argv[1]); sys.exit(3)"'
    script = f'{words} "%WHERE%"' if IS_WINDOWS else f'{words} "$WHERE"'
    with pytest.raises(StepFailed, match="status 3"):
        Shell(Cache(folder), folder / "log", variables={"WHERE": "my wheels"}).run(shell.through_shell(script), folder)
    assert (folder / "log").read_text("utf-8").splitlines()[-1] == "my wheels"


@pytest.fixture
def as_on_windows(monkeypatch):
    for module in (shell, processes):
        monkeypatch.setattr(module, "IS_WINDOWS", True)


def test_a_windows_command_keeps_its_backslashes(as_on_windows):
    typed = r'python "C:\My Models\app.py" --in data\new \\server\share'
    assert shell.split_words(typed) == ["python", r"C:\My Models\app.py", "--in", r"data\new", r"\\server\share"]
    assert shell.command_line(shell.split_words(typed)) == typed


@pytest.mark.parametrize(
    ("word", "pasted"),
    [("a,b", '"a,b"'), ("", '""'), ("-Dx=1.5", '"-Dx=1.5"'), ("$(it's)", "'$(it''s)'"), ("$a&b", "'$a&b'")],
)
def test_a_word_is_quoted_for_powershell(as_on_windows, word, pasted):
    assert shell.quoted(word) == pasted


def test_a_log_in_utf_16_is_read_among_other_text(as_on_windows):
    warning = "\x1b[0;93m2025-01-01 [W:onnxruntime:, graph.cc:4 Clean] Removing 'größe_模型'.\x1b[m\r\n"
    printed = "naïve\r\n".encode() + warning.encode("utf-16-le") + b"done\r\n"
    assert processes.printed_text(printed) == f"naïve\n{warning[:-2]}\ndone\n"
    assert warnings_in(processes.printed_text(printed)) == ["Removing 'größe_模型'."]


def test_a_windows_status_code_is_a_crash():
    assert str(describe_exit(0xC0000005, "")) == "died of STATUS_ACCESS_VIOLATION (Access violation)"
    assert Failure.of_exit(0xC0000005, "loading a").is_like(Failure.of_exit(0xC0000005, "Error: b"))
    assert not Failure.of_exit(0xC0000005, "").is_like(Failure.of_exit(0xC0000094, ""))


def test_a_failure_is_the_same_in_another_windows_folder():
    one, other = (Failure.saying("raised", rf"cannot open C:\{name}\model.onnx") for name in ("ab", r"x\y\z"))
    assert one == other


def test_a_python_for_another_processor_is_not_used(folder, monkeypatch):
    monkeypatch.setattr(pythons, "_OWN_PROCESSOR", "riscv")
    with pytest.raises(BadCandidate, match="takes other wheels"):
        PythonChoice(Catalog(Cache(folder)), sys.executable, set(), None)


@pytest.mark.wheels
def test_a_model_is_measured_without_nvtx_as_on_macos(folder, monkeypatch, runtime_of):
    monkeypatch.setattr(system, "NAME", "macOS")
    runtime = runtime_of("1.21.0")
    assert run_child([runtime.python, "-c", "import nvtx"]).returncode
    write_model(folder / "relu.onnx", "(float[4] x) => (float[4] y) { y = Relu(x) }")
    plan = load_plan(folder / "relu.onnx", Overrides(), builtin_folder=folder, scratch=folder)
    assert measure(plan, runtime, Effort(seconds=0), Limits(120)).figures["time"] > 0
