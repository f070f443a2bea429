"""A program's figures, from its sessions' loads and calls. An item is one call of the stage that is called most."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from ort_common.percentiles import percentiles
from ort_common.timed_calls import Span, TimedCalls
from ort_harness.program.session_reports import TimeSpans
from ort_harness.program.stages import ProgramStage
from ort_harness.runner.common.decoders import PHASES
from ort_harness.runner.common.growth import FEWEST_READINGS, host_leak
from ort_harness.timed_calls import calls_by_phase, timed_calls


def stage_times(stages: Mapping[str, ProgramStage]) -> dict[str, dict[str, float]]:
    """By stage, the fields of a `StageTimes`."""
    times = {}
    for name, stage in stages.items():
        durations = _durations(stage.calls)
        times[name] = {
            "p50": 0,
            **percentiles(_steady(stage)),
            "load": int(_durations(stage.loads).sum()),
            "first": int(durations[:1].sum()),
            "calls": len(durations),
            "total": int(durations.sum()),
        }
    return times


def steady_calls(stages: Mapping[str, ProgramStage], whole: float) -> list[TimedCalls]:
    """`whole` is the program's run time."""
    calls = timed_calls([whole], {name: _steady(stage) for name, stage in stages.items()}, Span.RUN_TIME)
    return calls + calls_by_phase(_by_phase(stages.values()))


def session_figures(
    stages: Collection[ProgramStage], times: Collection[Mapping[str, float]], whole: float
) -> dict[str, float]:
    """`whole` is the program's run time."""
    if not stages:
        return {}
    calls = np.concatenate([stage.calls for stage in stages])
    inside = [spans for stage in stages for each in stage.sessions for spans in (each.calls_with_waits, each.loads)]
    figures = {
        "load": sum(each["load"] for each in times),
        "outside": max(0, whole - _covered(np.concatenate(inside))),
        **{phase: float(durations.mean()) for phase, durations in _by_phase(stages).items()},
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
            "first_item": first_item,
            "first": first_loads + first_item,
        }
    if tails := [each["p99"] * each["calls"] for each in times if "p99" in each]:
        figures["p99"] = sum(tails) / items
    return figures


def _by_phase(stages: Collection[ProgramStage]) -> dict[str, NDArray[np.int64]]:
    """The durations of its decoders' calls, for each phase that has some."""
    calls = {phase: [own for stage in stages if len(own := stage.calls_of(phase))] for phase in PHASES}
    return {phase: _durations(np.concatenate(spans)) for phase, spans in calls.items() if spans}


def _durations(spans: TimeSpans) -> NDArray[np.int64]:
    return spans[:, 1] - spans[:, 0]


def _steady(stage: ProgramStage) -> NDArray[np.int64]:
    """The calls' durations. Each session's first pays for lazy set-up, and is left out if there are others."""
    later = np.concatenate([_durations(session.calls[1:]) for session in stage.sessions])
    return later if len(later) else _durations(stage.calls)


def _covered(spans: TimeSpans) -> int:
    """The time in which at least one of them lasted."""
    starts, ends = spans[np.argsort(spans[:, 0])].T
    reached = np.maximum.accumulate(ends)
    return int((reached - np.maximum(starts, np.concatenate([starts[:1], reached[:-1]]))).sum())


def _leak(stage: ProgramStage) -> dict[str, float]:
    """The growth of memory for each of the stage's calls, in the process that called it most."""
    if not any(session.reading for session in stage.sessions) or not len(stage.calls):
        return {}
    pids = np.concatenate([session.call_pids for session in stage.sessions])
    processes, counts = np.unique(pids, return_counts=True)
    busiest = processes[counts.argmax()]
    ends = np.sort(np.concatenate([session.calls[:, 1] for session in stage.sessions])[pids == busiest])
    readings = sorted(each for session in stage.sessions for each in session.reading if each.pid == busiest)
    by_calls_done = {int(np.searchsorted(ends, each.at, side="right")): each for each in readings}
    if len(by_calls_done) < FEWEST_READINGS:
        return {}
    resident = [(calls, each.in_use) for calls, each in by_calls_done.items()]
    allocated = [(calls, each.allocated) for calls, each in by_calls_done.items()]
    return {"leak": host_leak(resident, allocated)}


def _memory(stages: Collection[ProgramStage], calls: TimeSpans) -> dict[str, float]:
    """Resident memory before and after the sessions that the first process made before any call."""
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
