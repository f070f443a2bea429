"""Makes a model's inputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnxruntime as ort

from .sizes import PASSES, SIZES_IN_A_PASS, draw_sizes, pass_length

CHUNK_ELEMENTS = 2**14
SEQUENCE_ELEMENTS = 3


class OwnInputs:
    """The inputs that a stage does not take from other stages. With `few_sizes`, drawn sizes repeat in each pass."""

    def __init__(self, plans: list[dict[str, Any]], few_sizes: bool = False) -> None:
        self._generated = [each for each in plans if each["generated"]]
        self._few_sizes = few_sizes
        saved = {
            each["name"]: [_load(each, file) for file in (each["file"], *each["more_files"])]
            for each in plans
            if each["file"]
        }
        data_sets = max(map(len, saved.values()), default=1)
        draws = any(_draws_sizes(each["generated"]) for each in self._generated)
        self.pass_length = pass_length(data_sets, draws)
        passes = math.ceil(PASSES * SIZES_IN_A_PASS / self.pass_length) if draws else 1
        self.items = [
            {name: sets[number % len(sets)][0] for name, sets in saved.items()}
            for number in range(passes * self.pass_length)
        ]
        """The feeds of each item. They are taken in turn, and then again."""
        self.waiting_bytes = sum(size for sets in saved.values() for _, size in sets[1:])
        """The memory of the items that wait for their turn."""
        self.reseed(0)

    def reseed(self, offset: int) -> None:
        """Each `offset` gives other random values."""
        for plan in self._generated:
            for feeds, value in zip(self.items, _generate(plan, offset, len(self.items), self._few_sizes)):
                feeds[plan["name"]] = value

    def feeds_of(self, variant: str) -> dict[str, Any]:
        """The feeds of the first item, as that variant of the plan has them."""
        varied = (
            {**plan, "generated": plan["variants"][variant]} for plan in self._generated if variant in plan["variants"]
        )
        return {**self.items[0], **{plan["name"]: _generate(plan, 0, 1, self._few_sizes)[0] for plan in varied}}


def padding_in(feeds: dict[str, Any], plans: list[dict[str, Any]], variant: str) -> dict[tuple[int, int], int]:
    """Where the last sequence's padding starts, by the batch size and the length of each of the variant's masks."""
    tails = {plan["name"]: plan["variants"][variant]["tail"] for plan in plans if variant in plan["variants"]}
    masks = ((feeds[name], tail) for name, tail in tails.items() if tail and tail["is_padding"])
    return {(len(mask), mask.shape[-1]): _start_of(tail, mask) for mask, tail in masks if np.ndim(mask) > 1}


def _draws_sizes(made: dict[str, Any]) -> bool:
    return any(isinstance(each, dict) for each in (*made["sizes"], *made["values"]))


def _load(plan: dict[str, Any], file: str) -> tuple[Any, int]:
    """The value, and the memory that it takes."""
    loaded = np.load(file)
    if isinstance(loaded, np.ndarray):
        return loaded, loaded.nbytes
    with loaded:
        arrays = dict(loaded)
    if "bits" in arrays:
        return _as_fed(plan, [arrays["bits"]]), arrays["bits"].nbytes
    size = sum(array.nbytes for array in arrays.values())
    if "absent" in arrays:
        return None, size
    if "keys" in arrays:
        return dict(zip(arrays["keys"].tolist(), arrays["values"].tolist())), size
    return list(arrays.values()), size


def _generate(plan: dict[str, Any], seed_offset: int, items: int, few_sizes: bool) -> list[Any]:
    """Each item's value. Where sizes are drawn, all items share the memory of the largest."""
    made = plan["generated"]
    random = np.random.RandomState((made["seed"] + seed_offset) % 2**32)
    elements = SEQUENCE_ELEMENTS if plan["container"] == "sequence" else 1
    pools = [_random_values(plan, random) for _ in range(elements)]
    if not _draws_sizes(made):
        return [_as_fed(plan, [_shaped(made, pool, made["shape"], made["values"]) for pool in pools])] * items
    sizes = made["sizes"] or made["shape"]
    drawn = list(zip(*(draw_sizes(each, items, few_sizes).tolist() for each in (*sizes, *made["values"]))))
    distinct = {
        row: _as_fed(plan, [_shaped(made, pool, row[: len(sizes)], row[len(sizes) :]) for pool in pools])
        for row in set(drawn)
    }
    return [distinct[row] for row in drawn]


def _random_values(plan: dict[str, Any], random: Any) -> Any:
    """Flat, and enough for the largest shape. None if the input is not random."""
    made = plan["generated"]
    dtype, count, low, high = made["dtype"], int(np.prod(made["shape"])), made["low"], made["high"]
    if made["bits"]:
        bits = np.array(made["bits"], "uint16" if dtype == "bfloat16" else "uint8")
        return np.resize(bits, count) if made["values"] else bits[random.randint(0, len(bits), count, "uint16")]
    if made["values"] or made["order"] == "counting":
        return None
    if made["order"] == "vocabulary" and plan["vocabulary"]:
        return random.choice(np.array(plan["vocabulary"], dtype), count)
    if dtype == "str":
        return random.randint(int(low), int(high) + 1, count, "int64").astype(dtype)
    if "int" in dtype:
        return random.randint(int(low), int(high) + 1, count, dtype)
    # numpy draws eight bytes for each value. Drawn all at once, they would be the process's peak memory.
    values = np.empty(count, dtype)
    for start in range(0, count, CHUNK_ELEMENTS):
        chunk = values[start : start + CHUNK_ELEMENTS]
        if dtype == "bool":
            chunk[:] = random.randint(int(low), int(high) + 1, chunk.size, "int64")
        else:
            chunk[:] = random.uniform(low, high, chunk.size)
    return values


def _shaped(made: dict[str, Any], pool: Any, shape: Any, values: Any) -> Any:
    array = _filled(made, pool, shape, values)
    if made["tail"] and array.ndim and array.size and not made["bits"]:
        array = array.copy()
        last_sequence = array[-1] if array.ndim > 1 else array
        last_sequence[..., _start_of(made["tail"], array) :] = made["tail"]["value"]
    return array


def _start_of(tail: dict[str, Any], array: Any) -> int:
    return math.ceil(float(tail["start"] * array.shape[-1]))


def _filled(made: dict[str, Any], pool: Any, shape: Any, values: Any) -> Any:
    if pool is not None:
        return pool[: int(np.prod(shape))].reshape(shape)
    if made["order"] == "counting":
        values = np.minimum(made["low"] + np.arange(shape[-1] if shape else 1), made["high"])
    return np.resize(np.array(values, made["dtype"]), shape)


def _as_fed(plan: dict[str, Any], arrays: list[Any]) -> Any:
    if plan["container"] == "sequence":
        return arrays
    (array,) = arrays
    if plan["container"]:
        numbers = np.arange(array.size).astype(str if plan["container"] == "text map" else int)
        return dict(zip(plan["vocabulary"] or numbers.tolist(), array.tolist()))
    if not plan["onnx_type"]:
        return array
    if not hasattr(ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
        raise TypeError(f"Python cannot feed input '{plan['name']}' in its type before 1.20. Start the search there.")
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, plan["onnx_type"])
