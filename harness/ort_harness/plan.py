"""A workload with every choice made: what the runner is told, as JSON, and what the store records."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from ort_common import devices
from ort_harness.runner.common.decoders import PHASES
from ort_harness.runner.pipeline.sizes import pass_length

Container = Literal["sequence", "text map", "number map"]
FREE_PORT = "{port}"


@dataclass(frozen=True)
class Drawn:
    """A size that is drawn anew for each item, from `low` to `high`, both included."""

    low: int
    high: int
    step: int
    draw: int
    """Sizes of the same draw rise and fall together."""

    def __str__(self) -> str:
        return f"{self.low}:{self.high}" + (f":{self.step}" if self.step > 1 else "")


AxisSize = int | Drawn


def least(size: AxisSize) -> int:
    return size.low if isinstance(size, Drawn) else size


def most(size: AxisSize) -> int:
    return size.high if isinstance(size, Drawn) else size


@dataclass(frozen=True)
class Tail:
    """The value that ends the batch's last sequence, as padding does."""

    value: float
    start: float
    """As a share of the last axis."""
    is_padding: bool = False
    """Whether it hides those positions, so that nobody reads a model's results for them."""


@dataclass(frozen=True)
class Generated:
    """How the runner makes an input: uniformly from `low` to `high`, both included, with `RandomState(seed)`."""

    dtype: str
    shape: list[int]
    """The shape, or the largest one if sizes are drawn."""
    low: float
    high: float
    seed: int
    sizes: list[AxisSize] = field(default_factory=list)
    """The shape, if any of its sizes is drawn."""
    values: list[int | float | Drawn] = field(default_factory=list)
    """In place of random values: these, repeated to fill the shape."""
    order: Literal["random", "counting", "vocabulary"] = "random"
    """`counting` goes up from `low` along the last axis. `vocabulary` takes the input's entries of those numbers."""
    bits: list[int] = field(default_factory=list)
    """For a type that numpy lacks: `values` as it stores them, or else random values to draw from."""
    tail: Tail | None = None


@dataclass(frozen=True)
class InputPlan:
    """One model input: an earlier stage's output, a `.npy` file, or generated values.

    After a function stage, whose outputs are known only when it runs, `from_output` is None, and `generated`
    serves if the function gives nothing for this input.
    """

    name: str
    from_stage: str | None = None
    from_output: str | None = None
    file: str | None = None
    """A `.npy` file, or a `.npz` file for what numpy cannot hold in one array."""
    generated: Generated | None = None
    more_files: list[str] = field(default_factory=list)
    """The files of the items after the first. All are fed in turn."""
    container: Container | None = None
    onnx_type: int | None = None
    """ONNX's number of a type that numpy lacks."""
    vocabulary: list[int | str] = field(default_factory=list)
    """A generated map's keys, or the categories or texts that a tensor is drawn from."""
    guessed: list[Literal["shape", "some sizes", "values"]] = field(default_factory=list)
    """What neither the user nor the model's declaration settled."""
    note: str = ""
    """Where the files came from, or why the values are as they are."""
    variants: dict[str, Generated] = field(default_factory=dict)
    """By the name of a variant, what is fed in place of `generated` in that variant's item."""

    @property
    def files(self) -> list[str]:
        return [self.file, *self.more_files] if self.file else []

    @property
    def draws_sizes(self) -> bool:
        made = self.generated
        return bool(made and any(isinstance(each, Drawn) for each in (*made.sizes, *made.values)))


@dataclass(frozen=True)
class DecoderPlan:
    """A decoder's item is a call on the stage's inputs, which are its prompt, and then steps of one token."""

    tokens: str
    """The input that takes them. The other texts are names of inputs and outputs too."""
    steps: int
    has_prompt: bool = True
    """If not, the stage's inputs hold a cache, and every call is a step."""
    cache_inputs: list[str] = field(default_factory=list)
    cache: list[str] = field(default_factory=list)
    of_the_encoder: list[str] = field(default_factory=list)
    """The inputs of the cache that steps do not change."""
    length_at: tuple[str, int] | None = None
    """An input of the cache that grows with each token, and the axis along which it does."""
    logits: str | None = None
    mask: str | None = None
    positions: list[str] = field(default_factory=list)
    with_each_token: list[str] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    """The inputs that hold a number of tokens, each with what `runner/common/decoders.py` says that it counts."""
    branch: str | None = None
    fitted: list[str] = field(default_factory=list)
    """The counters, and the mask and positions of a prompt that comes without them. They are made for each item."""
    hands_cache_on: bool = False
    """Whether a later stage reads it."""
    only: str | None = None
    """A phase. An item is then one call of that phase, whose outputs are not joined."""

    @property
    def phases(self) -> list[str]:
        return [phase for phase, calls in zip(PHASES, (self.has_prompt, self.steps), strict=True) if calls]


@dataclass(frozen=True)
class StagePlan:
    name: str
    model: str | None = None
    function: str | None = None
    """`path/to/file.py:name`, in place of a model."""
    inputs: list[InputPlan] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    device_outputs: list[str] = field(default_factory=list)
    """The outputs that stay on the device, as those that a later model reads do. The rest go to the CPU."""
    device_inputs: list[str] = field(default_factory=list)
    """Its own inputs that are uploaded once, and not for each item."""
    providers: list[str] = field(default_factory=list)
    provider_options: dict[str, dict[str, str]] = field(default_factory=dict)
    session_options: dict[str, bool | int | str] = field(default_factory=dict)
    """Attributes of `SessionOptions`; an enum's value is its member's name."""
    config_entries: dict[str, str] = field(default_factory=dict)
    io_binding: bool = True
    quantises: bool = False
    """Whether the model rounds values to integers as it runs."""
    coarse: bool = False
    """Whether it quantises or computes in half precision, whatever its outputs' types."""
    nodes: int = 0
    disabled_optimizers: list[str] = field(default_factory=list)
    custom_ops: list[str] = field(default_factory=list)
    """Libraries of custom operators: absolute paths, or the import names of packages that hold one."""
    callers: int = 1
    """How many threads call the one session."""
    reload_every: int | None = None
    """The session is made anew after this many items."""
    state: dict[str, str] = field(default_factory=dict)
    """By input, the output of the call before that is fed to it."""
    decoder: DecoderPlan | None = None
    single_calls: bool = False
    """Whether it was asked that nothing be fed back."""

    @property
    def uses_gpu(self) -> bool:
        return any(device.is_gpu and device.provider in self.providers for device in devices.DEVICES.values())

    @property
    def binds_on_gpu(self) -> bool:
        """Whether its values can stay there between calls."""
        return self.io_binding and self.uses_gpu

    @property
    def pass_length(self) -> int:
        """The number of items in a row that hold the whole mix of its own inputs."""
        data_sets = 1 + max((len(each.more_files) for each in self.inputs), default=0)
        return pass_length(data_sets, any(each.draws_sizes for each in self.inputs))


@dataclass(frozen=True)
class SessionChanges:
    """Settings that are laid over those of every session of a program. The fields are `StagePlan`'s."""

    session_options: dict[str, bool | int | str] = field(default_factory=dict)
    config_entries: dict[str, str] = field(default_factory=dict)
    provider_options: dict[str, dict[str, str]] = field(default_factory=dict)
    disabled_optimizers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RequestPlan:
    """What a command that is a server is sent."""

    url: str
    bodies: list[str] = field(default_factory=list)
    """Files that are posted in turn. Without any, the requests are GETs."""
    form_field: str | None = None
    """The field of a form in which each file is uploaded."""
    headers: dict[str, str] = field(default_factory=dict)
    clients: int | None = None
    """The most requests that are under way at once. None is one, or as many as a rate needs."""

    @property
    def takes_any_port(self) -> bool:
        return FREE_PORT in self.url


@dataclass(frozen=True)
class Plan:
    name: str
    builtin: bool = False
    stages: list[StagePlan] = field(default_factory=list)
    queue_depth: int = 2
    global_thread_pool: list[int] | None = None
    """Intra-op and inter-op threads of one pool that all sessions share."""
    command: list[str] = field(default_factory=list)
    folder: str | None = None
    """Where the command or function runs; None is the current folder."""
    figure: str | None = None
    """A pattern for the number that the command prints, which then stands in for its time."""
    higher_is_better: bool = False
    env: dict[str, str] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    timeout: float | None = None
    seconds: float | None = None
    """How long a process measures the steady state."""
    tolerance: float | None = None
    rate: float | None = None
    """Items a second. None is as fast as they are taken."""
    session_changes: SessionChanges | None = None
    requests: RequestPlan | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def bar(self) -> str:
        """What outputs may differ by, as it is called in a sentence."""
        return "rounding" if self.tolerance is None else "the tolerance"

    @property
    def runs_user_code(self) -> bool:
        return bool(self.command) or any(stage.function for stage in self.stages)

    @property
    def uses_gpu(self) -> bool:
        return any(stage.uses_gpu for stage in self.stages)

    @property
    def phases(self) -> list[str]:
        """Those of its stages' decoders. A program's show only when it runs."""
        return [phase for phase in PHASES if any(s.decoder and phase in s.decoder.phases for s in self.stages)]

    def making_only(self, phase: str) -> "Plan":
        """The plan in which each decoder makes one call an item: of this phase if it has that."""

        def only(decoder: DecoderPlan) -> DecoderPlan:
            return replace(decoder, only=phase if phase in decoder.phases else decoder.phases[0])

        return replace(self, stages=[replace(s, decoder=s.decoder and only(s.decoder)) for s in self.stages])


def recorded_name(plan: Plan, stage: str, tensor: str) -> str:
    """The key of a stage's tensor in a measurement's outputs."""
    return f"{stage}.{tensor}" if len(plan.stages) > 1 else tensor
