"""A setting as the keys of a workload file, and as lines for the user's own program."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ort_common.devices import BY_PROVIDER
from ort_harness.plan import SessionChanges
from ort_harness.process.measure import Measurement
from ort_harness.runner.common.disabling import DISABLING_ENTRY, SEPARATOR

PYTHON_ENUMS = {
    "execution_mode": "ExecutionMode",
    "execution_order": "ExecutionOrder",
    "graph_optimization_level": "GraphOptimizationLevel",
}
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


def as_python(changes: SessionChanges, providers: Sequence[str]) -> str:
    lines = [
        f"options.{key} = " + (f"onnxruntime.{PYTHON_ENUMS[key]}.{value}" if key in PYTHON_ENUMS else f"{value}")
        for key, value in changes.session_options.items()
    ]
    lines += [f"options.add_session_config_entry({_texts(*entry)})" for entry in changes.config_entries.items()]
    arguments = ["model", "options"] if lines else ["model"]
    options = changes.provider_options
    chosen = [f"({_texts(name, options[name])})" if name in options else _texts(name) for name in providers]
    arguments.append(f"providers=[{', '.join(chosen)}]")
    if changes.disabled_optimizers:
        arguments.append(f"disabled_optimizers={_texts(changes.disabled_optimizers)}")
    call = f"session = onnxruntime.InferenceSession({', '.join(arguments)})"
    return "\n".join(["options = onnxruntime.SessionOptions()", *lines, call]) if lines else call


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
        yield f"AddSessionConfigEntry(options, {_texts(*entry)})"
    for provider, options in changes.provider_options.items():
        name = BY_PROVIDER[provider].c_name if provider in BY_PROVIDER else provider.removesuffix("ExecutionProvider")
        keys, values = (f"(const char*[]){{{_texts(*each)}}}" for each in (options, options.values()))
        yield f"Update{name}ProviderOptions({name.lower()}_options, {keys}, {values}, {len(options)})"


def _texts(*values: object) -> str:
    return ", ".join(map(json.dumps, values))
