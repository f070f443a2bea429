"""Imported as Python starts. Waits for the program to import `onnxruntime`, and then installs the hook."""

import os
import sys

RUNNER = __file__.rsplit("/", 3)[0]


class _Finder:
    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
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
    is_wanted = "ORT_BISECT_REPORTS" in os.environ and "ort_runner.hook" not in sys.modules
    if is_wanted and hasattr(sys.modules["onnxruntime"], "InferenceSession"):
        # Putting the runner's parent folder on the path would expose the tool's own site-packages.
        package = sys.modules["ort_runner"] = type(sys)("ort_runner")
        package.__path__ = [RUNNER]
        __import__("ort_runner.hook").hook.install()


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
