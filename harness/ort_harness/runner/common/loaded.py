"""Lists the libraries that a process loads, in `loader.PID`. Linux's loader does that itself, and in these words."""

from __future__ import annotations

import os
import sys

from .system import append_to_file, real

EXTENSIONS = ("onnxruntime_pybind11_state", "onnx_cpp2py_export")
"""Those of ONNX Runtime and of the package `onnx`."""


def loader_variables(folder: object) -> dict[str, str]:
    """They make Linux's loader write the list."""
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{folder}/loader"} if sys.platform == "linux" else {}


def list_extensions(folder: object) -> None:
    """On other systems, lists `EXTENSIONS`: those that are imported now by their file, and later ones by their name."""

    def note(name: str, file: str) -> None:
        if name.endswith(EXTENSIONS):
            append_to_file(f"{folder}/loader.{real.getpid()}", os.fsencode(f"{real.getpid()}: calling init: {file}\n"))

    class Watcher:
        def find_spec(self, name: str, path: object = None, target: object = None) -> None:
            note(name, name)

    if sys.platform != "linux":
        for name in [name for name in list(sys.modules) if name.endswith(EXTENSIONS)]:
            note(name, getattr(sys.modules[name], "__file__", name).replace(os.sep, "/"))
        sys.meta_path.insert(0, Watcher())
