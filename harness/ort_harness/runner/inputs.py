"""Makes a model's inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

CHUNK_ELEMENTS = 2**14


def make_input(plan: dict[str, Any], variant: int = 0) -> Any:
    """Each `variant` of a generated input has other values."""
    if plan["file"]:
        return np.load(plan["file"])
    made = plan["generated"]
    random = np.random.RandomState((made["seed"] + variant) % 2**32)
    dtype, shape, low, high = made["dtype"], made["shape"], made["low"], made["high"]
    if dtype == "str":
        return np.asarray(random.randint(int(low), int(high) + 1, shape, "int64")).astype(dtype)
    if "int" in dtype:
        return np.asarray(random.randint(int(low), int(high) + 1, shape, dtype))
    # numpy draws eight bytes for each value. Drawn all at once, they would be the process's peak memory.
    values = np.empty(shape, dtype)
    for start in range(0, values.size, CHUNK_ELEMENTS):
        chunk = values.reshape(-1)[start : start + CHUNK_ELEMENTS]
        if dtype == "bool":
            chunk[:] = random.randint(int(low), int(high) + 1, chunk.size, "int64")
        else:
            chunk[:] = random.uniform(low, high, chunk.size)
    return values


def later_data_sets(plans: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The inputs of each test-data set after the first."""
    files = {each["name"]: each["more_files"] for each in plans if each["more_files"]}
    return [dict(zip(files, map(np.load, paths))) for paths in zip(*files.values())]
