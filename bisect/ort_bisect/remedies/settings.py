"""The settings that are worth an experiment, given those that the bad side ran with."""

from collections.abc import Collection, Iterator, Mapping

from ort_bisect.explain import settings
from ort_bisect.explain.settings import LEVEL, MODE, THREADS, Setting
from ort_common.devices import DEVICES, OptionChoices
from ort_common.sentences import public, say
from ort_harness.plan import SessionChanges

LEVELS = {
    "ORT_ENABLE_EXTENDED": say("optimisation extended"),
    "ORT_ENABLE_BASIC": say("optimisation basic"),
    "ORT_DISABLE_ALL": settings.OPTIMISER_OFF.words,
}
"""Highest first."""

InEffect = Mapping[str, str]
"""A process's settings, by stage and name."""


def of_scheduling(in_effect: InEffect) -> Iterator[Setting]:
    """Those that decide what runs beside what."""
    for device in DEVICES.values():
        yield from _other_choices(in_effect, device.provider, device.stream_options)
    threads = max(int(count) or int(in_effect.get("cpus", 2)) for count in _values(in_effect, THREADS, "0"))
    is_parallel = "ORT_PARALLEL" in _values(in_effect, MODE)
    yield from map(settings.threads, sorted({1, max(threads // 2, 1)} - {threads}, reverse=True))
    if threads > 1 or is_parallel:
        is_off = _values(in_effect, "session.intra_op.allow_spinning") == {"0"}
        yield settings.SPINNING_ON if is_off else settings.SPINNING_OFF
    mode = "sequential" if is_parallel else "parallel"
    yield Setting(say("{mode} execution", mode=public(mode)), SessionChanges({MODE: f"ORT_{mode.upper()}"}))


def of_operators(in_effect: InEffect, operators: Collection[str]) -> Iterator[Setting]:
    """Those that reach only some operators. All of them, if it is not known which `operators` run."""
    for device in DEVICES.values():
        for part, choices in device.operator_options.items():
            if not operators or any(part in each for each in operators):
                yield from _other_choices(in_effect, device.provider, choices)


def of_kernels_and_memory(in_effect: InEffect) -> Iterator[Setting]:
    for device in DEVICES.values():
        yield from _other_choices(in_effect, device.provider, device.kernel_options)
    yield settings.ARENA_ON if _values(in_effect, "enable_cpu_mem_arena") == {"False"} else settings.ARENA_OFF
    yield settings.PATTERN_ON if _values(in_effect, "enable_mem_pattern") == {"False"} else settings.PATTERN_OFF
    yield settings.PACKING_OFF


def _other_choices(in_effect: InEffect, provider: str, choices: OptionChoices) -> Iterator[Setting]:
    """The other values of the options that this release has."""
    for key, values in choices.items():
        if now := _values(in_effect, f"{provider}.{key}"):
            yield from (settings.provider_option(provider, key, value) for value in values if now != {value})


def lower_levels(in_effect: InEffect) -> list[Setting]:
    """Highest first."""
    order, now = list(LEVELS), _values(in_effect, LEVEL, "ORT_ENABLE_ALL")
    start = min(order.index(level) + 1 if level in order else 0 for level in now)
    return [Setting(LEVELS[level], SessionChanges({LEVEL: level})) for level in order[start:]]


def _values(in_effect: InEffect, key: str, *unreported: str) -> set[str]:
    return {value for name, value in in_effect.items() if name.endswith(f".{key}")} or set(unreported)
