"""Speaks to the shim that C, C++ and Rust programs load. It only notes what it sees, and this makes sense of that."""

import json
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ort_harness.outputs.comparing import Array
from ort_harness.plan import CPU, SessionChanges
from ort_harness.runner.common.call_order import digest_of, rank_of

OPTION, ENTRY, PROVIDER, PROVIDER_OPTION, LIBRARY, LACKING = "oepvl-"
"""The kinds of setting, as in the shim's `shim.h`."""
DEFAULTS = {
    "intra_op_num_threads": "0",
    "inter_op_num_threads": "0",
    "enable_cpu_mem_arena": "True",
    "enable_mem_pattern": "True",
    "execution_mode": "ORT_SEQUENTIAL",
    "graph_optimization_level": "ORT_ENABLE_ALL",
}
_ADDRESSES = (".user_compute_stream", ".gpu_external_alloc", ".gpu_external_free", ".gpu_external_empty_cache")


def change_lines(changes: SessionChanges | None) -> str:
    """For `ORT_BISECT_NATIVE_CHANGES`."""
    if not changes:
        return ""
    entries = dict(changes.config_entries)
    if changes.disabled_optimizers:
        entries["optimization.disable_specified_optimizers"] = ";".join(changes.disabled_optimizers)
    own = {f"{name}.{key}": v for name, options in changes.provider_options.items() for key, v in options.items()}
    kinds: dict[str, dict[str, Any]] = {OPTION: changes.session_options, ENTRY: entries, PROVIDER_OPTION: own}
    return "\n".join(f"{kind}{key}\t{value}" for kind, settings in kinds.items() for key, value in settings.items())


def translate(folder: Path) -> None:
    """Writes the shim's `*.native` files again as `session_reports` reads them."""
    for file in folder.glob("*.native"):
        lines = []
        for line in file.read_bytes().splitlines():
            # A process that was killed may have left half a line.
            with suppress(json.JSONDecodeError):
                told = json.loads(line.decode(errors="surrogateescape"))
                if "native_settings" in told:
                    told |= _facts(told.pop("native_settings"))
                if "native_call" in told:
                    told["kept"] = _kept(told.pop("native_call"))
                lines.append(json.dumps(told))
        file.with_name(f"{file.name}.jsonl").write_text("\n".join(lines))


def _facts(noted: list[list[str]]) -> dict[str, Any]:
    kinds: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for kind, key, value in noted:
        kinds[kind][key] = value
    got = tuple(name for name, is_there in kinds[PROVIDER].items() if is_there)
    own = {key: v for key, v in kinds[PROVIDER_OPTION].items() if key.startswith(got) and not key.endswith(_ADDRESSES)}
    by_provider: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, value in own.items():
        provider, _, option = key.partition(".")
        by_provider[provider][option] = value
    return {
        "asked": list(kinds[PROVIDER]),
        "got": list(dict.fromkeys([*got, CPU])),
        "settings": {"api": "c"} | DEFAULTS | kinds[OPTION] | kinds[ENTRY] | own,
        "lacking": [f"{key}={value}" for key, value in kinds[LACKING].items()],
        "chosen": [key for key, default in DEFAULTS.items() if kinds[OPTION].get(key, default) != default],
        "given": {
            "config_entries": kinds[ENTRY],
            "provider_options": by_provider,
            "disabled_optimizers": [],
            "custom_ops": list(kinds[LIBRARY]),
            "unrecorded": ["DisablePerSessionThreads"] * ("use_per_session_threads" in kinds[OPTION]),
        },
    }


def _kept(call: dict[str, Any]) -> dict[str, Any]:
    """The file holds the inputs, and the outputs if those are what is kept. A bound call has only the latter."""
    path = Path(call.pop("file"))
    sides: defaultdict[str, dict[str, Array]] = defaultdict(dict)
    with path.open("rb") as file:
        while header := file.readline():
            side, name, dtype, shape = json.loads(header.decode(errors="surrogateescape"))
            content = file.read(math.prod(shape) * np.dtype(dtype).itemsize)
            sides[side][name] = np.frombuffer(content, dtype).reshape(shape)
    kept, telling = sides[call.pop("side")], sides["inputs"] or sides["outputs"]
    files = {name: f"{path}.{number}.npy" for number, name in enumerate(kept)}
    for name, array in kept.items():
        np.save(files[name], array)
    return call | {"files": files, "digest": digest_of(telling), "rank": list(rank_of(telling)), "io_binding": False}
