"""The two kinds of stage. Each takes the tensors that earlier stages made for one item, and adds its own."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from .sessions import open_session


def to_host(value: Any) -> Any:
    if not isinstance(value, ort.OrtValue):
        return value
    return value.numpy() if value.is_tensor() else None


def make_input(plan: dict[str, Any]) -> Any:
    if plan["file"]:
        return np.load(plan["file"])
    made = plan["generated"]
    random, dtype, shape = np.random.RandomState(made["seed"]), made["dtype"], made["shape"]
    if dtype.startswith("float"):
        return np.asarray(random.uniform(made["low"], made["high"], shape), dtype)
    whole = random.randint(int(made["low"]), int(made["high"]) + 1, shape, dtype if "int" in dtype else "int64")
    return np.asarray(whole).astype(dtype)


class ModelStage:
    hands_on = True
    """Whether anyone reads its outputs. Fetching them costs a few percent of a small model's time."""

    def __init__(self, plan: dict[str, Any], job: dict[str, Any], profile_prefix: Path | None) -> None:
        self.plan = plan
        self.session, self.load_ns, self.lacking = open_session(plan, job, profile_prefix)
        self._own = {each["name"]: make_input(each) for each in plan["inputs"] if each["file"] or each["generated"]}
        self._wired = [each for each in plan["inputs"] if each["from_stage"]]
        self._binding = self.session.io_binding() if plan["io_binding"] else None
        provider = self.session.get_providers()[0]
        on_gpu = provider in ("CUDAExecutionProvider", "TensorrtExecutionProvider")
        gpu = int(plan["provider_options"].get(provider, {}).get("device_id", 0))
        self._outputs = [
            (name, "cuda", gpu) if on_gpu and name in plan["device_outputs"] else (name, "cpu", 0)
            for name in plan["outputs"]
        ]

    def __call__(self, item: dict[str, dict[str, Any]]) -> dict[str, Any]:
        feeds = self._feeds(item) if self._wired else self._own
        binding = self._binding
        if binding is None:
            values = self.session.run(None, {name: to_host(value) for name, value in feeds.items()})
            return dict(zip(self.plan["outputs"], values))
        for name, value in feeds.items():
            if isinstance(value, ort.OrtValue):
                binding.bind_ortvalue_input(name, value)
            else:
                binding.bind_cpu_input(name, value)
        # Bound anew for each item, or ONNX Runtime would overwrite the buffers that the next stage is reading.
        for output in self._outputs:
            binding.bind_output(*output)
        self.session.run_with_iobinding(binding)
        if not self.hands_on:
            return {}
        outputs = dict(zip(self.plan["outputs"], binding.get_outputs()))
        # Some releases return references into the binding, so each item keeps its own.
        self._binding = self.session.io_binding()
        return outputs

    def _feeds(self, item: dict[str, dict[str, Any]]) -> dict[str, Any]:
        feeds = dict(self._own)
        for position, each in enumerate(self._wired):
            name, offered = each["name"], item[each["from_stage"]]
            wanted = each["from_output"]
            if wanted is None:
                by_name = any(other["name"] in offered for other in self._wired)
                wanted = name if by_name or position >= len(offered) else list(offered)[position]
            if wanted in offered:
                feeds[name] = offered[wanted]
            elif name not in feeds:
                raise LookupError(f"stage '{each['from_stage']}' gave no '{wanted}', only {list(offered)}")
        return feeds


class FunctionStage:
    """Calls `function(inputs)` with the previous stage's outputs by name, as numpy arrays."""

    session = None
    load_ns = 0

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.lacking: list[str] = []
        file, _, name = plan["function"].rpartition(":")
        sys.path.insert(0, str(Path(file).parent))
        spec = importlib.util.spec_from_file_location(f"stage_{Path(file).stem}", file)
        if spec is None or spec.loader is None:
            raise ImportError(f"{file} is not a Python file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self._function = getattr(module, name)

    def __call__(self, item: dict[str, dict[str, Any]]) -> dict[str, Any]:
        previous = next(reversed(item.values()), {})
        given = self._function({name: to_host(value) for name, value in previous.items()})
        if given is None or isinstance(given, dict):
            return given or {}
        return {str(index): value for index, value in enumerate(given if isinstance(given, tuple) else [given])}
