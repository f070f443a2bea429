"""What can be bisected. Each name is a module here that defines `METRIC`, imported late so that `--help` is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

from ort_bisect.errors import BadRequest

if TYPE_CHECKING:
    from ort_bisect.measure.metric import Metric

NAMES = (
    *("time", "first-token", "next-token", "p99", "cpu", "load", "first"),
    *("memory", "leak", "gpu-memory", "output", "crash"),
)


def load_metric(name: str) -> "Metric":
    if name not in NAMES:
        raise BadRequest(f"there is no metric '{name}'. Choose from: {', '.join(NAMES)}.")
    return cast("Metric", import_module(f"{__name__}.{name.replace('-', '_')}").METRIC)
