"""A service's figures. An item is one request, timed from when it was due until its response has been read."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ort_common.percentiles import percentiles
from ort_harness.program.stages import ProgramStage
from ort_harness.runner.pipeline.steady_state import by_pass, time_per_item
from ort_harness.service.driver import Served
from ort_harness.service.responses import response_fields
from ort_harness.timed_calls import timed_calls

SERVER_RUN_TIME = "run_time"
CALLS_UNDER_LOAD = "calls_under_load"
"""Among the figures of a server whose sessions were seen."""
OF_A_WHOLE_PROGRAM = ("in_calls", "outside", "p99")
"""They would count the server's start and its idle time."""


def add_requests(result: dict[str, Any], served: Served, stages: Collection[ProgramStage]) -> None:
    """`result` has the fields of the measurement of the server as a program."""
    if calls := result.get("calls"):
        result["calls"] = replace(calls, responses=response_fields(served.responses, served.pass_length))
    _, due, answered = np.array(served.exchanges).T
    latencies, began = answered - due, due.min()
    figures = {key: value for key, value in result["figures"].items() if key not in OF_A_WHOLE_PROGRAM}
    figures |= percentiles(latencies, (99,)) | {
        "time": time_per_item(by_pass(latencies, 0, served.pass_length)),
        "requests": len(latencies),
        SERVER_RUN_TIME: figures["time"],
        "cpu": served.cpu_seconds * 1e9 / len(latencies),
        # The runner knows the peak of only those processes that were waited for.
        "memory": max(figures["memory"], served.memory),
    }
    if served.is_paced:
        figures["rate"] = (len(latencies) - 1) / max(1.0, float(np.ptp(answered))) * 1e9
    under_load = [end - start for stage in stages for start, end in stage.calls.tolist() if start >= began]
    if stages:
        figures[CALLS_UNDER_LOAD] = len(under_load)
    if under_load:
        figures["per_call"] = float(np.mean(under_load))
    result["figures"] = figures
    if result["timed_calls"]:
        result["timed_calls"] = [*timed_calls(latencies, {}), *(each for each in result["timed_calls"] if each.stage)]
