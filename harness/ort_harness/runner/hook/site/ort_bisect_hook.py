"""Imported as Python starts. Waits for the program to import `onnxruntime`, and then installs the hook."""

import os
import sys

RUNNER = __file__.rsplit(os.sep, 3)[0]
VARIABLES_FILE = "hook-variables"
GENAI_EXTENSION = "onnxruntime_genai.onnxruntime_genai"
TOLD = {name: value for name, value in os.environ.items() if name.startswith("ORT_BISECT_")}


class _Finder:
    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name == GENAI_EXTENSION and "ORT_BISECT_SHIM" in TOLD:
            # Its package has just set this to the library in ONNX Runtime's wheel, which the extension will open.
            os.environ["ORT_LIB_PATH"] = TOLD["ORT_BISECT_SHIM"]
        if name != "onnxruntime" or self.is_searching:
            return None
        from importlib.util import find_spec

        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_hook(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                _install()

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _install() -> None:
    if "ort_runner.hook" in sys.modules or not hasattr(sys.modules.get("onnxruntime"), "InferenceSession"):
        return
    try:
        if "ORT_BISECT_REPORTS" not in TOLD:
            TOLD.update(_told_to_an_ancestor())
        if "ORT_BISECT_REPORTS" in TOLD:
            # Putting the runner's parent folder on the path would expose the tool's own site-packages.
            package = sys.modules["ort_runner"] = type(sys)("ort_runner")
            package.__path__ = [RUNNER]
            __import__("ort_runner.hook").hook.install()
    except Exception:
        # The parent sees in the loader's log that this process went unwatched.
        return


def _told_to_an_ancestor() -> "dict[str, str]":
    """For a child that was given none of its parent's variables, on Linux. The runner's last argument is its folder."""
    pid = "self"
    while (pid := _read(f"/proc/{pid}/stat").rpartition(")")[2].split()[1]) != "0":
        folder = _read(f"/proc/{pid}/cmdline").rstrip("\0").rpartition("\0")[2]
        if folder.startswith("/") and os.access(f"{folder}/{VARIABLES_FILE}", os.R_OK):
            return dict(each.split("=", 1) for each in _read(f"{folder}/{VARIABLES_FILE}").split("\0"))
    return {}


def _read(path: str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        return os.fsdecode(file.read())


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
