"""Runs a plan once, in a fresh process of a candidate's environment."""

import json
import os
import platform
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from ort_common.devices import CPU, CUDA, DEVICES, Device
from ort_common.scratch import DISK_IS_FULL, require_room
from ort_common.sentences import named, private, say
from ort_common.system import IS_WINDOWS
from ort_common.system.layout import LIBRARY_PATH
from ort_common.timed_calls import TimedCalls
from ort_harness.effort import Effort
from ort_harness.errors import ProcessFailed
from ort_harness.failure import Failure, describe_exit, shortened, with_package_advice
from ort_harness.failure.messages import errors_in, warnings_in
from ort_harness.outputs.calls import ProgramCalls
from ort_harness.outputs.collected import pipeline_outputs
from ort_harness.outputs.comparing import Outputs
from ort_harness.plan import Plan
from ort_harness.process import gpu, page_cache
from ort_harness.process.coexistence import Holdings, calls_can_take_turns, sessions_can_coexist
from ort_harness.process.durations import add_durations
from ort_harness.process.engine_cache import with_engine_cache
from ort_harness.process.gpu import Reading
from ort_harness.process.piped_input import Feed, PipedInput
from ort_harness.process.watching import Finished, Limits, run_watched
from ort_harness.process.written_models import WrittenModels
from ort_harness.program import printed
from ort_harness.program import watching as program
from ort_harness.program.libraries import check_libraries, has_loaded_onnx, require_intact, require_library, require_ort
from ort_harness.program.settings import without_incidental
from ort_harness.program.stages import ProgramStage
from ort_harness.runner.common.loaded import loader_variables
from ort_harness.runner.pipeline.steady_state import SLEEPS
from ort_harness.service.amounts import RequestCounts
from ort_harness.service.driver import Driver, Served
from ort_harness.service.figures import add_requests
from ort_harness.service.port import on_a_free_port, with_movable_port

LAUNCHER = Path(__file__).parent.parent / "runner" / "launch.py"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
GPU_VARIABLES = ("NVIDIA_TF32_OVERRIDE", "CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING")


@dataclass(frozen=True)
class Runtime:
    """A candidate's environment, as the harness needs it."""

    python: Path
    library: Path | None = None
    """The candidate's `libonnxruntime`."""
    library_folders: Sequence[Path] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """Added to the measured process's environment. The workload's own `env` wins over them."""
    library_variables: Mapping[str, str] = field(default_factory=dict)
    """They lead a program to `library` through the shim that reports its sessions."""
    library_problem: str = ""
    """Why a program that loads `library` cannot report its sessions."""
    is_intact: Callable[[], bool] = lambda: True
    """Whether the files that were installed are still there, unchanged."""
    piped_input: PipedInput | None = None
    """What each process of a program reads. None is no input."""
    written_models: WrittenModels | None = None
    request_counts: RequestCounts = field(default_factory=dict)
    """Shared by all candidates, so that their servers get the same load."""

    @property
    def root(self) -> Path:
        return self.python.parent.parent


@dataclass(frozen=True)
class Measurement:
    figures: dict[str, float]
    stages: dict[str, dict[str, float]] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    """By stage, the model's file. A program's may have none."""
    has_models_in_memory: bool = False
    asked: dict[str, list[str]] = field(default_factory=dict)
    providers: dict[str, list[str]] = field(default_factory=dict)
    """By stage, the providers that were asked for, and those that it got."""
    settings: dict[str, str] = field(default_factory=dict)
    lacking: list[str] = field(default_factory=list)
    """Options that were asked for, and that this candidate does not have."""
    outputs: Outputs | None = None
    calls: ProgramCalls | None = None
    """Of a program whose outputs were kept."""
    profiles: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """By stage and session: the `path`, `origin_ns` and `warmup_runs` of ONNX Runtime's profile."""
    gpu: list[Reading] = field(default_factory=list)
    complaint: str = ""
    """What ONNX Runtime said about providers that it could not start."""
    warnings: list[str] = field(default_factory=list)
    """Those that ONNX Runtime printed."""
    longest_silence: float = 0
    """The most seconds that the process went without progress: a yardstick for calling another one hung."""
    may_have_waited: bool = False
    """Whether it was the first to read some piped input, so that its times may include a wait for that."""
    can_take_turns: bool = False
    """Whether it has shown that another process like it could run in turns with it."""
    sleeps: bool = False
    """Whether a function stage does. It may go by a clock, which makes up for any wait."""
    timed_calls: list[TimedCalls] = field(default_factory=list)


def measure(
    plan: Plan,
    runtime: Runtime,
    effort: Effort,
    limits: Limits,
    *,
    inspect: bool = False,
    profile_into: Path | None = None,
    record_into: Path | None = None,
    wrapper: Sequence[str] = (),
) -> Measurement:
    """`inspect` also collects outputs and checks options.

    A profile's files stay in the folder `profile_into`, and a program's models and inputs in `record_into`.
    """
    if plan.seconds and effort.seconds and not profile_into:
        most_items = round(effort.most_items * max(1, plan.seconds / effort.seconds))
        most_seconds = max(effort.most_seconds, 2 * plan.seconds)
        effort = replace(effort, seconds=plan.seconds, most_seconds=most_seconds, most_items=most_items)
    if effort.cold_libraries:
        page_cache.evict([*runtime.root.rglob("*.so*"), *filter(None, [runtime.library])])
    has_company = limits.seat and not limits.seat.is_alone
    plan = on_a_free_port(with_movable_port(plan) if has_company else plan)
    env = process_variables(plan, runtime)
    job = as_job(with_engine_cache(plan, runtime.root, env), effort, inspect=inspect, profile=bool(profile_into))
    seat = job["seat"] = str(limits.seat.folder) if limits.seat and effort.in_turns else None
    keep = "inputs" if record_into else _what_a_program_keeps(effort, inspect)
    with tempfile.TemporaryDirectory(prefix="ort-bisect-") as scratch:
        folder = profile_into or record_into or Path(scratch)
        if plan.command:
            program.hook_environment(runtime.root)
            job["hook"] = program.hook_variables(
                plan,
                folder,
                profile=job["profile"],
                keep=keep,
                quota=effort.quota,
                seat=None if plan.requests else seat,
                without_waits=effort.without_waits,
            )
        (folder / "job.json").write_text(json.dumps(job), "utf-8")
        command = [*wrapper, *_launch(runtime, folder)]
        if _may_load_another_ort(plan) and not wrapper:
            env |= loader_variables(folder)
        holdings, started_ns = Holdings(folder), time.time_ns()
        if limits.seat and limits.seat.is_alone and plan.runs_user_code:
            limits.seat.on_wait = holdings.look
        driver = None
        if plan.requests:
            driver = Driver(plan, effort, folder, runtime.request_counts, seat, keeps_responses=keep == "outputs")
        with gpu.watch(enabled=effort.gpu_readings) as readings:
            finished, feed, stages = _run(command, env, plan, runtime, folder, limits, driver)
        result, can_take_turns = _result(folder, finished), bool(limits.pauses) and not holdings.are_shared
        if driver:
            served = _served(driver, runtime, result, finished, folder)
            can_take_turns = (
                can_take_turns and driver.can_take_turns and sessions_can_coexist(stages.values(), started_ns)
            )
            result = program.measured(stages, result["figures"], effort.quota)
            if keep == "outputs":
                result |= program.kept_outputs(stages, folder, None, effort.quota)
            add_requests(result, served, stages.values())
        elif plan.command:
            figures = _command_figures(plan, runtime, result, finished, folder)
            figures["time"] -= sum(end - start for start, end in limits.pauses)
            needs_the_pipe = bool(runtime.piped_input and runtime.piped_input.is_partly_read)
            can_take_turns = can_take_turns and not needs_the_pipe and calls_can_take_turns(stages.values(), started_ns)
            result = program.measured(stages, figures, effort.quota)
            if keep == "outputs":
                # Two ends would not line up, and would say nothing of what came before.
                stdout = finished.stdout if finished.has_whole_stdout else None
                result |= program.kept_outputs(stages, folder, stdout, effort.quota)
        else:
            if _may_load_another_ort(plan) and not wrapper:
                require_ort(check_libraries(folder, runtime.root, runtime.library), runtime.root)
            add_durations(result, folder, effort)
            result["sleeps"] = bool(result["figures"].pop(SLEEPS, None))
            can_take_turns = can_take_turns and not result["sleeps"]
            result["models"] = {stage.name: stage.model for stage in plan.stages if stage.model}
            result["asked"] = {stage.name: stage.providers for stage in plan.stages if stage.model}
            result["outputs"] = pipeline_outputs(plan, folder) if inspect else None
    if readings:
        result["figures"]["gpu_memory"] = max(each.memory_bytes for each in readings) - readings[0].memory_bytes
    given = {**os.environ, **plan.env}
    variables = {f"env.{name}": given[name] for name in THREAD_VARIABLES + GPU_VARIABLES if name in given}
    result["settings"] = without_incidental(result["settings"]) | variables
    complaint = _provider_complaint(finished)
    return Measurement(
        **result,
        gpu=readings,
        complaint=complaint,
        warnings=warnings_in(finished.stderr, finished.stdout),
        longest_silence=finished.longest_silence,
        may_have_waited=feed.may_have_waited,
        can_take_turns=can_take_turns,
    )


def _may_load_another_ort(plan: Plan) -> bool:
    """For stages. A program's libraries are always checked."""
    return not plan.command and ("PYTHONPATH" in plan.env or plan.runs_user_code)


def _run(
    command: Sequence[str],
    env: Mapping[str, str],
    plan: Plan,
    runtime: Runtime,
    folder: Path,
    limits: Limits,
    driver: Driver | None,
) -> tuple[Finished, Feed, dict[str, ProgramStage]]:
    """However the process ends, it must have run the candidate's files, and models that no other candidate made."""
    callers = [stage.name for stage in plan.stages for _ in range(stage.callers)]
    feeding = runtime.piped_input.feeding() if plan.command and runtime.piped_input else nullcontext(Feed())
    started_ns, stages = time.time_ns(), {}
    try:
        with feeding as feed, driver.beside_the_command() if driver else nullcontext():
            finished = run_watched(command, env, plan.folder, folder, callers, limits, feed, driver)
    finally:
        require_room(folder)
        if plan.runs_user_code:
            require_intact(runtime.is_intact())
        if plan.command:
            stages = program.reported_stages(plan, folder, () if driver else limits.pauses)
        if stages and runtime.written_models:
            runtime.written_models.check(list(stages.values()), started_ns, uses_onnx=has_loaded_onnx(folder))
    return finished, feed, stages


def as_job(plan: Plan, effort: Effort, *, inspect: bool = False, profile: bool = False) -> dict[str, Any]:
    """All that the runner is told, as JSON."""
    return {
        "plan": plan.as_json(),
        "effort": asdict(effort),
        "inspect": inspect,
        "profile": profile,
        "seat": None,
        "device_types": {device.provider: device_type(device) for device in DEVICES.values() if device.is_gpu},
    }


def device_type(device: Device) -> str:
    """Its memory's name in an I/O binding. Of the GPUs, only CUDA's memory can be bound from Python."""
    return (CUDA if device.needs_cuda else CPU).name


def run_job(module: str, plan: Plan, runtime: Runtime, limits: Limits, **more: object) -> dict[str, Any]:
    """What `run` of that module of the runner returns. It has one heartbeat for each stage."""
    with tempfile.TemporaryDirectory(prefix="ort-bisect-") as scratch:
        folder, stages = Path(scratch), [stage.name for stage in plan.stages]
        (folder / "job.json").write_text(json.dumps({"module": module, "plan": plan.as_json(), **more}), "utf-8")
        try:
            finished = run_watched(
                _launch(runtime, folder), process_variables(plan, runtime), plan.folder, folder, stages, limits
            )
        finally:
            require_room(folder)
        return _result(folder, finished)


def _what_a_program_keeps(effort: Effort, inspect: bool) -> program.Keep | None:
    """Keeping anything would distort its times, so a timed program keeps nothing."""
    if inspect and effort.checked_items > 1:
        return "outputs"
    return "growth" if effort.leak_always else None


def _launch(runtime: Runtime, folder: Path) -> list[str]:
    return [str(runtime.python), "-s", str(LAUNCHER), str(folder)]


def _result(folder: Path, finished: Finished) -> dict[str, Any]:
    path = folder / "result.json"
    result: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    if finished.status or result.get("status"):
        _refuse_full_disk(result.get("error") or " ".join(errors_in(finished.stderr, finished.stdout)))
    if "stage" in result:
        text = say("stage '{stage}' raised {cause}", stage=named(result["stage"]), cause=private(result["cause"]))
        raise ProcessFailed(text, Failure.saying("raised", result["cause"]))
    if "error" in result:
        raise ProcessFailed(result["error"])
    if finished.status or not result:
        raise _exit_failure(finished.at_work, finished.status, finished)
    return result


def _refuse_full_disk(error: str) -> None:
    """The disk may be another than ours, or have room again now that the process has removed its files."""
    for number in DISK_IS_FULL:
        if os.strerror(number) in error:
            raise OSError(
                number, f"A disk filled up under the workload, which says nothing of the candidate: {shortened(error)}"
            )


def _exit_failure(subject: str, status: int, finished: Finished) -> ProcessFailed:
    streams = finished.stderr, finished.stdout
    text = say("{subject} {ended}", subject=named(subject), ended=describe_exit(status, *streams))
    return ProcessFailed(with_package_advice(text), Failure.of_exit(status, *streams))


def _command_figures(
    plan: Plan, runtime: Runtime, result: dict[str, Any], finished: Finished, folder: Path
) -> dict[str, float]:
    require_library(folder, runtime.library)
    loaded_ort = check_libraries(folder, runtime.root, runtime.library)
    if result["status"]:
        raise _exit_failure("the command", result["status"], finished)
    require_ort(loaded_ort, runtime.root)
    figures: dict[str, float] = result["figures"]
    if plan.figure:
        figures["printed"] = printed.read_figure(plan.figure, finished.stdout, finished.stderr)
    return figures


def _served(driver: Driver, runtime: Runtime, result: dict[str, Any], finished: Finished, folder: Path) -> Served:
    require_library(folder, runtime.library)
    loaded_ort = check_libraries(folder, runtime.root, runtime.library)
    if result["status"] and not driver.has_ended_it:
        raise _exit_failure("the server", result["status"], finished)
    served = driver.outcome(finished.stderr)
    require_ort(loaded_ort, runtime.root)
    return served


def _provider_complaint(finished: Finished) -> str:
    signs = (
        "Failed to load library",
        "CUDA failure",
        "EP Error /",
        "is not in available provider names",
        "Failed to create",
    )
    lines = f"{finished.stdout}\n{finished.stderr}".splitlines()
    return next((line[line.index(sign) :][:400] for sign in signs for line in lines if sign in line), "")


def process_variables(plan: Plan, runtime: Runtime) -> dict[str, str]:
    # An inherited PYTHONPATH could put another onnxruntime or numpy first. A command may need it, and is checked.
    dropped = "PYTHONHOME" if plan.command else "PYTHON"
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    if not plan.runs_user_code:
        # Nothing multiplies matrices with numpy, whose threads would spin for a tenth of a second after its import.
        env["OPENBLAS_NUM_THREADS"] = "1"
    if IS_WINDOWS:
        # At a console, Python can print any character. Into a pipe, it would raise on most.
        env["PYTHONIOENCODING"] = "utf-8"
    env |= {"PYTHONHASHSEED": "0", **runtime.variables, **plan.env}
    env |= {"ORT_DISABLE_TELEMETRY": "1", "VIRTUAL_ENV": str(runtime.root)}
    _prepend(env, "PATH", [runtime.python.parent])
    _prepend(env, LIBRARY_PATH, runtime.library_folders)
    if runtime.library:
        env |= runtime.library_variables or {"ORT_DYLIB_PATH": str(runtime.library)}
    libc, version = platform.libc_ver()
    if libc == "glibc" and Version(version) >= Version("2.41"):
        # Wheels up to 1.16.3 ask for an executable stack, which this glibc grants only at start-up.
        _prepend(env, "GLIBC_TUNABLES", ["glibc.rtld.execstack=2"])
    return env


def _prepend(env: dict[str, str], name: str, entries: Sequence[object]) -> None:
    if entries:
        env[name] = os.pathsep.join(filter(None, [*map(str, entries), env.get(name)]))
