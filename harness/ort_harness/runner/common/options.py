"""Sets a session's options, and reads back those in effect."""

from __future__ import annotations

from typing import Any

import onnxruntime as ort

ENUMS = {
    "execution_mode": "ExecutionMode",
    "execution_order": "ExecutionOrder",
    "graph_optimization_level": "GraphOptimizationLevel",
}
REPORTED_OPTIONS = (
    "intra_op_num_threads",
    "inter_op_num_threads",
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "use_deterministic_compute",
)


def set_options(options: Any, plan: dict[str, Any]) -> list[str]:
    """Sets the plan's `session_options` and `config_entries`. Returns the options that this release lacks."""
    lacking = []
    for key, value in plan["session_options"].items():
        try:
            setattr(options, key, getattr(getattr(ort, ENUMS[key]), value) if key in ENUMS else value)
        except AttributeError:
            lacking.append(f"{key}={value}")
    for key, value in plan["config_entries"].items():
        options.add_session_config_entry(key, value)
    return lacking


def as_text(options: Any) -> dict[str, str]:
    """The reported options by name. An enum's value is its member's name."""
    keys = [key for key in (*REPORTED_OPTIONS, *ENUMS) if hasattr(options, key)]
    return {key: str(getattr(options, key)).rpartition(".")[2] for key in keys}


def settings_in_effect(session: Any, plan: dict[str, Any]) -> dict[str, str]:
    """A session cannot list its `config_entries` and `disabled_optimizers`, so those come from the plan."""
    native = session._sess  # A subclass may override any method.
    found = as_text(native.session_options)
    found["disabled_optimizers"] = ",".join(sorted(plan["disabled_optimizers"])) or "none"
    found.update(plan["config_entries"])
    for provider, values in native.get_provider_options().items():
        found.update({f"{provider}.{key}": value for key, value in values.items()})
    return found
