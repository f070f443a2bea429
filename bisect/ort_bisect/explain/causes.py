"""What can lie behind a change in memory, load and the like. Its parts, and the settings to try on each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from ort_bisect.explain.settings import (
    ARENA_OFF,
    NO_ALGORITHM_SEARCH,
    NO_POOLS,
    NO_WEIGHTS,
    ONE_SESSION,
    OPTIMISER_OFF,
    PACKING_OFF,
    PATTERN_OFF,
    SMALL_WORKSPACE,
    SPINNING_OFF,
    TIGHT_GPU_ARENA,
    Setting,
)
from ort_bisect.measure.metric import FigureMetric
from ort_common.sentences import Sentence, named, say
from ort_harness.plan import Plan
from ort_harness.runner.common.decoders import AT_NEW_LENGTHS
from ort_profiles.findings import start_up
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kind import FindingKind
from ort_profiles.findings.kinds import slower_load
from ort_profiles.findings.kinds.measured import LEAK, MORE_CPU, MORE_MEMORY, SLOWER_FIRST

Readings = Mapping[str, float]
"""One process's figures, with those of its stages as `STAGE.load` and `STAGE.first`."""


@dataclass(frozen=True)
class Part:
    """A portion of a metric, and the experiments that suit it."""

    words: Sentence
    value: Callable[[Readings], float]
    settings: tuple[Setting, ...] = ()
    """The narrowest first."""
    otherwise: str = ""
    """The cause, if every setting leaves the gap. Empty if that still leaves several."""
    detail: Callable[[Comparison], Sentence] | None = None
    """What the profiles add."""
    is_resident: bool = False
    """Whether it may be memory that is free already, whoever used it."""


@dataclass(frozen=True)
class Causes:
    kind: FindingKind
    parts: Callable[[Readings, Plan], Iterator[Part]]
    """Is given the readings and the plan of the worse side."""


def _figure(key: str, less: str = "") -> Callable[[Readings], float]:
    return lambda figures: figures.get(key, 0) - figures.get(less, 0)


def _of_memory(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield from _of_gpu_memory(worse, plan)
    of_sessions = (PACKING_OFF, OPTIMISER_OFF, ARENA_OFF, NO_WEIGHTS)
    if "memory_loaded" not in worse:
        yield Part(say("resident memory"), _figure("memory"), (PATTERN_OFF, ARENA_OFF, PACKING_OFF, OPTIMISER_OFF))
        return
    yield Part(say("memory before any model is loaded"), _figure("memory_imported"), otherwise="library")
    yield Part(
        say("memory that loaded sessions hold"),
        _figure("memory_loaded", "memory_imported"),
        of_sessions,
        "graph",
        is_resident=True,
    )
    if worse["memory"] <= worse["memory_loading_peak"]:
        peak = _figure("memory_loading_peak", "memory_loaded")
        yield Part(say("memory that is needed only while loading"), peak, of_sessions, "graph", is_resident=True)
    else:
        running = _figure("memory", "memory_loaded")
        yield Part(
            say("memory that running adds"),
            running,
            (ONE_SESSION, PATTERN_OFF, ARENA_OFF, OPTIMISER_OFF, NO_POOLS),
            is_resident=True,
        )


def _of_gpu_memory(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield Part(say("GPU memory"), _figure("gpu_memory"), (SMALL_WORKSPACE, PATTERN_OFF, TIGHT_GPU_ARENA, OPTIMISER_OFF))


def _of_kept(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield Part(
        say("memory that a closed session's outputs keep alive"), _figure("kept_memory"), (ARENA_OFF,), "outputs"
    )


def _of_load(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield Part(
        say("making the sessions"), _figure("load"), (PACKING_OFF, OPTIMISER_OFF, NO_WEIGHTS), "graph", start_up.loading
    )


def _of_first(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield from _of_load(worse, plan)
    settings = (NO_ALGORITHM_SEARCH, ARENA_OFF, OPTIMISER_OFF)
    for stage in plan.stages:
        first = _figure(f"{stage.name}.first")
        if stage.model:
            yield Part(
                say("the first run of stage {stage}", stage=named(stage.name)),
                first,
                settings,
                detail=start_up.first_run,
            )
        else:
            yield Part(
                say("importing stage {stage}", stage=named(stage.name)),
                _figure(f"{stage.name}.load"),
                otherwise="workload",
            )
            yield Part(say("the first item of stage {stage}", stage=named(stage.name)), first, otherwise="workload")
    if not plan.stages:
        yield Part(say("the time after loading"), _figure("first", "load"), settings, detail=start_up.first_run)


def _of_new_lengths(worse: Readings, plan: Plan) -> Iterator[Part]:
    words = say("a token at a new length")
    yield Part(words, _figure(AT_NEW_LENGTHS), otherwise="shapes", detail=start_up.first_step_at_a_length)


def _of_leak(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield Part(say("memory leaked per item"), _figure("leak"), (PATTERN_OFF, ARENA_OFF, OPTIMISER_OFF, ONE_SESSION))


def _of_cpu(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield Part(say("CPU time per item"), _figure("cpu"), (SPINNING_OFF, NO_POOLS))


def _of_printed_memory(worse: Readings, plan: Plan) -> Iterator[Part]:
    yield Part(say("the printed figure"), _figure("printed"), (PATTERN_OFF, ARENA_OFF, PACKING_OFF, OPTIMISER_OFF))


_BY_SUMMED_FIGURES = {
    ("memory", "gpu_memory"): Causes(MORE_MEMORY, _of_memory),
    ("gpu_memory",): Causes(MORE_MEMORY, _of_gpu_memory),
    ("memory", "gpu_memory", "kept_memory"): Causes(MORE_MEMORY, _of_kept),
    ("leak", "kept_leak"): Causes(MORE_MEMORY, _of_kept),
    ("leak",): Causes(LEAK, _of_leak),
    ("load",): Causes(slower_load.KIND, _of_load),
    ("first",): Causes(SLOWER_FIRST, _of_first),
    (AT_NEW_LENGTHS,): Causes(SLOWER_FIRST, _of_new_lengths),
    ("cpu",): Causes(MORE_CPU, _of_cpu),
}


def causes_of(metric: FigureMetric) -> Causes | None:
    """None for a metric that only profiles explain."""
    if metric.is_printed and metric.is_growth and not metric.higher_is_better:
        return Causes(MORE_MEMORY, _of_printed_memory)
    return _BY_SUMMED_FIGURES.get(metric.summed_keys)
