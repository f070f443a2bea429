"""A program's figures, from its sessions' loads and calls. An item is one call of the stage that is called most."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from ort_harness.program.session_reports import Spans
from ort_harness.program.stages import Stage
from ort_harness.runner.common.growth import FEWEST_READINGS, even_growth, steady_growth


def stage_times(stages: Mapping[str, Stage]) -> dict[str, dict[str, float]]:
    """As `StageTimes` has them."""
    times = {}
    for name, stage in stages.items():
        durations, steady = _durations(stage.calls), _steady(stage)
        percentiles = np.percentile(steady, [50, 90, 99]).tolist() if len(steady) else [0, 0, 0]
        times[name] = dict(zip(("p50", "p90", "p99"), percentiles, strict=True)) | {
            "load": int(_durations(stage.loads).sum()),
            "first": int(durations[:1].sum()),
            "calls": len(durations),
            "total": int(durations.sum()),
        }
    return times


def session_figures(
    stages: Collection[Stage], times: Collection[Mapping[str, float]], whole: float
) -> dict[str, float]:
    """`whole` is the program's run time."""
    if not stages:
        return {}
    calls, loads = np.concatenate([s.calls for s in stages]), np.concatenate([s.loads for s in stages])
    figures = {
        "load": sum(each["load"] for each in times),
        "outside": max(0, whole - _covered(np.concatenate([calls, loads]))),
        **_memory(stages, calls),
        **_leak(max(stages, key=lambda stage: len(stage.calls))),
    }
    if items := max(each["calls"] for each in times):
        first_item = sum(each["first"] for each in times)
        first_loads = sum(int(_durations(stage.sessions[0].loads).sum()) for stage in stages)
        figures |= {
            "items": items,
            "in_calls": _covered(calls),
            "per_call": sum(each["total"] for each in times) / len(calls),
            "p99": sum(each["p99"] * each["calls"] for each in times) / items,
            "first_item": first_item,
            "first": first_loads + first_item,
        }
    return figures


def _durations(spans: Spans) -> NDArray[np.int64]:
    return spans[:, 1] - spans[:, 0]


def _steady(stage: Stage) -> NDArray[np.int64]:
    """Without each session's first call, which pays for lazy set-up, unless there are no others."""
    later = np.concatenate([_durations(session.calls[1:]) for session in stage.sessions])
    return later if len(later) else _durations(stage.calls)


def _covered(spans: Spans) -> int:
    """The time in which at least one of them lasted."""
    starts, ends = spans[np.argsort(spans[:, 0])].T
    reached = np.maximum.accumulate(ends)
    return int((reached - np.maximum(starts, np.concatenate([starts[:1], reached[:-1]]))).sum())


def _leak(stage: Stage) -> dict[str, float]:
    """In the process that called it most."""
    readings = [reading for session in stage.sessions for reading in session.reading]
    busiest = max(readings, key=lambda reading: reading[1], default=[0])[0]
    own = sorted(reading[1:] for reading in readings if reading[0] == busiest)
    if len(own) < FEWEST_READINGS:
        return {}
    in_use, allocated = ([(each[0], each[at]) for each in own if len(each) > at] for at in (1, 2))
    return {"leak": max(even_growth(in_use), steady_growth(allocated))}


def _memory(stages: Collection[Stage], calls: Spans) -> dict[str, float]:
    """Around the sessions that the first process made before any call."""
    sessions = sorted((each for stage in stages for each in stage.sessions), key=lambda each: int(each.loads[0, 0]))
    first_call = calls[:, 0].min(initial=np.iinfo(np.int64).max)
    early = [each.memory for each in sessions if each.pid == sessions[0].pid and each.loads[0, 0] < first_call]
    if not (early and all(early)):
        return {}
    return {
        "memory_imported": early[0]["before"],
        "memory_loaded": early[-1]["after"],
        "memory_loading_peak": early[-1]["peak"],
    }
