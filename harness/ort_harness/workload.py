"""Turns what the user gave (nothing, a model, a workload file or a command) into a plan."""

import re
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ort_harness import builtin, custom_ops, input_files, session_settings
from ort_harness.errors import BadWorkload
from ort_harness.generated_inputs import generate, like_counterpart
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_harness.signature import Signature, Tensor, read_signature
from ort_harness.wiring import wire_named, wire_open
from ort_harness.workload_file import Input, Stage, Workload, read_table, unknown, validate


@dataclass(frozen=True)
class Overrides:
    """The command line's say in a workload."""

    device: str = "cpu"
    threads: int | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By input, or a single size by the name of a dynamic dimension."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    command: Sequence[str] = ()
    figure: str | None = None
    higher_is_better: bool = False
    packages: Sequence[str] = ()
    timeout: float | None = None
    tolerance: float | None = None
    data: Path | None = None
    """For the first model."""


def load_plan(
    source: Path | None, overrides: Overrides, *, builtin_folder: Path, scratch: Path, like: Plan | None = None
) -> Plan:
    """`builtin_folder` keeps the built-in models; `scratch` must last as long as the plan is run.

    Give `like` the plan that this one will be compared with, so that inputs which were renamed or reordered stay equal.
    """
    if source and not source.is_file():
        raise BadWorkload(f"there is no workload file {source}. Give an .onnx model or a .toml file.")
    is_builtin = not source and not overrides.command
    table: dict[str, Any] = {}
    if source:
        table = {"stage": [{"model": source.name}]} if source.suffix.lower() == ".onnx" else read_table(source)
    elif is_builtin:
        table = builtin.workload_table(overrides.device, builtin_folder)
    for key in ("command", "figure", "higher_is_better", "timeout"):
        if value := getattr(overrides, key):
            table[key] = value
    if overrides.tolerance is not None:
        table["tolerance"] = overrides.tolerance
    workload = validate(table, str(source or "the command line"))
    if workload.command and (overrides.threads is not None or overrides.shapes or overrides.ranges or overrides.data):
        raise BadWorkload(
            "--threads, --data, --shape and --range cannot reach into a command. Set them in the program."
        )
    folder = source.absolute().parent if source else Path.cwd()
    planner = _Planner(workload, overrides, folder, Path(tempfile.mkdtemp(dir=scratch)), like)
    stages, pool = planner.stages(), workload.global_thread_pool
    packages = [_package(p, folder) for p in workload.packages] + [_package(p, Path()) for p in overrides.packages]
    return Plan(
        name=source.name if source else "built-in pipeline" if is_builtin else "command",
        builtin=is_builtin,
        stages=stages,
        queue_depth=workload.queue_depth,
        global_thread_pool=[pool.intra_op, pool.inter_op] if pool else None,
        command=workload.command,
        folder=str(folder) if source and not overrides.command else None,
        figure=workload.figure,
        higher_is_better=workload.higher_is_better,
        env={name: session_settings.as_text(value) for name, value in workload.env.items()},
        packages=custom_ops.with_requirements(packages, planner.custom_ops),
        timeout=workload.timeout,
        seconds=workload.seconds,
        tolerance=workload.tolerance,
        coarse_arithmetic=any(model.half_precision or model.quantises for model in planner.models),
        rate=workload.rate,
    )


def describe_inputs(plan: Plan) -> list[str]:
    """Where each input comes from, for the user to check."""
    lines = []
    for stage in plan.stages:
        for each in stage.inputs:
            if each.from_stage:
                origin = f"from {each.from_stage}" + (f".{each.from_output}" if each.from_output else "")
            elif made := each.generated:
                origin = f"{made.dtype} {'x'.join(map(str, made.shape)) or 'scalar'} in [{made.low:g}, {made.high:g}]"
            else:
                origin = f"from {1 + len(each.more_files)} files in turn" if each.more_files else "from a file"
            lines.append(f"{stage.name}.{each.name}: {origin}")
    return lines


def _package(requirement: str, folder: Path) -> str:
    is_path = re.match(r"[./~]", requirement) or (requirement.endswith(".whl") and "://" not in requirement)
    return str((folder / Path(requirement).expanduser()).resolve()) if is_path else requirement


class _Planner:
    def __init__(
        self, workload: Workload, overrides: Overrides, folder: Path, scratch: Path, like: Plan | None
    ) -> None:
        self.like = [stage for stage in like.stages if stage.model] if like else []
        self.workload, self.overrides, self.folder, self.scratch = workload, overrides, folder, scratch
        self.dims = workload.dims | {name: sizes[0] for name, sizes in overrides.shapes.items() if len(sizes) == 1}
        self.earlier: dict[str, list[Tensor] | None] = {}
        self.models: list[Signature] = []
        self.custom_ops: list[custom_ops.Library] = []

    def stages(self) -> list[StagePlan]:
        stages = []
        for stage in self.workload.stages:
            name = stage.name or (Path(stage.model).stem if stage.model else str(stage.function).rpartition(":")[2])
            if name in self.earlier:
                raise BadWorkload(f"two stages are named '{name}'. Give each a 'name' of its own.")
            try:
                stages.append(self._model_stage(name, stage) if stage.model else self._function_stage(name, stage))
            except BadWorkload as error:
                raise BadWorkload(f"stage '{name}': {error}") from None
        self._check_overrides_were_used()
        bound = {(each.from_stage, each.from_output) for stage in stages if stage.io_binding for each in stage.inputs}
        return [replace(s, device_outputs=[name for name in s.outputs if (s.name, name) in bound]) for s in stages]

    def _path(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()

    def _function_stage(self, name: str, stage: Stage) -> StagePlan:
        file, _, function = str(stage.function).rpartition(":")
        if not self._path(file).is_file():
            raise BadWorkload(f"'{stage.function}' names no file. Write function = \"file.py:name\".")
        self.earlier[name] = None
        return StagePlan(name, function=f"{self._path(file)}:{function}")

    def _model_stage(self, name: str, stage: Stage) -> StagePlan:
        path = self._path(str(stage.model))
        model = read_signature(path)
        inputs = self._inputs(stage, model)
        libraries = custom_ops.libraries(stage.custom_ops, model.domains, self.folder)
        self.custom_ops += libraries
        self.models.append(model)
        self.earlier[name] = model.outputs
        return StagePlan(
            name,
            model=str(path),
            inputs=inputs,
            outputs=[output.name for output in model.outputs],
            providers=session_settings.providers(stage, self.overrides.device),
            provider_options=session_settings.provider_options(stage),
            session_options=session_settings.session_options(stage, self.overrides.threads),
            config_entries={key: session_settings.as_text(value) for key, value in stage.config.items()},
            # IOBinding takes only numeric tensors.
            io_binding=stage.io_binding and all(t.dtype not in (None, "str") for t in model.inputs + model.outputs),
            quantises=model.quantises,
            disabled_optimizers=stage.disabled_optimizers,
            custom_ops=[library.name for library in libraries],
            callers=stage.callers,
            reload_every=stage.reload_every,
        )

    def _inputs(self, stage: Stage, model: Signature) -> list[InputPlan]:
        tensors = {tensor.name: tensor for tensor in model.inputs + model.optional_inputs}
        for name in stage.inputs.keys() - tensors:
            raise BadWorkload(unknown("input", name, list(tensors)))
        files = self._files(stage, tensors)
        wired = {
            name: wire_named(tensors[name], given.source, self.earlier)
            for name, given in stage.inputs.items()
            if given.source
        }
        left_open = [tensor for tensor in model.inputs if tensor.name not in {*stage.inputs, *files}]
        wired |= wire_open(left_open, self.earlier, must_chain=left_open == model.inputs)
        plans: list[InputPlan] = []
        for position, (name, tensor) in enumerate(tensors.items()):
            if name in files:
                plans.append(InputPlan(name, file=files[name][0], more_files=files[name][1:]))
            elif name in wired and (wired[name].from_output or name in stage.inputs or tensor.dims is None):
                plans.append(wired[name])
            elif tensor in model.inputs or name in stage.inputs:
                given = self._overridden(name, stage.inputs.get(name, Input()))
                given = like_counterpart(given, tensor, model, self._counterpart(list(tensors), position))
                # By place and not by name, so that equal models get equal inputs whatever they call them.
                seed = (zlib.crc32(f"{len(self.models)}.{position}".encode()) + self.workload.seed) % 2**32
                generated = generate(tensor, given, model, self.dims, seed)
                plans.append(replace(wired.get(name, InputPlan(name)), generated=generated))
        return plans

    def _files(self, stage: Stage, tensors: dict[str, Tensor]) -> dict[str, list[str]]:
        """For each input that the user has saved, a checked `.npy` file from each test-data set."""
        files: dict[str, list[str]] = {}

        def save(name: str, array: input_files.Array) -> None:
            own = files.setdefault(name, [])
            own.append(str(self.scratch / f"{len(self.models)}-{list(tensors).index(name)}-{len(own)}.npy"))
            input_files.save_checked(array, tensors[name], Path(own[-1]))

        data = (None if self.models else self.overrides.data) or (stage.data and self._path(stage.data))
        data_sets = input_files.read_data_sets(data, list(tensors.values())) if data else ()
        for arrays in data_sets:
            for name in arrays.keys() - stage.inputs:
                save(name, arrays[name])
        if len(set(map(len, files.values()))) > 1:
            lacking = min(files, key=lambda name: len(files[name]))
            raise BadWorkload(f"some test-data sets in {data} lack input '{lacking}'. Give each the same inputs.")
        for name, given in stage.inputs.items():
            if given.file:
                save(name, input_files.read_one(self._path(given.file), name))
        return files

    def _counterpart(self, names: list[str], position: int) -> InputPlan | None:
        """The same input in the other workload: by name, or else by its place among those that have no namesake."""
        if len(self.models) >= len(self.like) or "seed" in self.workload.model_fields_set:
            return None
        theirs = {each.name: each for each in self.like[len(self.models)].inputs}
        renamed = zip(
            (n for n in names if n not in theirs), (theirs[n] for n in theirs if n not in names), strict=False
        )
        return (theirs | dict(renamed)).get(names[position])

    def _overridden(self, name: str, given: Input) -> Input:
        shape = self.overrides.shapes.get(name)
        values = self.overrides.ranges.get(name) or self.overrides.ranges.get("")
        return given.model_copy(update={"shape": list(shape) if shape else given.shape, "range": values or given.range})

    def _check_overrides_were_used(self) -> None:
        tensors = [tensor for model in self.models for tensor in model.inputs]
        inputs = [tensor.name for tensor in tensors]
        dims = sorted({dim for tensor in tensors for dim in tensor.dims or [] if isinstance(dim, str) and dim})
        for name in (self.overrides.shapes.keys() | self.workload.dims) - {*inputs, *dims}:
            raise BadWorkload(unknown("input or dimension", name, inputs + dims))
        for name in self.overrides.shapes.keys() - {*inputs, *self.dims}:
            raise BadWorkload(f"'{name}' is one dimension. Give it one size, as in --shape {name}=8.")
        for name in self.overrides.ranges.keys() - {*inputs, ""}:
            raise BadWorkload(unknown("input", name, inputs))
