"""The two kinds of stage. Each takes the tensors that earlier stages made for one item, and adds its own."""

from __future__ import annotations

import copy
import importlib.util
import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from .inputs import later_data_sets, make_input
from .pipeline import StageFailed
from .sessions import open_session


def to_host(value: Any) -> Any:
    if not isinstance(value, ort.OrtValue):
        return value
    return value.numpy() if value.is_tensor() else None


class ModelStage:
    hands_on = True
    """Whether anyone reads its outputs. Fetching them costs a few percent of a small model's time."""

    def __init__(self, plan: dict[str, Any], job: dict[str, Any], profile_prefix: Path | None) -> None:
        self.plan = plan
        later = later_data_sets(plan["inputs"])
        self.data_sets = 1 + len(later)
        self.waiting_bytes = sum(array.nbytes for arrays in later for array in arrays.values())
        """The memory of the test-data sets that wait for their turn."""
        self.session, self.load_ns, self.lacking = open_session(plan, job, profile_prefix)
        self._own = {each["name"]: make_input(each) for each in plan["inputs"] if each["file"] or each["generated"]}
        self._sets = [self._own, *({**self._own, **arrays} for arrays in later)]
        self._turns = itertools.cycle(self._sets)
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
        self._own = next(self._turns)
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

    def vary_inputs(self, variant: int) -> None:
        for each in self.plan["inputs"]:
            if each["generated"]:
                values = make_input(each, variant)
                for inputs in self._sets:
                    inputs[each["name"]] = values

    @property
    def replays_cuda_graph(self) -> bool:
        """It then works only on the buffers that the graph was captured with."""
        options = (pair for each in self.plan["provider_options"].values() for pair in each.items())
        return any("cuda_graph" in key and value in ("1", "True") for key, value in options)

    def host_feeds(self, item: dict[str, dict[str, Any]]) -> dict[str, Any]:
        return {name: to_host(value) for name, value in self._feeds(item).items()}

    @contextmanager
    def plain_run(self, item: dict[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """The last item again, as most programs run it: by `session.run`, from buffers that are then used anew."""
        if self.replays_cuda_graph:
            yield {}
            return
        feeds = copy.deepcopy(self.host_feeds(item))
        try:
            outputs = self.session.run(None, feeds)
        except Exception as error:
            raise StageFailed(self.plan["name"], error) from None
        yield dict(zip(self.plan["outputs"], outputs))
        for buffer in feeds.values():
            if isinstance(buffer, np.ndarray) and buffer.dtype.kind in "biuf":
                buffer[...] = buffer == 0

    def close(self) -> None:
        self.session = self._binding = None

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
    load_ns = waiting_bytes = 0
    data_sets = 1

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
