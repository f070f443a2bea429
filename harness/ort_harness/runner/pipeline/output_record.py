"""Saves what a process's first items give.

They are the same in every process, whatever state a function or a random operator keeps.
"""

from __future__ import annotations

import hashlib
import json
import time
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..common.values import as_bytes, flatten
from .threads import Item, Pipeline


class OutputRecord:
    """Writes each distinct array once, and keeps all of them to see whether they change later."""

    def __init__(self, file: IO[bytes]) -> None:
        self.bytes = 0
        self._file = file
        self._numbers: dict[Any, int] = {}
        self._items: dict[str, list[dict[str, int]]] = {}
        self._watched: list[tuple[str, str, Any, Any]] = []

    def add(self, item: dict[str, dict[str, Any]]) -> None:
        for stage, outputs in item.items():
            numbers = {}
            for _, name, array, digest in self.watch(stage, outputs):
                if digest not in self._numbers:
                    self._numbers[digest] = len(self._numbers)
                    np.save(self._file, array)
                numbers[name] = self._numbers[digest]
            self._items.setdefault(stage, []).append(numbers)

    def watch(self, stage: str, outputs: dict[str, Any]) -> list[tuple[str, str, Any, Any]]:
        """Returns the stage, name, array and digest of each part."""
        watched = [
            (stage, f"{output}{part}", array, _digest(array))
            for output, value in outputs.items()
            for part, array in flatten(value)
        ]
        self._watched += watched
        self.bytes += sum(array.nbytes for _, _, array, _ in watched)
        return watched

    def as_json(self) -> dict[str, Any]:
        overwritten = {(stage, name) for stage, name, array, digest in self._watched if _digest(array) != digest}
        return {"arrays": len(self._numbers), "stages": self._items, "overwritten": sorted(overwritten)}


def record_outputs(pipeline: Pipeline, first: Item, effort: dict[str, Any], folder: Path) -> None:
    """Runs the items after the first, and saves all outputs. It stops early for slow or large items.

    Every set of inputs is run. As many items go at once as a stage has callers, so that races between those can show.
    """
    stages, at_once = pipeline.stages, max(pipeline.callers)
    items, quota = effort["checked_items"], effort["quota"]
    models, deadline = [stage for stage in stages if stage.session], time.monotonic() + effort["most_seconds"]
    fewest = 1 if items == 1 else max(quota["fewest_items"], *(stage.input_sets for stage in stages))
    with (folder / "outputs.npy").open("wb") as file:
        record = OutputRecord(file)
        record.add(_results(first, stages))
        for number in range(1, max(1 + (items - 1) * at_once, fewest), at_once):
            if number >= fewest and (time.monotonic() > deadline or record.bytes > quota["pipeline_bytes"]):
                break
            for stage in models:
                stage.vary_inputs({each: each % quota["input_variants"] for each in range(number, number + at_once)})
            for item in pipeline.collect(at_once):
                record.add(_results(item, stages))
                for stage in models if item.number < quota["fewest_items"] else ():
                    with stage.plain_run(item) as outputs:
                        record.watch(stage.plan["name"], outputs)
    (folder / "outputs.json").write_text(json.dumps(record.as_json()))
    for stage in models:
        stage.restore_inputs()


def _results(item: Item, stages: list[Any]) -> dict[str, dict[str, Any]]:
    """The outputs by stage, without those that stay on the GPU. Those are judged by the stage that reads them."""
    return {
        name: {output: value for output, value in outputs.items() if output not in stage.device_outputs}
        for stage, (name, outputs) in zip(stages, item.outputs.items())
    }


def _digest(array: Any) -> Any:
    return array.dtype.str, array.shape, hashlib.sha256(as_bytes(array)).digest()
