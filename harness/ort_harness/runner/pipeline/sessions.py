"""Opens a stage's session, and reads back what it really got."""

from __future__ import annotations

import importlib
import mmap
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import onnxruntime as ort

from ..common.disabling import disabled_by_entry
from ..common.options import set_options, settings_in_effect
from ..common.system import native


def share_thread_pool(sizes: list[int]) -> list[str]:
    """Returns what this release lacks."""
    if not hasattr(ort, "set_global_thread_pool_sizes"):
        return ["global_thread_pool"]
    ort.set_global_thread_pool_sizes(*sizes)
    return []


def open_session(plan: dict[str, Any], job: dict[str, Any], profile_prefix: Path | None) -> tuple[Any, int, list[str]]:
    """The session, the time that it took to create, and the options that this release lacks."""
    options = ort.SessionOptions()
    lacking = set_options(options, plan)
    for library in (library for entry in plan["custom_ops"] for library in _custom_op_libraries(entry)):
        options.register_custom_ops_library(str(library))
    if job["plan"]["global_thread_pool"] and hasattr(ort, "set_global_thread_pool_sizes"):
        options.use_per_session_threads = False
    if profile_prefix:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_prefix)
    provider_options = [dict(plan["provider_options"].get(name, {})) for name in plan["providers"]]
    disabled = {*plan["disabled_optimizers"], *disabled_by_entry(plan["config_entries"], ort.__version__)}

    start = time.perf_counter_ns()
    session = ort.InferenceSession(
        plan["model"], options, plan["providers"], provider_options, disabled_optimizers=disabled
    )
    load_ns = time.perf_counter_ns() - start
    # Otherwise a failed run would silently go on with another provider.
    session.disable_fallback()
    return session, load_ns, lacking


@lru_cache(maxsize=None)
def _custom_op_libraries(entry: str) -> list[Path]:
    """`entry` is a library's path, or the import name of a package that holds some."""
    if Path(entry).is_absolute():
        return [Path(entry)]
    folders = getattr(importlib.import_module(entry), "__path__", [])
    files = sorted(file for folder in folders for file in _libraries_in(Path(folder)))
    libraries = [file for file in files if _names_in(file, ["\0RegisterCustomOps\0"])]
    if not libraries:
        raise ImportError(
            f"the package {entry} holds no library of custom operators. Give `custom_ops` the path of one"
        )
    return libraries


def _libraries_in(folder: Path) -> list[Path]:
    return [file for pattern in native.LIBRARIES for file in folder.rglob(pattern)]


def _names_in(library: Path, names: list[str]) -> list[str]:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        return [name for name in names if image.find(name.encode()) >= 0]


def ignored_options(plan: dict[str, Any], session: Any) -> list[str]:
    """The keys that ONNX Runtime accepted without a word, although none of its libraries holds their name."""
    keys = list(plan["config_entries"])
    for provider, taken in session.get_provider_options().items():
        keys += [key for key in plan["provider_options"].get(provider, {}) if key not in taken]
    for library in _libraries_in(Path(ort.__file__).parent / "capi") if keys else ():
        known = _names_in(library, keys)
        keys = [key for key in keys if key not in known]
    return keys


def settings(plan: dict[str, Any], session: Any) -> dict[str, str]:
    found = {key: str(plan[key]) for key in ("io_binding", "callers")}
    found["reload_every"] = str(plan["reload_every"] or "never")
    found.update(settings_in_effect(session, plan))
    return {f"{plan['name']}.{key}": value for key, value in found.items()}
