"""The settings that are worth an experiment, given those that the bad side ran with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from ort_bisect.measure import causes
from ort_bisect.measure.trial import Trial
from ort_harness.plan import CUDA, TENSORRT, SessionChanges
from ort_harness.workload.session_changes import laid_over

THREADS, LEVEL, MODE = "intra_op_num_threads", "graph_optimization_level", "execution_mode"
SPINNING = "session.intra_op.allow_spinning"
LEVELS = {"ORT_ENABLE_EXTENDED": "extended", "ORT_ENABLE_BASIC": "basic", "ORT_DISABLE_ALL": "off"}
"""Highest first."""
FLAG = ("0", "1")
STREAM_OPTIONS = {CUDA: {"do_copy_in_default_stream": FLAG, "use_ep_level_unified_stream": FLAG}}
KERNEL_OPTIONS = {
    CUDA: {
        "cudnn_conv_use_max_workspace": FLAG,
        "cudnn_conv_algo_search": ("EXHAUSTIVE", "HEURISTIC"),
        "use_tf32": FLAG,
        "prefer_nhwc": FLAG,
        "cudnn_conv1d_pad_to_nc1d": FLAG,
        "fuse_conv_bias": FLAG,
        "arena_extend_strategy": ("kNextPowerOfTwo", "kSameAsRequested"),
    },
    TENSORRT: {"trt_builder_optimization_level": ("3", "5"), "trt_context_memory_sharing_enable": FLAG},
}


@dataclass(frozen=True, eq=False)
class Setting:
    words: str
    """They follow `with`: `the arena off`."""
    changes: SessionChanges
    stages: tuple[str, ...] = ()
    """Those that get it, if not all."""
    may_help_good: bool = True

    def on(self, trial: Trial) -> Trial:
        return trial.with_settings(self.changes, f" (with {self.words})", self.stages)


def together(settings: Sequence[Setting]) -> Setting:
    stages = [each.stages for each in settings]
    return Setting(
        " and ".join(each.words for each in settings),
        reduce(laid_over, (each.changes for each in settings)),
        tuple(dict.fromkeys(name for each in stages for name in each)) if all(stages) else (),
        any(each.may_help_good for each in settings),
    )


def without_optimisers(names: Sequence[str], words: str = "", *, may_help_good: bool = True) -> Setting:
    changes = SessionChanges(disabled_optimizers=list(names))
    return Setting(words or f"{' and '.join(names)} off", changes, may_help_good=may_help_good)


def provider_option(provider: str, key: str, value: str) -> SessionChanges:
    """TensorRT reports its flags as 1 and 0, and takes them as words."""
    is_word = provider == TENSORRT and value in FLAG and key.endswith(("_enable", "_subgraphs", "_fallback"))
    return SessionChanges(provider_options={provider: {key: str(value == "1") if is_word else value}})


def of_scheduling(in_effect: Mapping[str, str]) -> Iterator[Setting]:
    """What runs beside what. `in_effect` are a process's settings, by stage and name."""
    yield from _other_choices(in_effect, STREAM_OPTIONS)
    threads = {int(count) or int(in_effect.get("cpus", 2)) for count in _values(in_effect, THREADS, "0")}
    is_parallel = "ORT_PARALLEL" in _values(in_effect, MODE)
    for count in sorted({1, max(threads) // 2 or 1} - {max(threads)}, reverse=True):
        yield Setting(f"{count} thread{'s' * (count > 1)}", SessionChanges({THREADS: count}))
    if (max(threads) > 1 or is_parallel) and _values(in_effect, SPINNING) == {"0"}:
        spinning = dict.fromkeys(causes.SPINNING.changes.config_entries, "1")
        yield Setting("spinning on", SessionChanges(config_entries=spinning))
    elif max(threads) > 1 or is_parallel:
        yield Setting(causes.SPINNING.words, causes.SPINNING.changes)
    mode = "sequential" if is_parallel else "parallel"
    yield Setting(f"{mode} execution", SessionChanges({MODE: f"ORT_{mode.upper()}"}))


def of_kernels_and_memory(in_effect: Mapping[str, str]) -> Iterator[Setting]:
    yield from _other_choices(in_effect, KERNEL_OPTIONS)
    for key, what in {"enable_cpu_mem_arena": "the arena", "enable_mem_pattern": "the memory pattern"}.items():
        is_off = _values(in_effect, key) == {"False"}
        yield Setting(f"{what} {'on' if is_off else 'off'}", SessionChanges({key: is_off}))
    yield Setting(causes.PACKING.words, causes.PACKING.changes)


def _other_choices(
    in_effect: Mapping[str, str], options: Mapping[str, Mapping[str, Sequence[str]]]
) -> Iterator[Setting]:
    """Of the options that this release has."""
    for provider, choices in options.items():
        for key, values in choices.items():
            now = _values(in_effect, f"{provider}.{key}")
            for value in (value for value in values if now and now != {value}):
                yield Setting(f"{key}={value}", provider_option(provider, key, value))


def lower_levels(in_effect: Mapping[str, str]) -> list[Setting]:
    """Highest first."""
    order, now = list(LEVELS), _values(in_effect, LEVEL, "ORT_ENABLE_ALL")
    start = min(order.index(level) + 1 if level in order else 0 for level in now)
    return [Setting(f"optimisation {LEVELS[level]}", SessionChanges({LEVEL: level})) for level in order[start:]]


def _values(in_effect: Mapping[str, str], key: str, *unreported: str) -> set[str]:
    return {value for name, value in in_effect.items() if name.endswith(f".{key}")} or set(unreported)
