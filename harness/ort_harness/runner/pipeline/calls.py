"""The three ways to call a session. One object serves one thread at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime as ort

from ..common.values import as_feed, to_host


class PlainCall:
    def __init__(self, session: Any, outputs: list[str]) -> None:
        self._session, self._outputs = session, outputs

    def __call__(self, feeds: dict[str, Any], hands_on: bool) -> dict[str, Any]:
        # A decoder's step has dozens of feeds, and they seldom need converting.
        if ort.OrtValue in map(type, feeds.values()):
            feeds = {name: as_feed(value) for name, value in feeds.items()}
        return dict(zip(self._outputs, self._session.run(None, feeds)))


class BoundCall:
    def __init__(self, session: Any, outputs: list[tuple[str, str, int]]) -> None:
        """Each output has its name, and the kind and number of its device."""
        self._session, self._outputs, self._binding = session, outputs, session.io_binding()
        self._names = [name for name, _, _ in outputs]

    def __call__(self, feeds: dict[str, Any], hands_on: bool) -> dict[str, Any]:
        binding = self._binding
        for name, value in feeds.items():
            if isinstance(value, ort.OrtValue):
                binding.bind_ortvalue_input(name, value)
            else:
                binding.bind_cpu_input(name, value)
        # Bound anew for each item, or ONNX Runtime would overwrite the buffers that the next stage is reading.
        for output in self._outputs:
            binding.bind_output(*output)
        self._session.run_with_iobinding(binding)
        if not hands_on:
            return {}
        # Some releases return references into the binding, so each item keeps its own.
        self._binding = self._session.io_binding()
        return dict(zip(self._names, binding.get_outputs()))


class GraphCall:
    """A CUDA graph replays onto the addresses that it was captured with, so values are copied in and out of those."""

    def __init__(self, session: Any, outputs: list[str], device: tuple[str, int], *, outputs_stay: bool) -> None:
        self._session, self._outputs, self._device, self._binding = session, outputs, device, session.io_binding()
        self._outputs_stay = outputs_stay
        self._inputs: dict[str, Any] = {}
        self._last_feeds: dict[str, Any] = {}
        # The first run allocates them, and they stay bound.
        for name in outputs:
            self._binding.bind_output(name, *device)

    def __call__(self, feeds: dict[str, Any], hands_on: bool) -> dict[str, Any]:
        for name, value in feeds.items():
            if not (isinstance(value, ort.OrtValue) and value is self._last_feeds.get(name)):
                self._upload(name, np.asarray(to_host(value), order="C"))
        self._last_feeds = dict(feeds)
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()
        if self._outputs_stay and not hands_on:
            return {}
        return dict(zip(self._outputs, self._binding.copy_outputs_to_cpu()))

    def _upload(self, name: str, array: Any) -> None:
        buffer = self._inputs.get(name)
        if buffer is None:
            self._inputs[name] = ort.OrtValue.ortvalue_from_numpy(array, *self._device)
            self._binding.bind_ortvalue_input(name, self._inputs[name])
        elif buffer.shape() == list(array.shape):
            buffer.update_inplace(array)
        else:
            raise ValueError(
                f"input '{name}' went from the shape {buffer.shape()} to {list(array.shape)}, and a CUDA graph replays "
                "only one. Give it one shape, or turn the CUDA graph off"
            )
