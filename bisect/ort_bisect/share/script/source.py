"""Writes the script. It either loads the workload's files, or builds the model and its inputs itself."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from ort_bisect.share.allowed import only, runnable
from ort_bisect.share.models import randomise_weights, redact_model
from ort_bisect.share.redaction import Redactor
from ort_bisect.share.script import endings
from ort_bisect.share.script.arrays import SEEDING, NotPlain, as_generated, as_listed_or_random, is_listed
from ort_common.devices import BY_PROVIDER, CPU
from ort_common.sentences import HIDDEN
from ort_harness.plan import InputPlan, Plan, SessionChanges, StagePlan
from ort_harness.process.measure import device_type
from ort_harness.workload.session_code import as_python
from ort_profiles.errors import BadData
from ort_profiles.records import Run

SCRIPT_FILE = "repro.py"
MOST_LINES, MOST_COLUMNS = 40, 240
MOST_WEIGHTS_WITHOUT_A_TABLE = 2
SECONDS_OF_RUNNING, GUESSED_SECONDS = 1, 0.05
FEWEST_ITEMS, MOST_ITEMS, ITEMS_FOR_A_PERCENTILE = 5, 1000, 500
MOST_ITEMS_FOR_CPU_TIME = 100_000
"""On Windows it moves in steps of 16 ms, which a thousand quick items may not fill."""

_EXPRESSED = (
    "name model inputs outputs device_inputs device_outputs providers provider_options session_options config_entries"
    " disabled_optimizers callers io_binding quantises coarse nodes single_calls"
)
"""The fields of a stage that a script follows, or can do without. One that has any other gets no script."""
_IMPORTS = {
    r"\bctypes\.": "import ctypes",
    r"\bos\.": "import os",
    r"\bresource\.": "import resource",
    r"\btime\.": "import time",
    r"\btimeit\.": "import timeit",
    r"\bThreadPoolExecutor\(": "from concurrent.futures import ThreadPoolExecutor",
    r"\bfolder / ": "from pathlib import Path",
    r"\bnp\.": "import numpy as np",
    r"\bonnx\.parser": "import onnx.parser",
}
_ONES = [
    "",
    "def ones(name):  # Its real values were not shared.",
    "    (declared,) = [each for each in session.get_inputs() if each.name == name]",
    "    dtype = declared.type[len('tensor(') : -1]",
    "    shape = [size if isinstance(size, int) else 1 for size in declared.shape]",
    "    return np.ones(shape, {'float': 'float32', 'string': 'str'}.get(dtype, dtype))",
    "",
]


@dataclass(frozen=True)
class Script:
    text: str
    files: Sequence[str]
    """Those that must lie beside it."""

    @property
    def needs_onnx(self) -> bool:
        return not self.files


def seconds_per_item(run: Run) -> float:
    """About that of the run's slower side, or else a guess."""
    times = [sample.figures["time"] for sample in run.samples if "time" in sample.figures]
    return float(np.quantile(times, 0.75)) / 1e9 if times else GUESSED_SECONDS


def loading_script(plan: Plan, metric: str, seconds_per_item: float) -> Script | None:
    """The script for a plan whose paths are relative. None if it would not be short and plain."""
    return _Writer(plan, metric, seconds_per_item).script()


def building_script(
    plan: Plan, metric: str, seconds_per_item: float, folder: Path, *, has_private_inputs: bool = True
) -> Script | None:
    """The same, but it needs no file of the plan's `folder`. Its weights and large inputs are random.

    None too if it would have to spell out private inputs, or what the model has learnt.
    """
    return _BuildingWriter(plan, metric, seconds_per_item, folder, has_private_inputs).script()


class _Writer:
    def __init__(self, plan: Plan, metric: str, seconds_per_item: float) -> None:
        self._plan, self._metric = plan, metric
        self._seconds_per_item = max(seconds_per_item, 1e-6)
        self._files: list[str] = []

    def script(self) -> Script | None:
        try:
            body = self._body()
        except NotPlain:
            return None
        lines = [*self._head("\n".join(body)), *body]
        if len(lines) > MOST_LINES:
            lines = list(filter(None, lines))
        is_plain = len(lines) <= MOST_LINES and all(len(line) <= MOST_COLUMNS and line.isprintable() for line in lines)
        return Script("\n".join(lines) + "\n", self._files) if is_plain else None

    def _head(self, body: str) -> Iterator[str]:
        # ONNX Runtime reads its variables when it is imported.
        variables = [f"os.environ.update({self._plan.env!r})"] if self._plan.env else []
        yield from (line for use, line in _IMPORTS.items() if re.search(use, "".join([*variables, body])))
        yield from (*variables, "import onnxruntime", "")
        if re.search(r"np\.random\.[a-z]", body):
            yield SEEDING
        if self._files:
            yield "folder = Path(__file__).parent"

    def _body(self) -> list[str]:
        plan, stages = self._plan, self._plan.stages
        if self._metric not in endings.BY_METRIC or not stages or plan.global_thread_pool or plan.rate:
            raise NotPlain
        if plan != runnable(plan):  # It needs an option or a variable whose value is private.
            raise NotPlain
        if not all(stage.model and stage == only(stage, _EXPRESSED) for stage in stages):
            raise NotPlain
        has_threads = sum(stage.callers for stage in stages) > 1
        if self._metric == "time" and (has_threads or stages[0].device_inputs or stages[0].device_outputs):
            return self._in_threads()
        if has_threads:
            raise NotPlain
        return self._of_one_session(stages[0], endings.BY_METRIC[self._metric])

    def _of_one_session(self, stage: StagePlan, ending: endings.Ending) -> list[str]:
        lines = [*self._model(stage), "", *ending.before_loading, *_session(stage), *ending.after_loading]
        if any(each.file == HIDDEN for each in stage.inputs):
            lines += _ONES
        if stage.pass_length == 1:
            return [*lines, *self._feeds(stage), *self._filled(ending, "session.run(None, feeds)")]
        lines.append("passes = [  # Together, these count as one item.")
        for item in range(stage.pass_length):
            lines.append(f"    {{{', '.join(self._entry(stage, each, item) for each in stage.inputs)}}},")
        return [*lines, "]", *self._filled(ending, "[y for feeds in passes for y in session.run(None, feeds)]")]

    def _in_threads(self) -> list[str]:
        lines = ["threads = []"]
        options_in_force: list[str] = []
        for stage in self._plan.stages:
            if stage.pass_length > 1 or not stage.io_binding or any(each.file == HIDDEN for each in stage.inputs):
                raise NotPlain
            if any(options.get("device_id", "0") != "0" for options in stage.provider_options.values()):
                raise NotPlain  # Its values would lie on the first GPU.
            devices = {name: _memory_of(stage) if name in stage.device_outputs else CPU.name for name in stage.outputs}
            thread = f"(session, feeds, {devices!r})"
            added = f"threads += [{thread}] * {stage.callers}" if stage.callers > 1 else f"threads.append({thread})"
            *options, session = _session(stage)
            lines += ["", *self._model(stage), *(options if options != options_in_force else []), session]
            lines += [*self._feeds(stage, is_bound=True), added]
            options_in_force = options
        return [*lines, *self._filled(endings.IN_THREADS)]

    def _filled(self, ending: endings.Ending, run: str = "") -> list[str]:
        count = str(self._count(ending))
        return [line.replace("COUNT", count).replace("RUN", run) for line in ending.lines]

    def _count(self, ending: endings.Ending) -> int:
        if self._metric == "p99":
            return ITEMS_FOR_A_PERCENTILE
        most = MOST_ITEMS_FOR_CPU_TIME if self._metric == "cpu" else MOST_ITEMS
        count = round(min(max(SECONDS_OF_RUNNING / ending.repeats / self._seconds_per_item, FEWEST_ITEMS), most))
        return int(float(f"{count:.1g}"))

    def _feeds(self, stage: StagePlan, *, is_bound: bool = False) -> list[str]:
        entries = [self._entry(stage, each, is_bound=is_bound) for each in stage.inputs]
        if len(entries) < 2:
            return [f"feeds = {{{''.join(entries)}}}"]
        return ["feeds = {", *(f"    {entry}," for entry in entries), "}"]

    def _entry(self, stage: StagePlan, given: InputPlan, item: int = 0, *, is_bound: bool = False) -> str:
        if given.container or given.onnx_type:
            raise NotPlain
        if given.from_stage:
            value = self._handed_on(stage, given)
        elif given.file == HIDDEN:
            value = f"ones({given.name!r})"
        elif given.files:
            value = self._array(given.files[item % len(given.files)])
        else:
            value = as_generated(given)
        if is_bound and (given.from_stage or given.name in stage.device_inputs) and _memory_of(stage) != CPU.name:
            value = f"onnxruntime.OrtValue.ortvalue_from_numpy({value}, {_memory_of(stage)!r})"
        return f"{given.name!r}: {value}"

    def _handed_on(self, stage: StagePlan, given: InputPlan) -> str:
        """What stands in for an earlier stage's output."""
        raise NotPlain

    def _model(self, stage: StagePlan) -> list[str]:
        self._files.append(str(stage.model))
        return [f"model = str(folder / {stage.model!r})"]

    def _array(self, file: str) -> str:
        if not file.endswith(".npy"):
            raise NotPlain
        self._files.append(file)
        return f"np.load(folder / {file!r})"


class _BuildingWriter(_Writer):
    def __init__(
        self, plan: Plan, metric: str, seconds_per_item: float, folder: Path, has_private_inputs: bool
    ) -> None:
        super().__init__(plan, metric, seconds_per_item)
        self._folder, self._has_private_inputs = folder, has_private_inputs

    def _model(self, stage: StagePlan) -> list[str]:
        model = self._load(stage)
        redact_model(model, Redactor())
        try:
            randomise_weights(model)
        except BadData:
            raise NotPlain from None
        opsets = ", ".join(f'"{each.domain}": {each.version}' for each in model.opset_import)
        weights = {each.name: as_listed_or_random(numpy_helper.to_array(each)) for each in model.graph.initializer}
        *graph, end = _as_text(model)
        return [
            f'proto = onnx.parser.parse_model("""<ir_version: {model.ir_version}, opset_import: [{opsets}]>',
            *graph,
            f'{end}""")',
            *_adding(weights),
            "model = proto.SerializeToString()",
        ]

    def _array(self, file: str) -> str:
        if not file.endswith(".npy"):
            raise NotPlain
        array = np.load(self._folder / file)
        if self._has_private_inputs and is_listed(array):
            raise NotPlain
        return as_listed_or_random(array)

    def _handed_on(self, stage: StagePlan, given: InputPlan) -> str:
        declared = next(each.type.tensor_type for each in self._load(stage).graph.input if each.name == given.name)
        shape = tuple(dim.dim_value for dim in declared.shape.dim)
        if not (declared.HasField("shape") and all(shape)):
            raise NotPlain
        return f"np.ones({shape}, {onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type).name!r})"

    def _load(self, stage: StagePlan) -> onnx.ModelProto:
        if stage.nodes > MOST_LINES:
            raise NotPlain
        return onnx.load(self._folder / str(stage.model))


def _adding(weights: Mapping[str, str]) -> list[str]:
    """The lines that add weights, given as expressions by name, to the model."""
    add = "proto.graph.initializer.append(onnx.numpy_helper.from_array({}, {}))".format
    if len(weights) <= MOST_WEIGHTS_WITHOUT_A_TABLE:
        return [add(values, repr(name)) for name, values in weights.items()]
    table = [f"    {name!r}: {values}," for name, values in weights.items()]
    return ["for name, values in {", *table, "}.items():", f"    {add('values', 'name')}"]


def _as_text(model: onnx.ModelProto) -> list[str]:
    """The main graph in ONNX's own text syntax, without its weights and its nodes' names."""
    if model.functions or model.graph.sparse_initializer:
        raise NotPlain
    graph = onnx.helper.make_graph(model.graph.node, "graph", model.graph.input, model.graph.output)
    for node in graph.node:
        node.ClearField("name")
    text = onnx.printer.to_text(graph)
    try:
        onnx.parser.parse_graph(text)
    except onnx.parser.ParseError:
        raise NotPlain from None
    if "\\" in text or '"""' in text or "`" in text:
        raise NotPlain
    return text.strip().splitlines()


def _session(stage: StagePlan) -> list[str]:
    # These are written as code, and may have come in a bundle.
    if not all(re.fullmatch(r"\w+", f"{key}{value}") for key, value in stage.session_options.items()):
        raise NotPlain
    changes = SessionChanges(**{each.name: getattr(stage, each.name) for each in fields(SessionChanges)})
    return as_python(changes, stage.providers).splitlines()


def _memory_of(stage: StagePlan) -> str:
    device = BY_PROVIDER.get(stage.providers[0], CPU) if stage.providers else CPU
    return device_type(device) if device.is_gpu else CPU.name
