"""What can lie behind a change in memory, load and the like. Each metric names its own `Causes`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ort_harness.model.copies import without_weights
from ort_harness.plan import CUDA, Plan, SessionChanges, StagePlan
from ort_profiles.findings import start_up
from ort_profiles.findings.comparison import Comparison

Figures = Mapping[str, float]
"""One process's, with those of its stages as `STAGE.load` and `STAGE.first`."""


@dataclass(frozen=True)
class Switch:
    """An experiment. If the two sides no longer differ under it, `subject` is the cause."""

    subject: str
    words: str
    changes: SessionChanges = field(default_factory=SessionChanges)
    edit: Callable[[StagePlan, Path], StagePlan] | None = None
    """What no setting does. It gets a folder for its files."""
    env: Mapping[str, str] = field(default_factory=dict)


def _cuda(**options: str) -> SessionChanges:
    return SessionChanges(provider_options={CUDA: options})


ARENA = Switch("arena", "the arena off", SessionChanges({"enable_cpu_mem_arena": False}))
PATTERN = Switch("arena", "the arena's memory pattern off", SessionChanges({"enable_mem_pattern": False}))
PACKING = Switch(
    "weights", "the prepacking of weights off", SessionChanges(config_entries={"session.disable_prepacking": "1"})
)
OPTIMISER = Switch("optimiser", "optimisation off", SessionChanges({"graph_optimization_level": "ORT_DISABLE_ALL"}))
WEIGHTS = Switch("weights", "the weights left out of the model", OPTIMISER.changes, without_weights)
SPINNING = Switch(
    "spinning",
    "spinning off",
    SessionChanges(config_entries={f"session.{pool}_op.allow_spinning": "0" for pool in ("intra", "inter")}),
)
ONE_THREAD = Switch("threads", "one thread", SessionChanges({"intra_op_num_threads": 1, "inter_op_num_threads": 1}))
ONE_SESSION = Switch("session", "one session for all items", edit=lambda stage, _: replace(stage, reload_every=None))
# glibc raises this threshold whenever a large block is freed, and then keeps such blocks for itself.
MALLOC = Switch("malloc", "MALLOC_MMAP_THRESHOLD_=131072", env={"MALLOC_MMAP_THRESHOLD_": "131072"})
GPU_ARENA = Switch("arena", "the GPU's arena growing only as asked", _cuda(arena_extend_strategy="kSameAsRequested"))
WORKSPACE = Switch("workspace", "cuDNN's workspace limited", _cuda(cudnn_conv_use_max_workspace="0"))
ALGORITHM_SEARCH = Switch("algorithm search", "cuDNN's search off", _cuda(cudnn_conv_algo_search="HEURISTIC"))


@dataclass(frozen=True)
class Part:
    """A portion of a metric, and the experiments that suit it."""

    words: str
    value: Callable[[Figures], float]
    switches: tuple[Switch, ...] = ()
    """The narrowest first."""
    otherwise: str = ""
    """The cause, if every switch leaves the gap. Empty if that still leaves several."""
    detail: Callable[[Comparison], str] | None = None
    """What the profiles add."""
    is_resident: bool = False
    """Whether it may be memory that is free already, whoever used it."""


@dataclass(frozen=True)
class Causes:
    kind: str
    """Of the finding."""
    parts: Callable[[Figures, Plan], Iterator[Part]]
    """For the worse side."""


def _figure(key: str, less: str = "") -> Callable[[Figures], float]:
    return lambda figures: figures.get(key, 0) - figures.get(less, 0)


def _of_memory(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield from _of_gpu_memory(worse, plan)
    of_sessions = (PACKING, OPTIMISER, ARENA, WEIGHTS)
    if "memory_loaded" not in worse:
        yield Part("resident memory", _figure("memory"), (PATTERN, ARENA, PACKING, OPTIMISER))
        return
    yield Part("memory before any model is loaded", _figure("memory_imported"), otherwise="library")
    yield Part(
        "memory that loaded sessions hold",
        _figure("memory_loaded", "memory_imported"),
        of_sessions,
        "graph",
        is_resident=True,
    )
    if worse["memory"] <= worse["memory_loading_peak"]:
        peak = _figure("memory_loading_peak", "memory_loaded")
        yield Part("memory that is needed only while loading", peak, of_sessions, "graph", is_resident=True)
    else:
        running = _figure("memory", "memory_loaded")
        yield Part(
            "memory that running adds", running, (ONE_SESSION, PATTERN, ARENA, OPTIMISER, ONE_THREAD), is_resident=True
        )


def _of_gpu_memory(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield Part("GPU memory", _figure("gpu_memory"), (WORKSPACE, PATTERN, GPU_ARENA, OPTIMISER))


def _of_kept(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield Part("memory that a closed session's outputs keep alive", _figure("kept_memory"), (ARENA,), "outputs")


def _of_load(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield Part("making the sessions", _figure("load"), (PACKING, OPTIMISER, WEIGHTS), "graph", start_up.loading)


def _of_first(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield from _of_load(worse, plan)
    switches = (ALGORITHM_SEARCH, ARENA, OPTIMISER)
    for stage in plan.stages:
        first = _figure(f"{stage.name}.first")
        if stage.model:
            yield Part(f"the first run of stage {stage.name}", first, switches, detail=start_up.first_run)
        else:
            yield Part(f"importing stage {stage.name}", _figure(f"{stage.name}.load"), otherwise="workload")
            yield Part(f"the first item of stage {stage.name}", first, otherwise="workload")
    if not plan.stages:
        yield Part("the time after loading", _figure("first", "load"), switches, detail=start_up.first_run)


def _of_leak(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield Part("memory leaked per item", _figure("leak"), (PATTERN, ARENA, OPTIMISER, ONE_SESSION))


def _of_cpu(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield Part("CPU time per item", _figure("cpu"), (SPINNING, ONE_THREAD))


def _of_printed_memory(worse: Figures, plan: Plan) -> Iterator[Part]:
    yield Part("the printed figure", _figure("printed"), (PATTERN, ARENA, PACKING, OPTIMISER))


MEMORY = Causes("more-memory", _of_memory)
PRINTED_MEMORY = Causes("more-memory", _of_printed_memory)
GPU_MEMORY = Causes("more-memory", _of_gpu_memory)
KEPT = Causes("more-memory", _of_kept)
LOAD = Causes("slower-load", _of_load)
FIRST = Causes("slower-first", _of_first)
LEAK = Causes("leak", _of_leak)
CPU = Causes("more-cpu", _of_cpu)
