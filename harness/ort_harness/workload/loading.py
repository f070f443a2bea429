"""Turns what the user gave (nothing, a model, a workload file or a command) into a plan."""

import re
import tempfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ort_common.devices import CPU
from ort_harness.errors import BadWorkload, unknown
from ort_harness.inputs import files as input_files
from ort_harness.inputs.of_stage import StageInputs
from ort_harness.inputs.open_inputs import OpenInputs
from ort_harness.inputs.sizes import Draws
from ort_harness.inputs.variants import with_steady_shapes_where_needed
from ort_harness.inputs.wish import InputWish
from ort_harness.model.files import SUFFIXES
from ort_harness.model.signature import Signature, Tensor, read_signature
from ort_harness.plan import InputPlan, Plan, SessionChanges, StagePlan
from ort_harness.workload import builtin, custom_ops, session_settings
from ort_harness.workload.feedback import Feedback, with_caches_handed_on
from ort_harness.workload.file_keys import InputKeys, StageKeys, WorkloadKeys, read_table, validate
from ort_harness.workload.requests import RequestOptions, plan_requests, with_request_options


@dataclass(frozen=True, kw_only=True)
class Overrides(RequestOptions):
    """The command line's options, which win over the workload file."""

    device: str = CPU.name
    threads: int | None = None
    shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    """By input, or a single size by the name of a dynamic dimension. A size may be a range, as in `"16:256"`."""
    values: Mapping[str, Sequence[float] | str] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By input. The empty name stands for all inputs."""
    command: Sequence[str] = ()
    figure: str | None = None
    higher_is_better: bool = False
    packages: Sequence[str] = ()
    timeout: float | None = None
    tolerance: float | None = None
    data: Path | None = None
    """Real inputs for the first model."""


def load_plan(
    source: Path | None, overrides: Overrides, *, builtin_folder: Path, scratch: Path, like: Plan | None = None
) -> Plan:
    """The plan for a model or workload file, or without one for the command or the built-in pipeline.

    `builtin_folder` keeps the built-in models, and `scratch` must last as long as the plan is run. Give `like` the plan
    that this one will be compared with, so that inputs which were renamed or reordered stay equal.
    """
    if source and not source.is_file():
        raise BadWorkload(f"there is no workload file {source}. Give an .onnx model or a .toml file.")
    is_builtin = not (source or overrides.command or overrides.request)
    table: dict[str, Any]
    if source:
        name = source.name
        table = {"stage": [{"model": name}]} if source.suffix.lower() in SUFFIXES else read_table(source)
    elif is_builtin:
        name, table = "built-in pipeline", builtin.workload_table(overrides.device, builtin_folder)
    else:
        name, table = "command", {}
    for key in ("command", "figure", "higher_is_better", "timeout"):
        if value := getattr(overrides, key):
            table[key] = value
    if overrides.tolerance is not None:
        table["tolerance"] = overrides.tolerance
    workload = validate(with_request_options(table, overrides), str(source or "the command line"))
    if workload.command and (overrides.shapes or overrides.ranges or overrides.values or overrides.data):
        raise BadWorkload("--data, --shape, --range and --value cannot reach into a command. Set them in the program.")
    sets_threads = workload.command and overrides.threads is not None
    folder = source.absolute().parent if source else Path.cwd()
    planner = _Planner(workload, overrides, folder, Path(tempfile.mkdtemp(dir=scratch)), like)
    stages, pool = with_steady_shapes_where_needed(planner.stages()), workload.global_thread_pool
    packages = [_package(p, folder) for p in workload.packages] + [_package(p, Path()) for p in overrides.packages]
    return Plan(
        name=name,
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
        rate=(workload.request and workload.request.rate) or workload.rate,
        requests=plan_requests(workload, folder),
        session_changes=SessionChanges({"intra_op_num_threads": overrides.threads or 0}) if sets_threads else None,
    )


def _package(requirement: str, folder: Path) -> str:
    """The requirement, or an absolute path if it names a wheel or a folder."""
    is_path = re.match(r"[./\\~]|[\w.-]+[/\\]|[A-Za-z]:[/\\]", requirement) or (
        requirement.endswith(".whl") and "://" not in requirement
    )
    return str((folder / Path(requirement).expanduser()).resolve()) if is_path else requirement


def _require_known(what: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise BadWorkload(unknown(what, name, known))


class _Planner:
    """Plans the stages in order, since each may read from those before it."""

    def __init__(
        self, workload: WorkloadKeys, overrides: Overrides, folder: Path, scratch: Path, like: Plan | None
    ) -> None:
        self.like = [stage for stage in like.stages if stage.model] if like else []
        self.workload, self.overrides, self.folder, self.scratch = workload, overrides, folder, scratch
        self.dims = workload.dims | {name: sizes[0] for name, sizes in overrides.shapes.items() if len(sizes) == 1}
        self.earlier: dict[str, list[Tensor] | None] = {}
        self.draws = Draws()
        self.models: list[Signature] = []
        self.custom_ops: list[custom_ops.OpsLibrary] = []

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
        self._check_overrides_were_used(stages)
        stages = with_caches_handed_on(stages)
        bound = {(each.from_stage, each.from_output) for stage in stages if stage.io_binding for each in stage.inputs}
        bound |= {(stage.name, name) for stage in stages for name in stage.device_outputs}
        return [replace(s, device_outputs=[name for name in s.outputs if (s.name, name) in bound]) for s in stages]

    def _path(self, name: str) -> Path:
        return self.folder / Path(name).expanduser()

    def _function_stage(self, name: str, stage: StageKeys) -> StagePlan:
        file, _, function = str(stage.function).rpartition(":")
        if not self._path(file).is_file():
            raise BadWorkload(f"'{stage.function}' names no file. Write function = \"file.py:name\".")
        self.earlier[name] = None
        return StagePlan(name, function=f"{self._path(file)}:{function}", callers=stage.callers)

    def _model_stage(self, name: str, stage: StageKeys) -> StagePlan:
        path = self._path(str(stage.model))
        model = read_signature(path)
        feedback = Feedback.of(stage, model)
        inputs = self._inputs(stage, model, path, feedback)
        libraries = custom_ops.libraries(stage.custom_ops, model.domains, self.folder)
        self.custom_ops += libraries
        self.models.append(model)
        self.earlier[name] = model.outputs
        outputs = [output.name for output in model.outputs]
        io_binding = stage.io_binding and all(tensor.can_be_bound for tensor in model.inputs + model.outputs)
        _require_known("input or output in 'on_device'", stage.on_device, [*model.takes, *outputs])
        if stage.on_device and not io_binding:
            raise BadWorkload("'on_device' needs I/O binding, which is off or cannot serve this model. Remove it.")
        plan = StagePlan(
            name,
            model=str(path),
            inputs=inputs,
            outputs=outputs,
            device_outputs=[name for name in outputs if name in stage.on_device],
            device_inputs=[each.name for each in inputs if each.name in stage.on_device and not each.from_stage],
            providers=session_settings.providers(stage, self.overrides.device),
            provider_options=session_settings.provider_options(stage),
            session_options=session_settings.session_options(stage, self.overrides.threads),
            config_entries={key: session_settings.as_text(value) for key, value in stage.config.items()},
            io_binding=io_binding,
            quantises=model.quantises,
            coarse=model.is_coarse,
            nodes=len(model.graph.nodes),
            disabled_optimizers=stage.disabled_optimizers,
            custom_ops=[library.name for library in libraries],
            callers=stage.callers,
            reload_every=stage.reload_every,
        )
        return feedback.applied_to(plan)

    def _inputs(self, stage: StageKeys, model: Signature, path: Path, feedback: Feedback) -> list[InputPlan]:
        _require_known("input", stage.inputs, list(model.takes))
        overrides, counterparts = self.overrides, self._counterparts(list(model.takes))
        wishes = {
            name: self._wish(name, stage.inputs.get(name, InputKeys()), self._seed(position, counterparts.get(name)))
            for position, name in enumerate(model.takes)
        }
        inputs = StageInputs(
            feedback.suited(OpenInputs(model, wishes, self.dims, self.draws, counterparts)),
            in_file=stage.inputs.keys() | self._set_apart(model),
            on_command_line=model.takes.keys() & {*overrides.shapes, *overrides.ranges, *overrides.values},
            earlier=self.earlier,
            folder=self.folder,
            scratch=self.scratch,
            cache=feedback.decoder.cache_inputs if feedback.decoder else (),
        )
        given = None if self.models else overrides.data
        if data := given or (stage.data and self._path(stage.data)):
            return inputs.plans(data, data.name or str(data), wins_over_file=bool(given))
        beside = self._test_data_beside(stage, path)
        return inputs.plans_with_test_data(beside) if beside else inputs.plans(None)

    def _set_apart(self, model: Signature) -> set[str]:
        """The inputs that the command line gives values to, which would otherwise take the last model's outputs."""
        if not self.earlier or list(self.earlier.values())[-1] is None:
            return set()
        taken = {name for earlier in self.models for name in earlier.takes}
        return (model.takes.keys() & {*self.overrides.values, *self.overrides.ranges}) - taken

    def _test_data_beside(self, stage: StageKeys, model: Path) -> Path | None:
        """The folder of the first model's test data, unless the user asks for generated inputs.

        A workload that is compared with another takes that one's test data.
        """
        asks_for_shapes = self.dims or self.overrides.shapes or any(each.shape for each in stage.inputs.values())
        if self.earlier or asks_for_shapes or "" in self.overrides.ranges:
            return None
        if self.like:
            if not any(each.file for each in self.like[0].inputs):
                return None
            model = Path(str(self.like[0].model))
        return model.parent if input_files.data_set_folders(model.parent) else None

    def _counterparts(self, names: list[str]) -> dict[str, InputPlan]:
        """The same inputs in the other workload: by name, or else by their place among those that have no namesake."""
        if len(self.models) >= len(self.like) or "seed" in self.workload.model_fields_set:
            return {}
        theirs = {each.name: each for each in self.like[len(self.models)].inputs}
        only_ours = [name for name in names if name not in theirs]
        only_theirs = [plan for name, plan in theirs.items() if name not in names]
        return theirs | dict(zip(only_ours, only_theirs, strict=False))

    def _seed(self, position: int, counterpart: InputPlan | None) -> int:
        if counterpart and counterpart.generated:
            return counterpart.generated.seed
        # By place and not by name, so that equal models get equal inputs whatever they call them.
        return (zlib.crc32(f"{len(self.models)}.{position}".encode()) + self.workload.seed) % 2**32

    def _wish(self, name: str, given: InputKeys, seed: int) -> InputWish:
        """What the file and the command line ask of an input. The command line wins."""
        overrides = self.overrides
        wish = InputWish(
            seed=seed if given.seed is None else given.seed,
            source=given.source,
            files=given.file or (),
            shape=overrides.shapes.get(name, given.shape),
            range=given.range,
            value=given.value,
        )
        if name in overrides.values:
            return replace(wish, value=overrides.values[name], range=None, files=())
        if name in overrides.ranges:
            return replace(wish, range=overrides.ranges[name], value=None, files=())
        if "" in overrides.ranges and given.value is None:
            return replace(wish, range=overrides.ranges[""])
        return wish

    def _check_overrides_were_used(self, stages: list[StagePlan]) -> None:
        overrides, tensors = self.overrides, [tensor for model in self.models for tensor in model.takes.values()]
        inputs = [tensor.name for tensor in tensors]
        dims = sorted({dim for tensor in tensors for dim in tensor.dims or [] if isinstance(dim, str) and dim})
        _require_known("input or dimension", [*overrides.shapes, *self.workload.dims], inputs + dims)
        for name in overrides.shapes:
            if name not in inputs and name not in self.dims:
                raise BadWorkload(f"'{name}' is one dimension. Give it one size, as in --shape {name}=8.")
        _require_known("input", filter(None, [*overrides.ranges, *overrides.values]), inputs)
        if overrides.data and not self.models:
            raise BadWorkload("--data feeds a model, and this workload has none. Leave it out.")
        if overrides.shapes and not any(each.generated for stage in stages for each in stage.inputs):
            raise BadWorkload("--shape sizes generated inputs, and all of these come from files. Leave it out.")
