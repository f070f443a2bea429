"""A setting as the keys of a workload file, and as lines for the user's own C program."""

from collections.abc import Iterator
from typing import Any

from ort_common.devices import BY_PROVIDER
from ort_harness.plan import SessionChanges
from ort_harness.process.measure import Measurement
from ort_harness.runner.common.disabling import DISABLING_ENTRY, SEPARATOR
from ort_harness.workload.session_code import as_literals

C_SETTERS = {
    "intra_op_num_threads": "SetIntraOpNumThreads",
    "inter_op_num_threads": "SetInterOpNumThreads",
    "execution_mode": "SetSessionExecutionMode",
    "graph_optimization_level": "SetSessionGraphOptimizationLevel",
}
C_SWITCHES = {"enable_cpu_mem_arena": "CpuMemArena", "enable_mem_pattern": "MemPattern"}


def is_native(ran: Measurement) -> bool:
    return any(key.endswith(".api") and value == "c" for key, value in ran.settings.items())


def as_workload_keys(changes: SessionChanges) -> dict[str, Any]:
    keys = {
        "disabled_optimizers": changes.disabled_optimizers,
        "session_options": changes.session_options,
        "config": changes.config_entries,
        "provider_options": changes.provider_options,
    }
    return {key: value for key, value in keys.items() if value}


def as_c(changes: SessionChanges) -> str:
    return "\n".join(f"api->{call};" for call in _c_calls(changes))


def _c_calls(changes: SessionChanges) -> Iterator[str]:
    for key, value in changes.session_options.items():
        if key in C_SWITCHES:
            yield f"{'Enable' if value else 'Disable'}{C_SWITCHES[key]}(options)"
        elif key in C_SETTERS:
            yield f"{C_SETTERS[key]}(options, {value})"
    optimisers = {DISABLING_ENTRY: SEPARATOR.join(changes.disabled_optimizers)} if changes.disabled_optimizers else {}
    for entry in (changes.config_entries | optimisers).items():
        yield f"AddSessionConfigEntry(options, {as_literals(*entry)})"
    for provider, options in changes.provider_options.items():
        name = BY_PROVIDER[provider].c_name if provider in BY_PROVIDER else provider.removesuffix("ExecutionProvider")
        keys, values = (f"(const char*[]){{{as_literals(*each)}}}" for each in (options, options.values()))
        yield f"Update{name}ProviderOptions({name.lower()}_options, {keys}, {values}, {len(options)})"
