"""One process's work on a plan of stages: load, run, and report."""

from __future__ import annotations

import faulthandler
import json
import os
import re
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from . import libraries, sessions
from .heartbeat import Heartbeat
from .pipeline import Pipeline, StageFailed
from .stages import FunctionStage, ModelStage, to_host
from .steady_state import time_per_item, waited_for_a_core, warmup_items

CHECK_EVERY_SECONDS = 0.05
ALONE_ITEMS = 15
FEWEST_ITEMS = 3


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    faulthandler.enable()
    try:
        return _run(job, folder)
    except StageFailed as failure:
        return {"error": str(failure)}


def _run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    plan, effort = job["plan"], job["effort"]
    ort.set_seed(0)
    lacking = sessions.share_thread_pool(plan["global_thread_pool"]) if plan["global_thread_pool"] else []
    heartbeats = [Heartbeat(folder, index) for index in range(len(plan["stages"]))]
    stages = [_load(job, folder, index, heartbeat) for index, heartbeat in enumerate(heartbeats)]
    pipeline = Pipeline(stages, heartbeats, plan["queue_depth"])

    # The first item is the same in every process, whatever state a function keeps, so its outputs are compared.
    pipeline.run(1)
    if job["inspect"]:
        _save_outputs(pipeline.last_item, folder)
    stages[-1].hands_on = False
    if job["profile"]:
        pipeline.run(effort["most_items"] // 4, _after(effort["seconds"]), CHECK_EVERY_SECONDS)
        libraries.switch_nsight(on=True)
    first = len(pipeline.ends[-1])
    waited, began = waited_for_a_core(), time.perf_counter_ns()
    pipeline.run(effort["most_items"], lambda: _steady_enough(pipeline, first, began, effort), CHECK_EVERY_SECONDS)
    waiting_share = max(0, waited_for_a_core() - waited) / (time.perf_counter_ns() - began)
    if job["profile"]:
        libraries.switch_nsight(on=False)

    result = _summary(pipeline, stages, first, began, waiting_share)
    if effort["alone"] and len(stages) > 1:
        _time_alone(pipeline, result["stages"], effort["seconds"])
    result["settings"] = {"cpus": str(len(os.sched_getaffinity(0))), **libraries.versions()}
    result["providers"], result["profiles"] = {}, {}
    for stage in stages:
        name, session = stage.plan["name"], stage.session
        lacking += stage.lacking
        if session:
            result["providers"][name] = session.get_providers()
            result["settings"].update(sessions.settings(stage.plan, session))
            lacking += sessions.ignored_options(stage.plan, session) if job["inspect"] else []
            if job["profile"]:
                origin = session.get_profiling_start_time_ns()
                result["profiles"][name] = {"path": session.end_profiling(), "origin_ns": origin, "warmup_runs": first}
    result["lacking"] = lacking
    return result


def _load(job: dict[str, Any], folder: Path, index: int, heartbeat: Heartbeat) -> Any:
    plan = job["plan"]["stages"][index]
    heartbeat.claim(threading.get_ident())
    heartbeat.beat()
    try:
        if plan["function"]:
            return FunctionStage(plan)
        return ModelStage(plan, job, folder / f"stage{index}" if job["profile"] else None)
    except Exception as error:
        raise StageFailed(plan["name"], error) from None
    finally:
        heartbeat.claim(0)
        heartbeat.beat()


def _after(seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def _intervals(pipeline: Pipeline, first: int, began: int) -> Any:
    return np.diff(np.array(pipeline.ends[-1][first:]), prepend=began)


def _steady_enough(pipeline: Pipeline, first: int, began: int, effort: dict[str, Any]) -> bool:
    seconds, items = (time.perf_counter_ns() - began) / 1e9, len(pipeline.ends[-1]) - first
    if seconds < effort["seconds"] or items < FEWEST_ITEMS:
        return False
    if seconds > effort["most_seconds"]:
        return True
    if items < effort["items"]:
        return False
    intervals = _intervals(pipeline, first, began)
    warmup = warmup_items(intervals)
    # A cut in the second half means that the times are still falling.
    return bool(warmup <= len(intervals) / 2 and len(intervals) - warmup >= effort["items"])


def _summary(pipeline: Pipeline, stages: list[Any], first: int, began: int, waiting_share: float) -> dict[str, Any]:
    intervals = _intervals(pipeline, first, began)
    warmup = warmup_items(intervals)
    steady = first + warmup
    starts, ends = np.array(pipeline.starts)[:, steady:], np.array(pipeline.ends)[:, steady:]
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    figures = {
        "time": time_per_item(intervals[warmup:], pipeline.capacity, waiting_share),
        "p99": float(np.percentile(ends[-1] - starts[0], 99)),
        "load": sum(stage.load_ns for stage in stages),
        **({"memory": int(peak[1]) * 1024} if peak else {}),
    }
    percentiles = np.percentile(ends - starts, [50, 90, 99], axis=1).T.tolist()
    return {
        "figures": {**figures, "items": ends.shape[1], "warmup_items": steady},
        "stages": {stage.plan["name"]: dict(zip(("p50", "p90", "p99"), p)) for stage, p in zip(stages, percentiles)},
    }


def _time_alone(pipeline: Pipeline, stage_times: dict[str, dict[str, float]], seconds: float) -> None:
    first, is_late = len(pipeline.ends[-1]), _after(seconds)
    for done in range(ALONE_ITEMS):
        if done >= FEWEST_ITEMS and is_late():
            break
        pipeline.run(1)
    durations = (np.array(pipeline.ends) - np.array(pipeline.starts))[:, first:]
    for times, median in zip(stage_times.values(), np.median(durations, axis=1)):
        times["alone"] = float(median)


def _save_outputs(item: dict[str, dict[str, Any]], folder: Path) -> None:
    arrays: dict[str, Any] = {}
    for stage, outputs in item.items():
        for name, value in outputs.items():
            # What stays on the device is judged by the stage that reads it.
            if not (isinstance(value, ort.OrtValue) and value.is_tensor() and value.device_name() != "cpu"):
                _flatten(f"{stage}.{name}" if len(item) > 1 else name, to_host(value), arrays)
    np.savez(folder / "outputs.npz", *arrays.values())
    (folder / "outputs.json").write_text(json.dumps(list(arrays)))


def _flatten(name: str, value: Any, arrays: dict[str, Any]) -> None:
    if isinstance(value, (dict, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _flatten(f"{name}[{key}]", inner, arrays)
    elif isinstance(value, np.ndarray):
        arrays[name] = value.astype(str) if value.dtype == object else value
    elif isinstance(value, (int, float, str, np.generic)):
        arrays[name] = np.asarray(value)
