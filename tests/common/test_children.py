"""Every way in which the product starts a child, with real processes."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from ort_builds.cache.entries import Cache
from ort_builds.installing.pythons import find_python
from ort_common.children import SUPERVISOR, child, child_inside, run_child
from scratch_repo import eventually, is_gone, read_pid

DAEMON = "(setsid env -i sh -c 'sleep 600 & echo $! > daemon; wait' &); until [ -s daemon ]; do sleep 0.01; done"
# Like a container's, its processes descend from a server, and get neither our signals nor our descriptors.
CONTAINER = "while read -r line < requests; do (cd /; eval env -i $line); echo $? > answers; done"
ENTER_CONTAINER = ["sh", "-c", 'echo "$@" > requests; read status < answers; exit $status', "enter"]
TOOL = """
import sys
from pathlib import Path
from ort_common.children import child, child_inside
way, script, *enter = sys.argv[1:]
if way == "inside":
    running = child_inside(enter, Path.cwd() / "supervisor.py", ["/bin/sh", "script"], cwd=Path.cwd())
    Path("script").write_text(script)
else:
    running = child(["sh", "-c", script], foreground=way == "foreground", grace=30 if way == "foreground" else 0)
with running as process:
    sys.exit(process.wait())
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def oldest_python():
    return find_python((3, 8), Cache.default()).path


@pytest.fixture
def container(folder, oldest_python):
    """The command line that runs Python in it."""
    shutil.copy(SUPERVISOR, folder)
    for name in ("requests", "answers"):
        os.mkfifo(name)
    with child(["sh", "-c", CONTAINER]):
        yield [*ENTER_CONTAINER, str(oldest_python)]


@pytest.fixture
def start_tool(request):
    def start(way, script, **options):
        enter = request.getfixturevalue("container") if way == "inside" else []
        tool = stack.enter_context(subprocess.Popen([sys.executable, "-c", TOOL, way, script, *enter], **options))
        stack.callback(tool.kill)
        return tool

    with ExitStack() as stack:
        yield start


WAYS = pytest.mark.parametrize("way", ["background", "foreground", "inside"])


@WAYS
def test_a_daemon_is_gone_when_its_command_has_ended(start_tool, folder, way):
    assert start_tool(way, f"{DAEMON}; exit 3").wait() == 3
    assert is_gone(read_pid(folder / "daemon"))


@WAYS
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_daemon_does_not_outlive_the_tool(start_tool, folder, way, how, send):
    tool = start_tool(way, f"{DAEMON}; sleep 600", process_group=0)
    daemon = read_pid(folder / "daemon")
    send(tool.pid, how)
    eventually(lambda: is_gone(daemon))


def test_leaving_the_block_ends_everything(folder):
    with child(["sh", "-c", f"trap '' TERM; {DAEMON}; sleep 600"]) as process:
        daemon = read_pid(folder / "daemon")
    assert is_gone(daemon)
    assert process.returncode == -signal.SIGKILL


def test_leaving_the_block_ends_a_containers_processes(container, folder):
    (folder / "script").write_text(f"{DAEMON}; sleep 600")
    with child_inside(container, folder / "supervisor.py", ["/bin/sh", "script"], cwd=folder):
        daemon = read_pid(folder / "daemon")
    eventually(lambda: is_gone(daemon))


def test_a_timeout_ends_everything(folder):
    with pytest.raises(subprocess.TimeoutExpired):
        run_child(["sh", "-c", "echo $$ > pid; exec sleep 600"], timeout=1)
    assert is_gone(read_pid(folder / "pid"))


def test_a_job_scheduler_may_signal_the_supervisor(folder):
    with child(["sh", "-c", f"{DAEMON}; sleep 600"]) as process:
        daemon = read_pid(folder / "daemon")
        process.terminate()
        process.wait()
        assert is_gone(daemon)


def test_the_command_dies_with_its_supervisor(folder):
    with child(["sh", "-c", "echo $$ > pid; exec sleep 600"]) as process:
        command = read_pid(folder / "pid")
        process.kill()
        eventually(lambda: is_gone(command))


def test_with_grace_every_generation_may_finish_writing(folder):
    (folder / "server").write_text("trap 'sleep 0.2 && touch written; exit' TERM; echo $$ > pid; sleep 600 & wait")
    with child(["sh", "-c", "trap : TERM; setsid sh server; true"], grace=30):
        read_pid(folder / "pid")
        eventually(lambda: any(each.name() == "sleep" for each in psutil.Process().children(recursive=True)))
    assert (folder / "written").exists()


def test_grace_comes_to_an_end(folder):
    with child(["sh", "-c", "trap '' TERM; echo $$ > pid; sleep 600"], grace=0.1):
        command = read_pid(folder / "pid")
    assert is_gone(command)


@pytest.mark.parametrize(
    ("script", "status"),
    [("true", 0), ("exit 139", 139), ("kill -SEGV $$", -11), ("kill -KILL 0", -9), ("kill -INT $$", -2)],
)
def test_the_exit_status_is_the_commands(script, status):
    assert run_child(["sh", "-c", script]).returncode == status


@pytest.mark.parametrize(("name", "error"), [("absent", FileNotFoundError), ("./text", PermissionError)])
def test_a_command_that_cannot_start_raises(folder, name, error):
    (folder / "text").touch()
    with pytest.raises(error, match=name):
        run_child([name])


@pytest.mark.parametrize(
    "command", [["env"], ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"], ["cat"]]
)
def test_a_command_inherits_nothing_from_the_supervisor(command):
    options = {"env": {"PATH": os.defpath, "LANG": "C", "PYTHONHOME": "/absent"}, "input": b"typed"}
    assert run_child(command, **options).stdout == subprocess.check_output(command, **options)


def test_in_the_foreground_a_command_reads_the_terminal_and_gets_ctrl_c(folder):
    script = "trap '' TERM; trap 'touch interrupted; exit' INT; read line; echo $line > typed; read line"
    terminal, device = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-c", TOOL, "foreground", script]
    with subprocess.Popen(command, stdin=device), os.fdopen(terminal, "wb", buffering=0) as keyboard:
        os.close(device)
        keyboard.write(b"7\n")
        assert read_pid(folder / "typed") == 7
        keyboard.write(b"\x03")
        eventually((folder / "interrupted").exists)


def test_peak_memory_is_the_commands_own(oldest_python):
    measure = "import os, runpy, sys; print(runpy.run_path(sys.argv[1])['Supervised'](sys.argv[2:], os.environ)"
    peaks = [
        int(run_child([oldest_python, "-c", f"{measure}.finish().peak_bytes)", SUPERVISOR, *command]).stdout)
        for command in (["true"], [oldest_python, "-c", "b'x' * 50_000_000"])
    ]
    assert peaks[0] < 20e6 < psutil.Process().memory_info().rss
    assert 50e6 < peaks[1] < 70e6
