"""One model's inputs that come from files, item by item."""

from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.inputs import files as input_files
from ort_harness.model.signature import Signature, Tensor
from ort_harness.plan import InputPlan


class SavedInputs:
    """Keeps checked copies in `folder`, so that every process is fed the same."""

    def __init__(self, model: Signature, folder: Path) -> None:
        self._tensors = model.takes
        self._folder = folder
        self._files: dict[str, list[str]] = {}
        self._notes: dict[str, str] = {}
        self.shapes: dict[str, set[tuple[int, ...]]] = {}
        """For each tensor, the shapes that it has in any item."""

    def add_data(self, path: Path, given_apart: Collection[str], note: str) -> None:
        """Adds a file or folder of items, but not their inputs in `given_apart`. Optional inputs may be missing."""
        optional = {name: None for name, tensor in self._tensors.items() if tensor.is_optional}
        first: set[str] | None = None
        for place, values in input_files.read_items(path, list(self._tensors.values())):
            item = {name: value for name, value in (optional | values).items() if name not in given_apart}
            first = set(item) if first is None else first
            if differing := first.symmetric_difference(item):
                raise BadWorkload(f"some items in {path} lack input '{min(differing)}'. Give each the same inputs.")
            for name, value in item.items():
                self.add(self._tensors[name], value, note, place)

    def add_files(self, tensor: Tensor, paths: Iterable[Path]) -> None:
        for path in paths:
            self.add(tensor, input_files.read_one(path, tensor), "", path)

    def add(self, tensor: Tensor, value: input_files.InputValue, note: str, origin: Path | None = None) -> None:
        files = self._files.setdefault(tensor.name, [])
        stem = self._folder / f"{list(self._tensors).index(tensor.name)}-{len(files)}"
        try:
            files.append(str(input_files.save_checked(value, tensor, stem)))
        except BadWorkload as error:
            raise BadWorkload(f"{origin}: {error}" if origin else str(error)) from None
        self._notes[tensor.name] = note
        if isinstance(value, np.ndarray):
            self.shapes.setdefault(tensor.name, set()).add(value.shape)

    def plans(self) -> dict[str, InputPlan]:
        counts = {name: len(files) for name, files in self._files.items() if len(files) > 1}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{count} for '{name}'" for name, count in counts.items())
            raise BadWorkload(f"the inputs have different numbers of items: {listed}. Give each as many, or one.")
        return {name: self.plan(self._tensors[name]) for name in self._files}

    def plan(self, tensor: Tensor) -> InputPlan:
        files = self._files[tensor.name]
        return InputPlan(
            tensor.name,
            file=files[0],
            more_files=files[1:],
            container=tensor.container,
            onnx_type=tensor.onnx_type,
            note=self._notes[tensor.name],
        )
