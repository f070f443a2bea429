"""ort-bisect from Python. Each function does what the command of its name does, and raises where that exits.

A name is imported when it is first used: all of them take a second, and reading a store needs a quarter of that.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "BuiltFolder": "ort_bisect.commands.build",
    "build": "ort_bisect.commands.build",
    "compare": "ort_bisect.commands.compare",
    "SearchPlan": "ort_bisect.commands.plan",
    "plan": "ort_bisect.commands.plan",
    "Recording": "ort_bisect.commands.record",
    "record": "ort_bisect.commands.record",
    "run": "ort_bisect.commands.run",
    "shrink": "ort_bisect.commands.shrink",
    "trend": "ort_bisect.commands.trend",
    "BAD_INPUT": "ort_bisect.errors",
    "CANNOT_RUN": "ort_bisect.errors",
    "Options": "ort_bisect.options",
    "Progress": "ort_bisect.progress",
    "Shrunk": "ort_bisect.shrink.result",
    "Trend": "ort_bisect.verdict.of_trend",
    "Outcome": "ort_bisect.verdict.outcome",
    "RequestOptions": "ort_harness.workload.requests",
    "run_query": "ort_profiles.query",
    "load_run": "ort_profiles.runs",
    "Store": "ort_profiles.store",
}

if TYPE_CHECKING:
    from ort_bisect.commands.build import BuiltFolder as BuiltFolder
    from ort_bisect.commands.build import build as build
    from ort_bisect.commands.compare import compare as compare
    from ort_bisect.commands.plan import SearchPlan as SearchPlan
    from ort_bisect.commands.plan import plan as plan
    from ort_bisect.commands.record import Recording as Recording
    from ort_bisect.commands.record import record as record
    from ort_bisect.commands.run import run as run
    from ort_bisect.commands.shrink import shrink as shrink
    from ort_bisect.commands.trend import trend as trend
    from ort_bisect.errors import BAD_INPUT as BAD_INPUT
    from ort_bisect.errors import CANNOT_RUN as CANNOT_RUN
    from ort_bisect.options import Options as Options
    from ort_bisect.progress import Progress as Progress
    from ort_bisect.shrink.result import Shrunk as Shrunk
    from ort_bisect.verdict.of_trend import Trend as Trend
    from ort_bisect.verdict.outcome import Outcome as Outcome
    from ort_harness.workload.requests import RequestOptions as RequestOptions
    from ort_profiles.query import run_query as run_query
    from ort_profiles.runs import load_run as load_run
    from ort_profiles.store import Store as Store
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
