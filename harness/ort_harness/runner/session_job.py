"""One process's work on a plan of stages: load, run, and report."""

from __future__ import annotations

import faulthandler
import os
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from . import libraries, memory, sessions
from .heartbeat import Heartbeat
from .output_record import record_outputs
from .pipeline import Pipeline, StageFailed
from .sensitivity import record_sensitivity
from .stages import FunctionStage, ModelStage, to_host
from .steady_state import by_pass, time_per_item, waited_for_a_core, warmup_items

CHECK_EVERY_SECONDS = 0.05
ALONE_ITEMS = 15
FEWEST_ITEMS = 3


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    faulthandler.enable()
    try:
        return _run(job, folder)
    except StageFailed as failure:
        return {"error": str(failure), "cause": failure.cause}


def _run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    plan, effort = job["plan"], job["effort"]
    ort.set_seed(0)
    lacking = sessions.share_thread_pool(plan["global_thread_pool"]) if plan["global_thread_pool"] else []
    heartbeats = [Heartbeat(folder, index) for index in range(len(plan["stages"]))]
    stages = [_load(job, folder, index, heartbeat) for index, heartbeat in enumerate(heartbeats)]
    pipeline = Pipeline(stages, heartbeats, plan["queue_depth"])

    data_sets = max(stage.data_sets for stage in stages)
    if data_sets > 1:
        # The first pass meets each shape for the first time.
        effort = {**effort, "most_items": max(effort["most_items"], 2 * data_sets)}

    first_peak = _first_items(job, folder, pipeline, stages)
    stages[-1].hands_on = False
    if job["profile"]:
        pipeline.run(effort["most_items"] // 4, _after(effort["seconds"]), CHECK_EVERY_SECONDS)
        libraries.switch_nsight(on=True)
    first = len(pipeline.ends[-1])
    waited, began = waited_for_a_core(), time.perf_counter_ns()
    is_enough = partial(_steady_enough, pipeline, first, began, effort, max(FEWEST_ITEMS, 2 * data_sets))
    pipeline.run(effort["most_items"], is_enough, CHECK_EVERY_SECONDS)
    waiting_share = max(0, waited_for_a_core() - waited) / (time.perf_counter_ns() - began)
    if job["profile"]:
        libraries.switch_nsight(on=False)

    peak = max(first_peak, memory.peak())
    result = _summary(pipeline, stages, first, began, waiting_share)
    if peak:
        result["figures"]["memory"] = peak - sum(stage.waiting_bytes for stage in stages)
    if effort["alone"] and len(stages) > 1:
        _time_alone(pipeline, result["stages"], effort["seconds"])
    result.update(_describe_sessions(job, stages, first, lacking))
    if job["inspect"]:
        record_sensitivity(pipeline, stages, job, folder)
    if effort["kept_memory"]:
        result["figures"]["kept_memory"] = _memory_that_outputs_keep(pipeline, stages)
    return result


def _first_items(job: dict[str, Any], folder: Path, pipeline: Pipeline, stages: list[Any]) -> int:
    """Returns the peak memory so far. What saving outputs adds to it is forgotten."""
    pipeline.run(1)
    peak = memory.peak()
    if job["inspect"]:
        record_outputs(pipeline, stages, job["effort"]["checked_items"], job["effort"]["most_seconds"], folder)
        memory.forget_peak()
    return peak


def _describe_sessions(job: dict[str, Any], stages: list[Any], warmup_runs: int, lacking: list[str]) -> dict[str, Any]:
    settings = {"cpus": str(len(os.sched_getaffinity(0))), **libraries.versions()}
    providers, profiles = {}, {}
    for stage in stages:
        name, session = stage.plan["name"], stage.session
        lacking += stage.lacking
        if session:
            providers[name] = session.get_providers()
            settings.update(sessions.settings(stage.plan, session))
            lacking += sessions.ignored_options(stage.plan, session) if job["inspect"] else []
            if job["profile"]:
                origin = session.get_profiling_start_time_ns()
                profiles[name] = {"path": session.end_profiling(), "origin_ns": origin, "warmup_runs": warmup_runs}
    return {"settings": settings, "providers": providers, "profiles": profiles, "lacking": lacking}


def _memory_that_outputs_keep(pipeline: Pipeline, stages: list[Any]) -> int:
    """An output that lies in its session's arena keeps all of that alive."""
    stages[-1].hands_on = True
    pipeline.run(1)
    pipeline.last_item = {
        stage: {name: to_host(value) for name, value in outputs.items()}
        for stage, outputs in pipeline.last_item.items()
    }
    for stage in stages:
        if stage.session:
            stage.close()
    with_outputs = memory.in_use()
    pipeline.last_item = {}
    return max(0, with_outputs - memory.in_use())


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


def _steady_enough(pipeline: Pipeline, first: int, began: int, effort: dict[str, Any], fewest: int) -> bool:
    seconds, items = (time.perf_counter_ns() - began) / 1e9, len(pipeline.ends[-1]) - first
    if seconds < effort["seconds"] or items < fewest:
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
    data_sets = max(stage.data_sets for stage in stages)
    figures = {
        "time": time_per_item(by_pass(intervals, warmup, data_sets), -(-pipeline.capacity // data_sets), waiting_share),
        "p99": float(np.percentile(ends[-1] - starts[0], 99)),
        "load": sum(stage.load_ns for stage in stages),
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
