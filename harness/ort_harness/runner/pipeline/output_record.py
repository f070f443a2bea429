"""Saves what a process's first items give.

They are the same in every process, whatever state a function or a random operator keeps.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..common.values import to_host
from .threads import Item, Pipeline

FEWEST_ITEMS = 3
MOST_BYTES = 2**28
VARIANTS = 4
"""Generated inputs repeat after this many items, which shows whether results do."""


class Record:
    """Writes each distinct array once, and keeps all of them to see whether they change later."""

    def __init__(self, file: IO[bytes]) -> None:
        self.bytes = 0
        self._file = file
        self._numbers: dict[Any, int] = {}
        self._items: list[dict[str, int]] = []
        self._kept: list[tuple[str, Any, Any]] = []

    def add(self, item: dict[str, dict[str, Any]]) -> None:
        self._items.append({})
        for name, array, digest in self.keep(item, len(item) > 1):
            if digest not in self._numbers:
                self._numbers[digest] = len(self._numbers)
                np.save(self._file, array)
            self._items[-1][name] = self._numbers[digest]

    def keep(self, item: dict[str, dict[str, Any]], name_stages: bool) -> list[tuple[str, Any, Any]]:
        kept = [
            (name, array, _digest(array))
            for stage, outputs in item.items()
            for output, value in outputs.items()
            for name, array in _arrays(f"{stage}.{output}" if name_stages else output, value)
        ]
        self._kept += kept
        self.bytes += sum(array.nbytes for _, array, _ in kept)
        return kept

    def as_json(self) -> dict[str, Any]:
        overwritten = {name for name, array, digest in self._kept if _digest(array) != digest}
        return {"arrays": len(self._numbers), "items": self._items, "overwritten": sorted(overwritten)}


def record_outputs(pipeline: Pipeline, first: Item, items: int, seconds: float, folder: Path) -> None:
    """Where items are slow or large, fewer follow the first, but one for each set of inputs at least.

    They go through one at a time, or as many at a time as a stage has callers, so that those get in each other's way.
    """
    stages, at_once = pipeline.stages, max(pipeline.callers)
    models, deadline = [stage for stage in stages if stage.session], time.monotonic() + seconds
    fewest = 1 if items == 1 else max(FEWEST_ITEMS, *(stage.input_sets for stage in stages))
    with (folder / "outputs.npy").open("wb") as file:
        record = Record(file)
        record.add(_results(first, stages))
        for number in range(1, max(1 + (items - 1) * at_once, fewest), at_once):
            if number >= fewest and (time.monotonic() > deadline or record.bytes > MOST_BYTES):
                break
            for stage in models:
                stage.vary_inputs({each: each % VARIANTS for each in range(number, number + at_once)})
            for item in pipeline.collect(at_once):
                record.add(_results(item, stages))
                for stage in models if item.number < FEWEST_ITEMS else ():
                    with stage.plain_run(item) as outputs:
                        record.keep({stage.plan["name"]: outputs}, len(stages) > 1)
    (folder / "outputs.json").write_text(json.dumps(record.as_json()))
    for stage in models:
        stage.restore_inputs()


def _results(item: Item, stages: list[Any]) -> dict[str, dict[str, Any]]:
    """What is only for a later model on the GPU is judged by the stage that reads it."""
    return {
        name: {output: value for output, value in outputs.items() if output not in stage.device_outputs}
        for stage, (name, outputs) in zip(stages, item.outputs.items())
    }


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    value = to_host(value)
    maps = value if isinstance(value, list) and value else [value]
    if all(_is_map(each) and each.keys() == maps[0].keys() for each in maps):
        keys = sorted(maps[0], key=str)
        cells = np.array([[each[key] for key in keys] for each in maps])
        # ONNX Runtime's maps hold float32, whose rounding is what counts.
        yield name, cells.astype(np.float32) if cells.dtype.kind == "f" else cells
        yield f"{name}[keys]", np.array(keys, str)
    elif isinstance(value, (dict, list, tuple)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(f"{name}[{key}]", inner)
    elif isinstance(value, np.ndarray):
        yield name, value.astype(str) if value.dtype == object else value
    elif isinstance(value, (int, float, str, np.generic)):
        yield name, np.asarray(value)


def _is_map(value: Any) -> bool:
    """As a model gives them: its values are plain, and of one type."""
    return isinstance(value, dict) and set(map(type, value.values())) in ({float}, {int}, {str})


def _digest(array: Any) -> Any:
    return (
        array.dtype.str,
        array.shape,
        hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view("u1").data).digest(),
    )
