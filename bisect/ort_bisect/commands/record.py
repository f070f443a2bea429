"""`record`: runs a program once, in the user's own environment, and writes its sessions as a workload."""

import os
import shutil
import subprocess
import sys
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
from ort_harness.errors import BadWorkload
from ort_harness.failure import describe_exit
from ort_harness.plan import Plan
from ort_harness.program import watching as program
from ort_harness.program.recording import INPUTS, MODELS, WORKLOAD, RecordedStage, RecordingWriter
from ort_harness.program.servers import LOOK_EVERY_SECONDS, ServerWatch
from ort_harness.workload.loading import Overrides, load_plan

STOPPING_SECONDS = 5


@dataclass(frozen=True)
class Recording:
    """`dataclasses.asdict` of this is what `--json` prints."""

    folder: str
    workload: str
    stages: list[RecordedStage]
    notes: list[str]


def record(command: Sequence[str], out: Path, *, progress: Progress | None = None) -> Recording:
    """What the program prints goes to stderr. Ctrl-C stops it, and what it has done by then is written."""
    if not command:
        raise BadRequest("give the program after --, as in: ort-bisect record --out recorded -- python app.py")
    _require_free(out)
    plan = Plan("command", command=list(command))
    nearest = next(each for each in (out.absolute(), *out.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise BadRequest(f"{nearest} is not a folder that you may write to. Give --out another folder.")
    with _folder_for_real_inputs() as scratch:
        variables = program.hook_variables(plan, scratch, keep="inputs") | c_library.detour_variables(Cache.default())
        try:
            _run(command, variables, progress or Progress())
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


def _run(command: Sequence[str], variables: Mapping[str, str], progress: Progress) -> None:
    paths = os.pathsep.join(filter(None, [str(program.HOOK_SITE), os.environ.get("PYTHONPATH")]))
    env = {"ORT_DISABLE_TELEMETRY": "1", **os.environ, **variables, "PYTHONPATH": paths}
    with ExitStack() as running:
        try:
            process = running.enter_context(child(command, env=env, stdout=2, foreground=True, grace=STOPPING_SECONDS))
        except OSError as error:
            raise BadRequest(f"cannot start '{command[0]}': {error.strerror}. Check the command after --.") from None
        try:
            _wait(process, progress)
        except KeyboardInterrupt:
            return
    if process.returncode:
        ending = describe_exit(process.returncode, "")
        raise BadRequest(f"`{command_line(command)}` {ending}, so nothing was written. Mend that, and record it again.")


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
