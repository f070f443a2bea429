"""The two kinds of stage. Each takes what earlier stages made for one item, and adds its own."""

from __future__ import annotations

import copy
import importlib.util
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from ..common.values import NARROW_TYPES, as_feed, to_host
from .calls import BoundCall, GraphCall, PlainCall
from .feedback import Decoding, Stream
from .inputs import OwnInputs, padding_in
from .nvidia import replays_cuda_graph
from .sessions import open_session
from .threads import Item, StageFailed


class RunningStage:
    """A stage inside the measured process. Several threads may call it at the same time."""

    plan: dict[str, Any]
    load_ns: int
    session: Any = None
    on_gpu = False
    decoding: Decoding | None = None
    hands_on = True
    """Whether anyone reads its outputs. Fetching them costs a few percent of a small model's time."""
    input_sets = 1
    """The number of items in a row that hold the whole mix of its inputs."""
    waiting_bytes = 0
    """The memory of the inputs that wait for their turn."""

    @property
    def cycles(self) -> list[int]:
        """The periods, in items, of its inputs and its reloads."""
        return [self.input_sets]

    def repeat_one_pass(self) -> None:
        """From now on, feed only the first pass of inputs, so that no new shape comes up."""

    def close(self) -> None:
        pass


class ModelStage(RunningStage):
    def __init__(self, plan: dict[str, Any], job: dict[str, Any], profile_prefix: Path | None) -> None:
        self.plan, self._job, self._profile_prefix = plan, job, profile_prefix
        self._profiles: list[dict[str, Any]] = []
        self._idle_calls: list[Any] = []
        self._runs, self._reloading = 0, threading.Lock()
        self.reload_ns = self.reloads = 0
        self.load_ns = self._open()
        self._own = OwnInputs(plan["inputs"], few_sizes=bool(profile_prefix))
        self._turns, self.input_sets = self._own.items, self._own.pass_length
        self.waiting_bytes = self._own.waiting_bytes
        self._wired = [each for each in plan["inputs"] if each["from_stage"]]

        provider = self.session.get_providers()[0]
        options = plan["provider_options"].get(provider, {})
        self.on_gpu = provider in job["device_types"]
        narrow = {output.name for output in self.session.get_outputs() if output.type in NARROW_TYPES}
        self._has_narrow_outputs = bool(narrow)
        is_judged = bool(job["inspect"] and job["effort"]["checked_items"])
        # What numpy has no type for can be read only from the host's memory.
        unreadable = narrow if is_judged else set()
        state = plan["decoder"]["cache"] if plan["decoder"] else plan["state"].values()
        self._device_outputs = {*plan["device_outputs"], *state} - unreadable if self.on_gpu else set()
        self._device_inputs = plan["device_inputs"] if self.on_gpu else []
        self._gpu = job["device_types"].get(provider), int(options.get("device_id", 0))
        self.replays_cuda_graph = replays_cuda_graph(options)
        self._feedback: Decoding | Stream | None = None
        if plan["decoder"]:
            gpu = self._gpu if self.on_gpu and plan["io_binding"] else None
            without_waits = job["effort"]["without_waits"] and not self.on_gpu
            self._feedback = self.decoding = Decoding(plan, gpu, without_waits=without_waits, is_judged=is_judged)
        elif plan["state"]:
            self._feedback = Stream(plan["state"], self.input_sets)

    @property
    def cycles(self) -> list[int]:
        return [self.input_sets, self.plan["reload_every"] or 1]

    def __call__(self, item: Item) -> dict[str, Any]:
        session, idle = self._next_session() if self.plan["reload_every"] else (self.session, self._idle_calls)
        try:
            call = idle.pop()
        except IndexError:
            call = self._new_call(session)
        if self._feedback:
            outputs = self._feedback(call, self._feeds(item), item.number, self.hands_on)
        else:
            outputs = call(self._feeds(item), self.hands_on)
        idle.append(call)
        return outputs

    def repeat_one_pass(self) -> None:
        self._turns = self._own.items[: self.input_sets]

    def reseed_inputs(self, seed_offsets: Mapping[int, int]) -> None:
        """Give these items, whose numbers are in a row, other generated values."""
        self._turns = [{}] * len(seed_offsets)
        for number, offset in seed_offsets.items():
            self._own.reseed(offset)
            self._turns[number % len(seed_offsets)] = dict(self._own.items[number % len(self._own.items)])

    def feed_variant(self, variant: str) -> dict[tuple[int, int], int]:
        """Returns its padding, as `padding_in` does."""
        self._own.reseed(0)
        self._turns = [self._own.feeds_of(variant)]
        return padding_in(self._turns[0], self.plan["inputs"], variant)

    def restore_inputs(self) -> None:
        if self._turns is not self._own.items:
            self._own.reseed(0)
            self._turns = self._own.items

    def _host_feeds(self, item: Item) -> dict[str, Any]:
        return {name: as_feed(value) for name, value in self._feeds(item).items()}

    @contextmanager
    def plain_run(self, item: Item) -> Iterator[dict[str, Any]]:
        """The item again, as most programs run it: by `session.run`, from buffers that are then used anew."""
        if self.replays_cuda_graph or self._has_narrow_outputs or self.decoding:
            yield {}
            return
        feeds = {
            name: value if isinstance(value, ort.OrtValue) else copy.deepcopy(value)
            for name, value in self._host_feeds(item).items()
        }
        try:
            outputs = self.session.run(None, feeds)
        except Exception as error:
            raise StageFailed(self.plan["name"], error) from None
        yield dict(zip(self.plan["outputs"], outputs))
        for buffer in feeds.values():
            if isinstance(buffer, np.ndarray) and buffer.dtype.kind in "biuf":
                buffer[...] = buffer == 0

    def end_profiles(self, warmup_items: int) -> list[dict[str, Any]]:
        """One for each session that it made, oldest first."""
        self._end_profile()
        if self.decoding:
            warmup_items += self.decoding.calls_before_replay
        runs = self.plan["reload_every"] or warmup_items
        return [
            {**profile, "warmup_runs": max(0, min(runs, warmup_items - number * runs))}
            for number, profile in enumerate(self._profiles)
        ]

    def close(self) -> None:
        self.session, self._idle_calls = None, []

    def _open(self) -> int:
        prefix = self._profile_prefix and Path(f"{self._profile_prefix}-{len(self._profiles)}")
        self.session, load_ns, self.lacking = open_session(self.plan, self._job, prefix)
        return load_ns

    def _next_session(self) -> tuple[Any, list[Any]]:
        """The session for the next item, and its idle calls. A reload drops the old one before it makes the new."""
        with self._reloading:
            if self._runs == self.plan["reload_every"]:
                self._end_profile()
                self.close()
                self.reload_ns += self._open()
                self._runs, self.reloads = 0, self.reloads + 1
            self._runs += 1
            return self.session, self._idle_calls

    def _end_profile(self) -> None:
        if self._profile_prefix:
            origin = self.session.get_profiling_start_time_ns()
            self._profiles.append({"path": self.session.end_profiling(), "origin_ns": origin})

    def _new_call(self, session: Any) -> Any:
        names = self.plan["outputs"]
        if self.replays_cuda_graph:
            return GraphCall(session, names, self._gpu, outputs_stay=self._device_outputs.issuperset(names))
        # `session.run` cannot return what numpy has no type for.
        if not (self.plan["io_binding"] or self._has_narrow_outputs):
            return PlainCall(session, names)
        return BoundCall(
            session, [(name, *(self._gpu if name in self._device_outputs else ("cpu", 0))) for name in names]
        )

    def _feeds(self, item: Item) -> dict[str, Any]:
        own = self._turns[item.number % len(self._turns)]
        for name in self._device_inputs:
            if isinstance(own[name], np.ndarray):
                own[name] = ort.OrtValue.ortvalue_from_numpy(np.asarray(own[name], order="C"), *self._gpu)
        if not self._wired:
            return own
        feeds = dict(own)
        for position, each in enumerate(self._wired):
            name, offered = each["name"], item.outputs[each["from_stage"]]
            wanted = each["from_output"]
            if wanted is None:
                by_name = any(other["name"] in offered for other in self._wired)
                wanted = name if by_name or position >= len(offered) else list(offered)[position]
            if wanted in offered:
                feeds[name] = offered[wanted]
            elif name not in feeds:
                raise LookupError(f"stage '{each['from_stage']}' gave no '{wanted}', only {list(offered)}")
        return feeds


class FunctionStage(RunningStage):
    """Calls `function(inputs)` with the previous stage's outputs by name, as numpy arrays."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        file, _, name = plan["function"].rpartition(":")
        sys.path.insert(0, str(Path(file).parent))
        spec = importlib.util.spec_from_file_location(f"stage_{Path(file).stem}", file)
        if spec is None or spec.loader is None:
            raise ImportError(f"{file} is not a Python file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        start = time.perf_counter_ns()
        spec.loader.exec_module(module)
        self.load_ns = time.perf_counter_ns() - start
        self._function = getattr(module, name)

    def __call__(self, item: Item) -> dict[str, Any]:
        previous = next(reversed(item.outputs.values()), {})
        given = self._function({name: to_host(value) for name, value in previous.items()})
        if given is None or isinstance(given, dict):
            return given or {}
        return {str(index): value for index, value in enumerate(given if isinstance(given, tuple) else [given])}
