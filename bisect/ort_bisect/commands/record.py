"""`record`: runs a program once, in the user's own environment, and writes its sessions as a workload."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from ort_bisect.errors import BadRequest
from ort_bisect.progress import Progress
from ort_builds.cache.entries import Cache
from ort_builds.native import c_library
from ort_common.children import child
from ort_common.scratch import require_room, scratch_folder
from ort_common.system.shell import command_line
from ort_harness.effort import QUOTA, Effort
from ort_harness.errors import BadWorkload, ProcessFailed
from ort_harness.failure import describe_exit
from ort_harness.plan import Plan
from ort_harness.program import watching as program
from ort_harness.program.recording import INPUTS, MODELS, WORKLOAD, RecordedStage, RecordingWriter
from ort_harness.program.servers import LOOK_EVERY_SECONDS, ServerWatch
from ort_harness.runner.command import RUNNER_PID_FILE
from ort_harness.service.driver import Driver
from ort_harness.service.port import on_a_free_port
from ort_harness.workload.loading import Overrides, load_plan
from ort_harness.workload.requests import RequestOptions

STOPPING_SECONDS = 5
ANSWERING_SECONDS = 300
SERVICE_EFFORT = Effort(checked_items=QUOTA.first_calls)


@dataclass(frozen=True)
class Recording:
    """`dataclasses.asdict` of this is what `--json` prints."""

    folder: str
    workload: str
    stages: list[RecordedStage]
    notes: list[str]


def record(
    command: Sequence[str], out: Path | str, *, requests: RequestOptions | None = None, progress: Progress | None = None
) -> Recording:
    """What the program prints goes to stderr. Ctrl-C stops it, and what it has done by then is written."""
    if not command:
        raise BadRequest("give the program after --, as in: ort-bisect record --out recorded -- python app.py")
    out = Path(out)
    _require_free(out)
    nearest = next(each for each in (out.absolute(), *out.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise BadRequest(f"{nearest} is not a folder that you may write to. Give --out another folder.")
    with _folder_for_real_inputs() as scratch:
        overrides = Overrides(command=command, **vars(requests or RequestOptions()))
        plan = on_a_free_port(load_plan(None, overrides, builtin_folder=scratch, scratch=scratch))
        variables = program.hook_variables(plan, scratch, keep="inputs") | c_library.detour_variables(Cache.default())
        try:
            _run(plan, variables, scratch, progress or Progress())
        finally:
            require_room(scratch)
        stages = program.reported_stages(plan, scratch)
        stages = {name: stage for name, stage in stages.items() if stage.sessions[0].copy}
        if not stages:
            raise BadRequest(
                "the command made no ONNX Runtime session that could be seen, so nothing was written. `record` sees "
                "Python programs that are started without -I, -E and -S, and that keep the PYTHONPATH they are given. "
                "With a C compiler, it also sees programs that link libonnxruntime or load it from ORT_DYLIB_PATH."
            )
        writer = RecordingWriter(out)
        with _claimed(out):
            recorded = writer.write(stages)
        try:
            load_plan(out / WORKLOAD, Overrides(), builtin_folder=scratch, scratch=scratch)
        except BadWorkload as error:
            writer.notes.append(f"Mend this before you replay it: {error}")
    return Recording(str(out), str(out / WORKLOAD), recorded, writer.notes)


@contextmanager
def _folder_for_real_inputs() -> Iterator[Path]:
    """A scratch folder that goes as soon as this process does, even after `kill -9`."""
    with scratch_folder(Path(gettempdir())) as folder, _removing_when_ended(folder):
        yield folder


def _removing_when_ended(folder: Path) -> AbstractContextManager[object]:
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if sys.platform == "win32":
        # A `child` would be killed with this process. This one waits for the end of its input.
        script = "import shutil, sys, time; sys.stdin.read(); time.sleep(0.2); shutil.rmtree(sys.argv[1], True)"
        remover = [sys.executable, "-I", "-c", script, str(folder)]
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(remover, stdin=subprocess.PIPE, creationflags=flags, **quiet)
    remover = ["sh", "-c", """trap 'rm -rf "$0"' TERM; sleep 2147483647 & wait""", str(folder)]
    return child(remover, grace=STOPPING_SECONDS, **quiet)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Keeps another `record` out of the folder, and removes what the block wrote if it raises."""
    _require_free(out)
    is_new = not out.exists()
    (out / MODELS).mkdir(parents=True)
    try:
        yield
    except BaseException:
        (out / WORKLOAD).unlink(missing_ok=True)
        for name in (INPUTS, MODELS):
            shutil.rmtree(out / name, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                out.rmdir()
        raise


def _require_free(out: Path) -> None:
    for path in (out / name for name in (WORKLOAD, MODELS, INPUTS)):
        if os.path.lexists(path):
            raise BadRequest(f"{path} exists, and was left as it is. Remove it, or give --out another folder.")


def _run(plan: Plan, variables: Mapping[str, str], scratch: Path, progress: Progress) -> None:
    command = plan.command
    driver = Driver(plan, SERVICE_EFFORT, scratch, {}, None, keeps_responses=True) if plan.requests else None
    env = {"ORT_DISABLE_TELEMETRY": "1", **os.environ, **plan.env, **variables, **program.for_any_python(plan)}
    with ExitStack() as running:
        if driver:
            running.enter_context(driver.beside_the_command())
        try:
            process = running.enter_context(child(command, env=env, stdout=2, foreground=True, grace=STOPPING_SECONDS))
        except OSError as error:
            raise BadRequest(f"cannot start '{command[0]}': {error.strerror}. Check the command after --.") from None
        try:
            if driver:
                (scratch / RUNNER_PID_FILE).write_bytes(b"%d" % process.pid)
                _wait_for_server(process, driver)
            else:
                _wait(process, progress)
        except KeyboardInterrupt:
            return
    if process.returncode and not (driver and driver.has_ended_it):
        ending = describe_exit(process.returncode, "")
        raise BadRequest(f"`{command_line(command)}` {ending}, so nothing was written. Mend that, and record it again.")
    try:
        if driver:
            driver.outcome(stderr="")
    except ProcessFailed as failure:
        raise BadRequest(f"{failure}. Nothing was written.") from None


def _wait_for_server(process: "subprocess.Popen[bytes]", driver: Driver) -> None:
    progress, progressed_at = driver.progress, time.monotonic()
    while process.poll() is None:
        time.sleep(LOOK_EVERY_SECONDS)
        if driver.progress != progress:
            progress, progressed_at = driver.progress, time.monotonic()
        if time.monotonic() - progressed_at > ANSWERING_SECONDS:
            raise BadRequest(f"{driver.stall} within {ANSWERING_SECONDS} s, so nothing was written.")


def _wait(process: "subprocess.Popen[bytes]", progress: Progress) -> None:
    """At a terminal, the user can send a server its load and then stop it."""
    server, is_told = ServerWatch(process.pid, generations=1), False
    while process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(LOOK_EVERY_SECONDS)
        if not (sys.stdin and sys.stdin.isatty()):
            server.refuse_server()
        elif not is_told and (port := server.idle_port()):
            is_told = True
            progress.say(f"The command waits for requests on port {port}. Send it some, then press Ctrl-C.")
