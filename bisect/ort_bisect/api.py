"""ort-bisect from Python. Each function does what the command of its name does, and raises where that exits."""

from ort_bisect.commands.build import BuiltFolder, build
from ort_bisect.commands.compare import compare
from ort_bisect.commands.plan import SearchPlan, plan
from ort_bisect.commands.record import Recording, record
from ort_bisect.commands.run import run
from ort_bisect.commands.shrink import shrink
from ort_bisect.commands.trend import trend
from ort_bisect.errors import BAD_INPUT, CANNOT_RUN
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_bisect.shrink.result import Shrunk
from ort_bisect.verdict.of_trend import Trend
from ort_bisect.verdict.outcome import Outcome
from ort_harness.workload.requests import RequestOptions
from ort_profiles.query import run_query
from ort_profiles.runs import load_run
from ort_profiles.store import Store

__all__ = [
    "BAD_INPUT",
    "CANNOT_RUN",
    "BuiltFolder",
    "Options",
    "Outcome",
    "Progress",
    "Recording",
    "RequestOptions",
    "SearchPlan",
    "Shrunk",
    "Store",
    "Trend",
    "build",
    "compare",
    "load_run",
    "plan",
    "record",
    "run",
    "run_query",
    "shrink",
    "trend",
]
