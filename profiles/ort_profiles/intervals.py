"""How long slices keep something busy, alone and together."""

import numpy as np

from ort_profiles.slices import Timings


def busy(*groups: Timings) -> int:
    """The time during which at least one of the slices was running."""
    starts = np.concatenate([group["ts"] for group in groups])
    ends = starts + np.concatenate([group["dur"] for group in groups])
    if not len(starts):
        return 0
    order = np.argsort(starts, kind="stable")
    starts, reached = starts[order], np.maximum.accumulate(ends[order])
    return int(reached[-1] - starts[0] - (starts[1:] - reached[:-1]).clip(0).sum())


def extent(timings: Timings) -> int:
    """From the first start to the last end."""
    return int((timings["ts"] + timings["dur"]).max() - timings["ts"].min()) if len(timings) else 0
