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

from ..common.values import as_bytes, flatten, to_host
from .fed_back_outputs import GenerationOutputs, as_judged
from .threads import Item, Pipeline

MOST_ITEMS_OF_A_DECODER = 8
"""Each is many calls."""


class OutputRecord:
    """Writes each distinct array once, and keeps all of them to see whether they change later."""

    def __init__(self, file: IO[bytes], stages: list[str]) -> None:
        self.bytes = 0
        self.skipped: list[int] = []
        """The positions of the items that the quota had no room for."""
        self.refused: list[int] = []
        """The positions of the variants on which a stage raised."""
        self._file = file
        self._numbers: dict[Any, int] = {}
        self._items: dict[str, list[dict[str, int]]] = {stage: [] for stage in stages}
        self._watched: list[tuple[str, str, Any, Any]] = []

    def add(self, item: dict[str, dict[str, Any]]) -> None:
        for stage, outputs in item.items():
            numbers = {}
            for _, name, array, digest in self.watch(stage, as_judged(outputs)):
                if digest not in self._numbers:
                    self._numbers[digest] = len(self._numbers)
                    np.save(self._file, array)
                numbers[name] = self._numbers[digest]
            self._items[stage].append(numbers)

    def leave_out(self, positions: list[int]) -> None:
        """Adds an item without outputs, and notes it in `skipped` or `refused`."""
        positions.append(max(map(len, self._items.values())))
        self.add({stage: {} for stage in self._items})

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
        return {
            "arrays": len(self._numbers),
            "stages": self._items,
            "overwritten": sorted(overwritten),
            "skipped": self.skipped,
            "refused": self.refused,
        }


def record_outputs(pipeline: Pipeline, first: Item, effort: dict[str, Any], folder: Path) -> None:
    """Runs the items after the first, and saves all outputs. A timed process is asked for none.

    Every set of inputs is run, and then every variant. Further items follow unless they are slow or large.
    """
    stages, wanted, quota = pipeline.stages, effort["checked_items"], effort["quota"]
    if any(stage.decoding for stage in stages):
        wanted = min(wanted, MOST_ITEMS_OF_A_DECODER)
    deadline = time.monotonic() + effort["most_seconds"]
    with (folder / "outputs.npy").open("wb") as file:
        record = OutputRecord(file, [stage.plan["name"] for stage in stages])
        if wanted:
            record.add(first.outputs)
        if wanted > 1:
            _record_every_set(pipeline, record, wanted, quota)
            _record_variants(stages, record)
        while (left := 1 + (wanted - 1) * max(pipeline.callers) - pipeline.items) > 0:
            if time.monotonic() > deadline or record.bytes > quota["pipeline_bytes"]:
                break
            for item in _next_items(pipeline, record, left, quota):
                record.add(item.outputs)
    (folder / "outputs.json").write_text(json.dumps(record.as_json()), "utf-8")
    for stage in _models(stages):
        stage.restore_inputs()


def _record_every_set(pipeline: Pipeline, record: OutputRecord, wanted: int, quota: dict[str, Any]) -> None:
    """Half of the quota is given out evenly over the sets, so that those that are kept are not just the first."""
    sets = max(quota["fewest_items"], *(stage.input_sets for stage in pipeline.stages))
    while pipeline.items < sets:
        for item in _next_items(pipeline, record, sets - pipeline.items, quota):
            if item.number < wanted or record.bytes <= quota["pipeline_bytes"] * (1 + item.number / sets) / 2:
                record.add(item.outputs)
            else:
                record.leave_out(record.skipped)


def _record_variants(stages: list[Any], record: OutputRecord) -> None:
    """A model need not take a variant, so these items go through the stages here, where a failure ends nothing."""
    models = _models(stages)
    for variant in sorted({name for stage in models for each in stage.plan["inputs"] for name in each["variants"]}):
        item, padding = Item(0, 0, {}), {}
        try:
            for stage in models:
                padding.update(stage.feed_variant(variant))
            for stage in stages:
                item.outputs[stage.plan["name"]] = stage(item)
        except Exception:
            record.leave_out(record.refused)
        else:
            record.add({stage: _without_padding(outputs, padding) for stage, outputs in item.outputs.items()})


def _without_padding(outputs: dict[str, Any], padding: dict[tuple[int, int], int]) -> dict[str, Any]:
    """The outputs, with zeros in the vectors of padded tokens. Those mean nothing, and differ between releases."""
    blanked = {}
    for name, value in as_judged(outputs).items():
        array = to_host(value)
        has_vectors = isinstance(array, np.ndarray) and array.ndim == 3 and array.dtype.kind == "f"
        if has_vectors and not isinstance(outputs, GenerationOutputs):
            array = array.copy()
            array[-1:, padding.get(array.shape[:2], array.shape[1]) :] = 0
        blanked[name] = array
    return blanked


def _next_items(pipeline: Pipeline, record: OutputRecord, most: int, quota: dict[str, Any]) -> Iterator[Item]:
    """Runs as many at once as a stage has callers, so that races between those can show."""
    count = min(most, max(pipeline.callers))
    models, numbers = _models(pipeline.stages), range(pipeline.items, pipeline.items + count)
    for stage in models:
        stage.reseed_inputs({number: number % quota["input_variants"] for number in numbers})
    for item in pipeline.collect(count):
        yield item
        for stage in models if item.number < quota["fewest_items"] else ():
            with stage.plain_run(item) as outputs:
                record.watch(stage.plan["name"], outputs)


def _models(stages: list[Any]) -> list[Any]:
    return [stage for stage in stages if stage.session]


def _digest(array: Any) -> Any:
    return array.dtype.str, array.shape, hashlib.sha256(as_bytes(array)).digest()
