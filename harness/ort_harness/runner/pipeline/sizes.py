"""Draws the sizes that change from item to item. Every process draws the same."""

from __future__ import annotations

from typing import Any

import numpy as np

SIZES_IN_A_PASS = 8
PASSES = 128


def pass_length(data_sets: int, draws_sizes: bool) -> int:
    """The number of items in a row that hold a stage's whole mix of inputs."""
    return int(np.lcm(data_sets, SIZES_IN_A_PASS)) if draws_sizes else data_sets


def draw_sizes(size: int | dict[str, int], items: int, few: bool) -> Any:
    """One for each item. With `few`, each pass has the same.

    Each pass takes one size from every eighth of the range, and a high draw in one eighth is matched by a low draw
    in the opposite one. So passes cost alike, and a process that ends sooner has still timed the same mix.
    """
    if not isinstance(size, dict):
        return np.full(items, size)
    random = np.random.RandomState(size["draw"])
    order = random.permutation(SIZES_IN_A_PASS)
    half = random.uniform(size=(PASSES, SIZES_IN_A_PASS // 2))
    within = 0.5 if few else np.hstack([half, 1 - half[:, ::-1]])[:, order]
    shares = np.resize((order + within) / SIZES_IN_A_PASS, items)
    choices = (size["high"] - size["low"]) // size["step"] + 1
    return size["low"] + size["step"] * (shares * choices).astype("int64")
