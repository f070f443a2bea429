"""The Python lines that make a session with some settings."""

import json
from collections.abc import Sequence

from ort_harness.plan import SessionChanges

PYTHON_ENUMS = {
    "execution_mode": "ExecutionMode",
    "execution_order": "ExecutionOrder",
    "graph_optimization_level": "GraphOptimizationLevel",
}


def as_python(changes: SessionChanges, providers: Sequence[str]) -> str:
    lines = [
        f"options.{key} = " + (f"onnxruntime.{PYTHON_ENUMS[key]}.{value}" if key in PYTHON_ENUMS else f"{value}")
        for key, value in changes.session_options.items()
    ]
    lines += [f"options.add_session_config_entry({as_literals(*entry)})" for entry in changes.config_entries.items()]
    arguments = ["model", "options"] if lines else ["model"]
    options = changes.provider_options
    chosen = [f"({as_literals(name, options[name])})" if name in options else as_literals(name) for name in providers]
    arguments.append(f"providers=[{', '.join(chosen)}]")
    if changes.disabled_optimizers:
        arguments.append(f"disabled_optimizers={as_literals(changes.disabled_optimizers)}")
    call = f"session = onnxruntime.InferenceSession({', '.join(arguments)})"
    return "\n".join(["options = onnxruntime.SessionOptions()", *lines, call]) if lines else call


def as_literals(*values: object) -> str:
    return ", ".join(map(json.dumps, values))
