"""Sessions' settings as the shim takes and reports them, and which of anyone's settings are worth reporting."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from ort_common.devices import CPU
from ort_harness.plan import SessionChanges
from ort_harness.runner.common.disabling import DISABLING_ENTRY, SEPARATOR

C_DEFAULTS = {
    "intra_op_num_threads": "0",
    "inter_op_num_threads": "0",
    "enable_cpu_mem_arena": "True",
    "enable_mem_pattern": "True",
    "execution_mode": "ORT_SEQUENTIAL",
    "graph_optimization_level": "ORT_ENABLE_ALL",
}
INCIDENTAL_OPTIONS = (
    "trt_engine_cache_path",
    "user_compute_stream",
    "gpu_external_alloc",
    "gpu_external_free",
    "gpu_external_empty_cache",
)
"""A folder and addresses, which differ between any two candidates or processes."""


class ShimSetting(StrEnum):
    """`Kind` in shim.h."""

    OPTION = "o"
    ENTRY = "e"
    PROVIDER = "p"
    PROVIDER_OPTION = "v"
    LIBRARY = "l"
    LACKING = "-"


def without_incidental(settings: Mapping[str, str]) -> dict[str, str]:
    """A key may start with its stage and its provider."""
    return {key: value for key, value in settings.items() if key.rpartition(".")[2] not in INCIDENTAL_OPTIONS}


def as_shim_lines(changes: SessionChanges) -> str:
    entries = dict(changes.config_entries)
    if changes.disabled_optimizers:
        entries[DISABLING_ENTRY] = SEPARATOR.join(changes.disabled_optimizers)
    own = {f"{name}.{key}": v for name, options in changes.provider_options.items() for key, v in options.items()}
    kinds: dict[ShimSetting, Mapping[str, object]] = {
        ShimSetting.OPTION: changes.session_options,
        ShimSetting.ENTRY: entries,
        ShimSetting.PROVIDER_OPTION: own,
    }
    return "\n".join(f"{kind}{key}\t{value}" for kind, settings in kinds.items() for key, value in settings.items())


def from_shim(noted: list[list[str]]) -> dict[str, Any]:
    """Fields of a `ReportedSession`, from rows of kind, key and value."""
    kinds: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for kind, key, value in noted:
        kinds[kind][key] = value
    options, entries = kinds[ShimSetting.OPTION], kinds[ShimSetting.ENTRY]
    got = tuple(name for name, is_there in kinds[ShimSetting.PROVIDER].items() if is_there)
    own = {key: value for key, value in kinds[ShimSetting.PROVIDER_OPTION].items() if key.startswith(got)}
    by_provider: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, value in own.items():
        provider, _, option = key.partition(".")
        by_provider[provider][option] = value
    return {
        "asked": list(kinds[ShimSetting.PROVIDER]),
        "got": list(dict.fromkeys([*got, CPU.provider])),
        "settings": {"api": "c"} | C_DEFAULTS | options | entries | own,
        "lacking": [f"{key}={value}" for key, value in kinds[ShimSetting.LACKING].items()],
        "chosen": [key for key, default in C_DEFAULTS.items() if options.get(key, default) != default],
        "given": {
            "config_entries": entries,
            "provider_options": by_provider,
            "disabled_optimizers": [],
            "custom_ops": list(kinds[ShimSetting.LIBRARY]),
            "unrecorded": ["DisablePerSessionThreads"] if "use_per_session_threads" in options else [],
        },
    }
