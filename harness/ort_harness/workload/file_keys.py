"""The keys of a workload file, and errors that say what to type instead."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from boltons.iterutils import flatten_iter
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
)

from ort_common.system.shell import split_words
from ort_harness.errors import BadWorkload, unknown
from ort_harness.inputs.sizes import OPEN, SIZE
from ort_harness.runner.pipeline.nvidia import replays_cuda_graph
from ort_harness.workload.request_url import split_url

MAX_FILE_BYTES = 2**20
MAX_STAGES = 256
MAX_CALLERS = 1024
MAX_CLIENTS = 256
MAX_DEPTH = 32
MAX_STEPS = 2**15
LEAST_RATE = 1e-4
# The parser's time and memory grow with the square of a key's depth, so such a key must be found before it starts.
DEEP_KEY = re.compile(rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{4 * MAX_DEPTH}}}""")
_NO_BREAK_SPACE = re.compile(r"(?m)^[^\"'#\n]*[\u00a0\u202f]")

Scalar = bool | int | float | str
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Rate = Annotated[float, Field(ge=LEAST_RATE, allow_inf_nan=False)]


def _size(given: object) -> int | str:
    text = str(given).replace(" ", "")
    if not SIZE.fullmatch(text):
        raise ValueError(f'{given!r} is no size; write a whole number, or a range as in "16:256"')
    return int(text) if text.isdecimal() else text


def _state(given: object) -> dict[str, str] | bool:
    if isinstance(given, bool) or (isinstance(given, dict) and all(isinstance(each, str) for each in given.values())):
        return given
    raise ValueError('give each input with the output that feeds it, as in state = { h = "hn" }, or write false')


GivenSize = Annotated[int | str, PlainValidator(_size)]
SizeInShape = Annotated[int | str, PlainValidator(lambda given: OPEN if given == OPEN else _size(given))]
_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
"""Lets a list of one text be written without its brackets."""


class KeyTable(BaseModel):
    """A table of a workload file. It refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                raise ValueError(unknown("key", key, known))
        return table


class InputKeys(KeyTable):
    source: str | None = Field(default=None, alias="from")
    file: Annotated[list[str], Field(min_length=1), _ONE_OR_MORE] | None = None
    shape: list[SizeInShape] | None = None
    range: tuple[Number, Number] | None = None
    value: str | Annotated[list[int | Number | str], Field(min_length=1)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None

    @field_validator("shape", mode="before")
    @classmethod
    def _accept_command_line_spelling(cls, value: Any) -> Any:
        return re.split(r"[x,]", value) if isinstance(value, str) else value

    @field_validator("value", mode="before")
    @classmethod
    def _flatten(cls, value: Any) -> Any:
        return value if isinstance(value, str) else list(flatten_iter([value]))

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [self.source, self.file, self.range, self.value]
        if sum(source is not None for source in sources) > 1 or (self.shape is not None and (self.source or self.file)):
            raise ValueError("give one of 'from', 'file', 'range' and 'value'; 'shape' goes with the last two")
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("'range' is [low, high]; swap the two")
        return self


class SessionOptions(KeyTable):
    inter_op_num_threads: Count | None = None
    intra_op_num_threads: Count | None = None
    execution_mode: Literal["sequential", "parallel"] | None = None
    execution_order: Literal["default", "priority_based", "memory_efficient"] | None = None
    graph_optimization_level: Literal["disable_all", "basic", "extended", "layout", "all"] | None = None
    enable_cpu_mem_arena: bool | None = None
    enable_mem_pattern: bool | None = None
    enable_mem_reuse: bool | None = None
    use_deterministic_compute: bool | None = None

    @field_validator("execution_mode", "execution_order", "graph_optimization_level", mode="before")
    @classmethod
    def _accept_ort_spelling(cls, value: Any) -> Any:
        return str(value).lower().removeprefix("ort_").removeprefix("enable_")


class StageKeys(KeyTable):
    name: Name | None = None
    model: str | None = None
    function: str | None = None
    data: str | None = None
    inputs: dict[str, InputKeys] = {}
    providers: Annotated[list[str], Field(min_length=1), _ONE_OR_MORE] | None = None
    provider_options: dict[str, dict[str, Scalar]] = {}
    threads: Count | None = None
    session_options: SessionOptions = SessionOptions()
    config: dict[str, Scalar] = {}
    io_binding: bool = True
    on_device: Annotated[list[Name], _ONE_OR_MORE] = []
    disabled_optimizers: Annotated[list[Name], _ONE_OR_MORE] = []
    custom_ops: Annotated[list[Name], _ONE_OR_MORE] = []
    callers: Annotated[int, Field(ge=1, le=MAX_CALLERS)] = 1
    reload_every: Annotated[int, Field(ge=1)] | None = None
    state: Annotated[dict[str, str] | bool, PlainValidator(_state)] = True
    steps: Annotated[int, Field(ge=0, le=MAX_STEPS)] | None = None

    @field_validator("config", "state", mode="before")
    @classmethod
    def _join_dotted_keys(cls, table: Any) -> Any:
        """TOML reads an unquoted `session.intra_op.allow_spinning` as nested tables."""
        if not isinstance(table, dict):
            return table
        flat: dict[str, Any] = {}
        for key, value in table.items():
            inner = cls._join_dotted_keys(value)
            flat |= {f"{key}.{k}": v for k, v in inner.items()} if isinstance(value, dict) else {key: value}
        return flat

    @field_validator("inputs", mode="before")
    @classmethod
    def _join_dotted_names(cls, table: Any) -> Any:
        """TOML reads a name such as PyTorch's `input.1` as nested tables. None of an input's own keys is a table."""
        if not isinstance(table, dict):
            return table
        flat: dict[str, Any] = {}
        for name, keys in table.items():
            if not isinstance(keys, dict):
                flat[name] = keys
                continue
            nested = {key: value for key, value in keys.items() if isinstance(value, dict)}
            own = {key: value for key, value in keys.items() if key not in nested}
            flat |= {f"{name}.{rest}": value for rest, value in cls._join_dotted_names(nested).items()}
            if own or not nested:
                flat[name] = own
        return flat

    @model_validator(mode="after")
    def _model_or_function(self) -> Self:
        if (self.model is None) == (self.function is None):
            raise ValueError("give either 'model' or 'function'")
        if self.function and (extra := self.model_fields_set - {"name", "function", "callers"}):
            raise ValueError(f"'{min(extra)}' is for a model; remove it from this function stage")
        if self.callers > 1 and any(map(replays_cuda_graph, self.provider_options.values())):
            raise ValueError("a CUDA graph has one set of buffers, so only one caller; remove 'callers'")
        return self


class ThreadPool(KeyTable):
    intra_op: Count = 0
    inter_op: Count = 0


class RequestKeys(KeyTable):
    url: str
    body: Name | None = None
    form: Name | None = None
    headers: dict[str, Scalar] = {}
    clients: Annotated[int, Field(ge=1, le=MAX_CLIENTS)] | None = None
    rate: Rate | None = None

    @field_validator("url")
    @classmethod
    def _of_this_machine(cls, url: str) -> str:
        split_url(url)
        return url

    @field_validator("headers")
    @classmethod
    def _one_line_each(cls, headers: dict[str, Scalar]) -> dict[str, Scalar]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or re.search(
                r"[\0\r\n\udc80-\udcff]", str(value)
            ):
                raise ValueError(f"'{name}' is no header; give a name without spaces, and UTF-8 text on one line")
        return headers

    @model_validator(mode="after")
    def _form_has_a_body(self) -> Self:
        if self.form and not self.body:
            raise ValueError("'form' names the field in which a 'body' is uploaded; give one or remove it")
        return self


class WorkloadKeys(KeyTable):
    stages: list[StageKeys] = Field(default=[], alias="stage", max_length=MAX_STAGES)
    command: list[str] = []
    request: RequestKeys | None = None
    figure: str | None = None
    higher_is_better: bool = False
    packages: list[str] = []
    env: dict[str, Scalar] = {}
    dims: dict[str, GivenSize] = {}
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    queue_depth: Annotated[int, Field(ge=1)] = 2
    global_thread_pool: ThreadPool | None = None
    rate: Rate | None = None
    seconds: Seconds | None = None
    timeout: Seconds | None = None
    tolerance: Annotated[float, Field(ge=0)] | None = None

    @field_validator("stages", mode="before")
    @classmethod
    def _accept_single_brackets(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @field_validator("command", mode="before")
    @classmethod
    def _split_words(cls, value: Any) -> Any:
        return split_words(value) if isinstance(value, str) else value

    @field_validator("figure")
    @classmethod
    def _one_group(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and re.compile(pattern).groups != 1:
                raise ValueError("put one pair of brackets around the number, as in 'took ([0-9.]+) ms'")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _stages_or_command(self) -> Self:
        if self.request and not self.command:
            raise ValueError("requests need the command that starts the server; give it after --, or as 'command'")
        if self.request and self.figure:
            raise ValueError("a server is judged by its requests; remove 'figure'")
        if bool(self.stages) == bool(self.command):
            raise ValueError("give either [[stage]] tables or a 'command'")
        if self.rate and self.command and not self.request:
            raise ValueError("'rate' paces stages or requests, and a command paces itself; remove it")
        if self.figure and not self.command:
            raise ValueError("'figure' reads what a command prints; give a command or remove it")
        if self.higher_is_better and not self.figure:
            raise ValueError("'higher_is_better' describes a 'figure'; give one or remove it")
        return self


def read_table(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadWorkload(f"{path} is over 1 MiB. A workload is a short .toml file, or a model named *.onnx.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = None if DEEP_KEY.search(text) else tomllib.loads(text)
    except UnicodeDecodeError:
        raise BadWorkload(f"{path} is not UTF-8 text. Save it as UTF-8, or give a model named *.onnx.") from None
    except RecursionError:
        table = None
    except ValueError as error:
        hint = "Its no-break spaces must be plain ones" if _NO_BREAK_SPACE.search(text) else "Correct that line"
        raise BadWorkload(f"{path} is not valid TOML: {error}. {hint}.") from None
    if table is None or _is_deeper(table, MAX_DEPTH):
        raise BadWorkload(f"{path} nests keys or lists more than {MAX_DEPTH} deep. No setting needs that: remove them.")
    return table


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return any(depth == 0 or _is_deeper(each, depth - 1) for each in inner)


def validate(table: dict[str, Any], origin: str) -> WorkloadKeys:
    try:
        return WorkloadKeys.model_validate(table)
    except ValidationError as invalid:
        problems = []
        for error in invalid.errors():
            place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
            problems.append(": ".join(filter(None, [origin, place, error["msg"].removeprefix("Value error, ")])))
        raise BadWorkload("\n".join(problems)) from None
