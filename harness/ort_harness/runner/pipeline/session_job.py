"""One process's work on a plan of stages: load, run, and report."""

from __future__ import annotations

import faulthandler
import itertools
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from ..common import memory, turns
from ..common.decoders import AT_NEW_LENGTHS
from ..common.system import native
from . import nvidia, sessions
from .heartbeat import Heartbeat
from .leaks import checks_for_leak, kept_by_outputs, leak_per_item
from .output_record import record_outputs
from .stages import FunctionStage, ModelStage, RunningStage
from .steady_state import DURATIONS_FILE
from .threads import Pipeline, StageFailed
from .timing import after, time_alone, time_steady_state


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    faulthandler.enable()
    try:
        return _run(job, folder)
    except StageFailed as failure:
        return {"error": str(failure), "stage": failure.stage, "cause": failure.cause}


def _run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    plan, effort = job["plan"], job["effort"]
    wait_for_turn = partial(turns.wait_for_turn, job["seat"]) if job["seat"] else None
    times_loading = effort["times_loading"] or not wait_for_turn
    if wait_for_turn and times_loading:
        wait_for_turn()
    ort.set_seed(0)
    lacking = sessions.share_thread_pool(plan["global_thread_pool"]) if plan["global_thread_pool"] else []
    figures: dict[str, float] = {"memory_imported": memory.resident()}
    pipeline = _load_pipeline(job, folder)
    stages, waiting_bytes = pipeline.stages, sum(stage.waiting_bytes for stage in pipeline.stages)
    figures.update(memory_loaded=memory.resident() - waiting_bytes, memory_loading_peak=memory.peak() - waiting_bytes)

    first_items = pipeline.collect(1)
    stage_times: list[dict[str, float]] = [{} for _ in stages]
    if times_loading:
        load = sum(stage.load_ns for stage in stages if stage.session)
        figures.update(load=load, first_item=pipeline.latencies[0], first=load + pipeline.latencies[0])
        if at_new_lengths := sum(stage.decoding.at_new_lengths for stage in stages if stage.decoding):
            figures[AT_NEW_LENGTHS] = at_new_lengths
        stage_times = [{"load": stage.load_ns, "first": each[0]} for stage, each in zip(stages, pipeline.durations)]
    first_peak = memory.peak()
    if job["inspect"]:
        record_outputs(pipeline, first_items.pop(), effort, folder)
        memory.forget_peak()  # What saving outputs added to it.
    del first_items

    stages[-1].hands_on = False
    if job["profile"]:
        pipeline.run(effort["most_items"] // 4, after(effort["seconds"]))
    warmup_items = pipeline.items
    if wait_for_turn:
        wait_for_turn()
    figures.update(_time(job, folder, pipeline, stage_times, wait_for_turn))
    peak = max(first_peak, memory.peak())
    if peak:
        figures["memory"] = peak - waiting_bytes
    result = _describe_sessions(job, stages, warmup_items, lacking)
    if checks_for_leak(job, pipeline, figures["time"]):
        figures["leak"] = leak_per_item(pipeline, effort["leak_seconds"])
    if effort["kept_memory"]:
        figures.update(kept_by_outputs(pipeline))
    decoded = (each for stage in stages if stage.decoding for each in stage.decoding.steady_calls.items())
    result["calls_by_phase"] = {phase: durations.tolist() for phase, durations in decoded}
    return {**result, "figures": figures, "stages": {s.plan["name"]: times for s, times in zip(stages, stage_times)}}


def _load_pipeline(job: dict[str, Any], folder: Path) -> Pipeline:
    slots = itertools.count()
    heartbeats = [[Heartbeat(folder, next(slots)) for _ in range(stage["callers"])] for stage in job["plan"]["stages"]]
    stages = [_load(job, folder, index, own[0]) for index, own in enumerate(heartbeats)]
    return Pipeline(stages, heartbeats, job["plan"]["queue_depth"])


def _load(job: dict[str, Any], folder: Path, index: int, heartbeat: Heartbeat) -> RunningStage:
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


def _time(
    job: dict[str, Any],
    folder: Path,
    pipeline: Pipeline,
    stage_times: list[dict[str, float]],
    wait_for_turn: Callable[[], None] | None,
) -> dict[str, float]:
    """Returns the figures, adds to each stage's times, and writes the durations."""
    effort = job["effort"]
    # Only a process that is there for its times has a reason to wait.
    rate = job["plan"]["rate"] if effort["seconds"] else None
    if job["profile"]:
        nvidia.switch_nsight(on=True)
    figures, durations = time_steady_state(pipeline, effort, rate, wait_for_turn)
    if job["profile"]:
        nvidia.switch_nsight(on=False)
    np.save(folder / DURATIONS_FILE, durations)
    for times, own in zip(stage_times, durations[-len(stage_times) :]):
        times["p50"] = float(np.median(own))
    if effort["alone"] and len(pipeline.stages) > 1:
        for times, alone in zip(stage_times, time_alone(pipeline, effort["seconds"], rate)):
            times["alone"] = alone
    reloading = [stage for stage in pipeline.stages if stage.session and stage.reloads]
    if reloading:
        figures["reload"] = sum(stage.reload_ns / stage.reloads for stage in reloading)
    return figures


def _describe_sessions(job: dict[str, Any], stages: list[Any], warmup_items: int, lacking: list[str]) -> dict[str, Any]:
    settings = {"cpus": str(native.core_count()), **nvidia.versions()}
    providers, profiles = {}, {}
    for stage in (stage for stage in stages if stage.session):
        name, session = stage.plan["name"], stage.session
        providers[name] = session.get_providers()
        settings.update(sessions.settings(stage.plan, session))
        lacking += stage.lacking + (sessions.ignored_options(stage.plan, session) if job["inspect"] else [])
        if job["profile"]:
            profiles[name] = stage.end_profiles(warmup_items)
    return {"settings": settings, "providers": providers, "profiles": profiles, "lacking": lacking}
