"""Decides where each input of one model comes from: files, an earlier stage, or the generator."""

import math
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.inputs.open_inputs import OpenInputs
from ort_harness.inputs.saved import SavedInputs
from ort_harness.inputs.wiring import EarlierOutputs, wire_named, wire_open
from ort_harness.model.signature import Tensor
from ort_harness.plan import InputPlan, most


@dataclass(frozen=True)
class StageInputs:
    """Plans all the inputs of one model."""

    open_inputs: OpenInputs
    in_file: Collection[str]
    """The inputs that the workload file names, or that have values of their own. These are wired only on request."""
    on_command_line: Collection[str]
    earlier: EarlierOutputs
    folder: Path
    scratch: Path
    cache: Collection[str] = ()
    """The inputs that are a decoder's cache."""

    def plans(self, data: Path | None, note: str = "", *, wins_over_file: bool = False) -> list[InputPlan]:
        """A plan for each input that is fed. `note` says where `data` came from."""
        model, saved = self.open_inputs.model, self._saved(data, note, wins_over_file=wins_over_file)
        plans = saved.plans()
        wired = self._wired(plans)
        needed = {*(tensor.name for tensor in model.inputs), *self.in_file, *self.on_command_line} - {*plans, *wired}
        # A function may leave out an input, so a generated value is planned as its fallback.
        spare = {name for name, plan in wired.items() if not plan.from_output and name not in self.in_file}
        tensors = [tensor for name, tensor in model.takes.items() if name in needed | spare]
        for name, plan in self.open_inputs.plans(tensors, spare, saved).items():
            plans[name] = replace(plan, from_stage=wired[name].from_stage) if name in spare else plan
        plans = wired | plans
        return [plans[name] for name in model.takes if name in plans]

    def plans_with_test_data(self, folder: Path) -> list[InputPlan]:
        """Uses the test data in `folder` if it fits. It may be another model's, so a misfit is no error."""
        try:
            return self.plans(folder, "the test data beside the model")
        except BadWorkload:
            unfit = "the test data beside the model does not fit it"
            return [replace(plan, note="; ".join(filter(None, [plan.note, unfit]))) for plan in self.plans(None)]

    def _saved(self, data: Path | None, note: str, *, wins_over_file: bool) -> SavedInputs:
        model = self.open_inputs.model
        saved = SavedInputs(model, Path(tempfile.mkdtemp(dir=self.scratch)))
        if data and model.takes:
            from_file = (name for name in self.in_file if not wins_over_file or model.takes[name].is_optional)
            saved.add_data(data, {*from_file, *self.on_command_line}, note)
        from_data = saved.plans()
        if wins_over_file and model.takes and not from_data:
            raise BadWorkload("--shape, --range or --value replaces every input that --data holds. Leave one side out.")
        for name in (name for name in model.takes if name not in from_data):
            tensor, wish = model.takes[name], self.open_inputs.wishes[name]
            if wish.files:
                saved.add_files(tensor, (self.folder / Path(file).expanduser() for file in wish.files))
            elif wish.value is not None and tensor.dtype == "str":
                texts = [wish.value] if isinstance(wish.value, str) else list(map(str, wish.value))
                saved.add(tensor, np.resize(texts, self._shape_of_text(tensor, len(texts))), "the given text")
        return saved

    def _shape_of_text(self, tensor: Tensor, count: int) -> list[int]:
        if (given := self.open_inputs.wishes[tensor.name].shape) is not None:
            return [1 if size is None else most(size) for size in self.open_inputs.draws.shape(given, tensor)]
        shape = tensor.shape_holding(count) or [dim if isinstance(dim, int) else 1 for dim in tensor.dims or []]
        dynamic = [axis for axis, dim in enumerate(tensor.dims or []) if not isinstance(dim, int)]
        if dynamic and math.prod(shape) < count:
            shape[dynamic[0]] = math.ceil(count / math.prod(shape))
        if math.prod(shape) < count:
            raise BadWorkload(f"{count} texts do not fit input {tensor}. Give fewer, or several items with --data.")
        return shape

    def _wired(self, saved: Collection[str]) -> dict[str, InputPlan]:
        model, wishes = self.open_inputs.model, self.open_inputs.wishes
        wired = {
            name: wire_named(model.takes[name], wish.source, self.earlier)
            for name, wish in wishes.items()
            if wish.source
        }
        left_open = [tensor for tensor in model.inputs if tensor.name not in {*self.in_file, *saved}]
        return wired | wire_open(left_open, self.earlier, self.cache, must_chain=left_open == model.inputs)
