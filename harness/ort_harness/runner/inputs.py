"""Makes a model's inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

CHUNK_ELEMENTS = 2**14


class OwnInputs:
    """The inputs that a stage does not take from other stages."""

    def __init__(self, plans: list[dict[str, Any]]) -> None:
        self._plans = plans
        later = later_data_sets(plans)
        first = {each["name"]: make_input(each) for each in plans if each["file"] or each["generated"]}
        self.items = [first, *({**first, **arrays} for arrays in later)]
        """The feeds of each item. They are taken in turn, and then again."""
        self.pass_length = len(self.items)
        """So many items in a row hold the whole mix."""
        self.waiting_bytes = sum(array.nbytes for arrays in later for array in arrays.values())
        """The memory of the items that wait for their turn."""

    def vary(self, variant: int) -> None:
        """Give generated inputs other values."""
        for each in self._plans:
            if each["generated"]:
                values = make_input(each, variant)
                for feeds in self.items:
                    feeds[each["name"]] = values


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
