"""A cut as files: models, their inputs, and the workload that runs them."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ort_bisect.share.models import MOST_STRUCTURAL_INTEGERS
from ort_bisect.share.workload_file import workload_toml
from ort_bisect.shrink.contents import describe_model
from ort_bisect.shrink.graph import Cut
from ort_bisect.shrink.model import StageModel
from ort_bisect.shrink.single_calls import OF_A_LATER_CALL
from ort_bisect.shrink.whole import CopiedStage, Whole
from ort_harness.inputs.values import SENTENCES
from ort_harness.outputs.comparing import Array
from ort_harness.plan import Generated, InputPlan, StagePlan

WORKLOAD_FILE, ISSUE_FILE = "workload.toml", "issue.md"
INPUT_FOLDER = "inputs"


@dataclass(frozen=True)
class Piece:
    whole: Whole
    cut: Cut
    """As `Whole.completed` gave it."""
    items: Sequence[int]
    """The numbers of the workload's items that it is fed."""
    needs_real_values: bool = True
    """If not, it is fed generated floats of the same shape."""

    @property
    def stages(self) -> list[CopiedStage]:
        return [stage for stage in self.whole.stages if stage.nodes & self.cut or not stage.nodes]

    def write(self, folder: Path) -> dict[str, str]:
        """Writes the piece into an empty folder. Returns a description of each file, by its name."""
        return _Writer(self, folder).write()


class _Writer:
    def __init__(self, piece: Piece, folder: Path) -> None:
        self._piece, self._folder = piece, folder
        self._contents: dict[str, str] = {}
        self._written: dict[str, StagePlan] = {}

    def write(self) -> dict[str, str]:
        for stage in self._piece.stages:
            kind = "model" if stage.model else "function"
            earlier = [each for each in self._written.values() if bool(each.model) == bool(stage.model)]
            name = f"{kind}-{len(earlier) + 1}" if earlier else kind
            own = self._model_stage(stage, stage.model, name) if stage.model else stage.plan
            self._written[stage.plan.name] = replace(
                own,
                name=name,
                function=own.function and _from_home(own.function),
                custom_ops=list(map(_from_home, own.custom_ops)),
            )
        stages, plan = list(self._written.values()), self._piece.whole.plan
        needs_packages = any(stage.function or stage.custom_ops for stage in stages)
        plan = replace(plan, stages=stages, packages=plan.packages if needs_packages else [])
        (self._folder / WORKLOAD_FILE).write_text(workload_toml(plan), encoding="utf-8")
        return self._contents | {WORKLOAD_FILE: "the sessions' settings"}

    def _model_stage(self, stage: CopiedStage, model: StageModel, name: str) -> StagePlan:
        cut, file = self._piece.cut & stage.nodes, f"{name}.onnx"
        proto = model.extract(cut, stage.values)
        model.save(proto, self._folder / file)
        self._contents[file] = describe_model(self._folder / file)
        if (self._folder / f"{file}.data").exists():
            self._contents[f"{file}.data"] = "those weights"
        fed = [each for each in model.inlets(cut) if not model.is_frozen(each, stage.values)]
        inputs = [self._input(stage, each, f"{name}-{place}") for place, each in enumerate(fed, 1)]
        written = replace(stage.plan, model=file, inputs=inputs, outputs=model.outlets(cut))
        return self._placed_as_in_the_whole(stage, model, written)

    def _placed_as_in_the_whole(self, stage: CopiedStage, model: StageModel, written: StagePlan) -> StagePlan:
        """What lay on the GPU stays there. Copying it for each item would drown what the cut is to show."""
        if not written.binds_on_gpu:
            return replace(written, device_inputs=[], device_outputs=[])
        of_stages = {each.plan.name: each.plan.device_outputs for each in self._piece.whole.stages}
        on_device = {*stage.plan.device_inputs}
        on_device |= {
            each.name for each in stage.plan.inputs if each.from_output in of_stages.get(each.from_stage or "", ())
        }
        # Integers between nodes are mostly shapes, which ONNX Runtime keeps on the CPU.
        on_device |= {
            name for name, items in stage.values.items() if name in model.makers and items[0].dtype.kind == "f"
        }
        on_host = {*stage.plan.outputs} - {*stage.plan.device_outputs}
        return replace(
            written,
            device_inputs=[each.name for each in written.inputs if each.name in on_device and not each.from_stage],
            device_outputs=[name for name in written.outputs if name not in on_host],
        )

    def _input(self, stage: CopiedStage, name: str, stem: str) -> InputPlan:
        given = stage.input(name) or InputPlan(name)
        source = self._written.get(given.from_stage or "")
        if source and (source.function or given.from_output in source.outputs):
            return replace(given, from_stage=source.name)
        values, originals = stage.values.get(name), given.files
        if values and not self._piece.needs_real_values and (made := given.generated or _generated_like(values)):
            return InputPlan(name, generated=made)
        if not (values or originals):
            return replace(given, from_stage=None, from_output=None)
        (self._folder / INPUT_FOLDER).mkdir(exist_ok=True)
        files = []
        for place, item in enumerate(self._piece.items, 1):
            file = f"{INPUT_FOLDER}/{stem}-item{place}" if len(self._piece.items) > 1 else f"{INPUT_FOLDER}/{stem}"
            if values:
                array = values[item % len(values)]
                file += ".npy"
                np.save(self._folder / file, array)
                form = f"{array.dtype.name} {'x'.join(map(str, array.shape)) or 'scalar'}: "
            else:
                original = Path(originals[item % len(originals)])
                file += original.suffix
                shutil.copyfile(original, self._folder / file)
                form = ""
            self._contents[file] = form + _describe_source(given)
            files.append(file)
        return InputPlan(name, file=files[0], more_files=files[1:])


def _generated_like(items: Sequence[Array]) -> Generated | None:
    """None for what may be shapes or indices, and for items that differ in shape."""
    first = items[0]
    if first.dtype.kind != "f" or first.size <= MOST_STRUCTURAL_INTEGERS or len({each.shape for each in items}) > 1:
        return None
    return Generated(first.dtype.name, list(first.shape), low=-1 if first.min() < 0 else 0, high=1, seed=0)


def _from_home(path: str) -> str:
    """The path without the user's name, as a workload file may give it."""
    return f"~/{Path(path).relative_to(Path.home()).as_posix()}" if Path(path).is_relative_to(Path.home()) else path


def _describe_source(given: InputPlan) -> str:
    if given.file:
        return OF_A_LATER_CALL if given.note == OF_A_LATER_CALL else "your own input data"
    made = given.generated
    if given.from_stage or not made:
        return "values that earlier nodes computed"
    if "values" not in given.guessed and (made.values or made.low == made.high):
        return "the values that you gave"
    if given.vocabulary and given.vocabulary != list(SENTENCES):
        return "values drawn from your model's own categories"
    return "generated values"
