"""Feeds a model's outputs back to it: a recurrent state from item to item, and a decoder's cache within an item."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator
from typing import Any, Callable, Dict

import numpy as np
import onnxruntime as ort

from ..common.core_waits import CoreWaits
from ..common.decoders import FIRST_TOKEN, NEXT_TOKEN, counted
from ..common.system import real
from ..common.values import to_host
from .fed_back_outputs import GenerationOutputs, StreamOutputs
from .steady_state import by_pass, time_per_item

Values = Dict[str, Any]
Call = Callable[[Values, bool], Values]
"""Takes the feeds, and whether anyone reads the outputs."""

LEAST_STREAM_ITEMS = 32
MOST_REPLAYED_STEPS = 4
FEWEST_ITEMS = 3
"""For a median."""


class Stream:
    """Each item gets the state that the one before it left. It starts anew now and then, lest the state drift."""

    def __init__(self, state: dict[str, str], input_sets: int) -> None:
        self._state = state
        self._length = input_sets * math.ceil(LEAST_STREAM_ITEMS / input_sets)
        self._next_item = 0
        self._carried: Values = {}

    def __call__(self, call: Call, feeds: Values, item: int, hands_on: bool) -> Values:
        if item == self._next_item and item % self._length:
            feeds = {**feeds, **self._carried}
        outputs = call(feeds, True)
        self._next_item, self._carried = item + 1, {name: outputs[source] for name, source in self._state.items()}
        return StreamOutputs(outputs, list(self._state.values())) if hands_on else {}


class Decoding:
    """An item is a prompt, and then steps of one token. Those repeat the prompt's, so every candidate gets the same."""

    def __init__(
        self, stage: dict[str, Any], gpu: tuple[str, int] | None, *, without_waits: bool, is_judged: bool
    ) -> None:
        self._plan, self._state, self._gpu = stage["decoder"], stage["state"], gpu
        self._growing = [each for each in self._state.items() if each[0] not in self._plan["of_the_encoder"]]
        self._waits = CoreWaits() if without_waits else None
        self._is_judged = is_judged
        self._replayed: list[Values] = []
        self._durations: array[int] | None = None
        self.steady_calls: dict[str, Any] = {}
        """By phase, the durations that its figure came from."""
        self.at_new_lengths = 0
        """The first item's quickest step: a cost at each new length slows all of them, and a warm-up only the first."""

    @property
    def calls_of_an_item(self) -> int:
        return int(self._plan["has_prompt"] + self._plan["steps"])

    @property
    def calls_before_replay(self) -> int:
        """Those that the first item makes beside its own, where only steps are wanted."""
        return int(self._plan["has_prompt"] + len(self._replayed)) if self._replayed else 0

    def __call__(self, call: Call, feeds: Values, item: int, hands_on: bool) -> Values:
        if self._plan["fitted"]:
            feeds = {**feeds, **self._fitted_to_the_prompt(feeds)}
        if self._plan["only"]:
            return call(feeds if self._plan["only"] == FIRST_TOKEN else self._step_again(call, feeds, item), hands_on)
        generation, durations = GenerationOutputs(self._plan, feeds), array("q")
        for _, outputs, duration in self._calls(call, feeds, self._plan["steps"]):
            durations.append(duration)
            if hands_on:
                generation.update(outputs)
                if self._is_judged:
                    generation.keep_to_judge(outputs)
        if not item and self._plan["steps"] >= FEWEST_ITEMS:
            self.at_new_lengths = min(durations[-self._plan["steps"] :])
        if self._durations is not None:
            self._durations.extend(durations)
        return generation

    def start_timing(self) -> None:
        self._durations = array("q")

    def end_timing(self, steady_items: int, pass_length: int) -> dict[str, float]:
        """The figure of each phase, from the last items."""
        durations, self._durations = self._durations, None
        if not durations:
            return {}
        items = np.reshape(durations, (-1, self.calls_of_an_item))[-max(steady_items, pass_length, FEWEST_ITEMS) :]
        prompts = int(self._plan["has_prompt"])
        figures = {}
        for phase, calls in ((FIRST_TOKEN, items[:, :prompts]), (NEXT_TOKEN, items[:, prompts:])):
            if calls.size:
                self.steady_calls[phase] = calls.ravel()
                # Within a pass, items differ in their sizes.
                alike = calls.ravel() if pass_length == 1 else by_pass(calls.mean(axis=1), 0, pass_length)
                figures[phase] = time_per_item(alike)
        return figures

    def _calls(self, call: Call, feeds: Values, steps: int) -> Iterator[tuple[Values, Values, int]]:
        """Makes them, and yields the feeds, the outputs and the duration of each."""
        changes = self._step_inputs(feeds, steps)
        if self._plan["has_prompt"]:
            start = self._start()
            outputs = call(feeds, True)
            yield feeds, outputs, self._since(start)
            # In a step, a merged model gives only placeholders for what it has made of the encoder's output.
            feeds = {**feeds, **{name: outputs[source] for name, source in self._state.items()}}
        feeds = self._with_constants_uploaded(feeds)
        for change in changes:
            start = self._start()
            fed = {**feeds, **change}
            outputs = call(fed, True)
            for name, source in self._growing:
                feeds[name] = outputs[source]
            yield fed, outputs, self._since(start)

    def _start(self) -> int:
        return self._waits.start() if self._waits else real.now()

    def _since(self, start: int) -> int:
        return self._waits.duration(start, real.now()) if self._waits else real.now() - start

    def _fitted_to_the_prompt(self, feeds: Values) -> Values:
        batch, tokens = to_host(feeds[self._plan["tokens"]]).shape[:2]
        cached, fitted = self._cached_tokens(feeds), {}
        for name in self._plan["fitted"]:
            planned = to_host(feeds[name])
            if name in self._plan["counters"]:
                fitted[name] = np.full_like(planned, counted(self._plan["counters"][name], cached, tokens))
                continue
            row = np.ones(cached + tokens) if name == self._plan["mask"] else np.arange(cached, cached + tokens)
            rows = (*planned.shape[:-2], batch, 1) if planned.ndim > 1 else 1
            made = np.tile(row.astype(planned.dtype), rows)
            # One that fits already may be a function's, with its padding.
            if made.shape != planned.shape:
                fitted[name] = made
        return fitted

    def _step_again(self, call: Call, feeds: Values, item: int) -> Values:
        if not self._replayed:
            calls = self._calls(call, feeds, min(self._plan["steps"], MOST_REPLAYED_STEPS))
            self._replayed = [fed for fed, _, _ in calls][self._plan["has_prompt"] :]
        return self._replayed[item % len(self._replayed)]

    def _step_inputs(self, feeds: Values, steps: int) -> list[Values]:
        """For each step, the inputs other than the cache that differ from the prompt's."""
        plan = self._plan
        if not steps:
            return []
        changing = [plan["tokens"], plan["mask"], plan["branch"], *plan["with_each_token"], *plan["positions"]]
        first = {name: to_host(feeds[name]) for name in (*changing, *plan["counters"]) if name}
        tokens = first[plan["tokens"]]
        length = self._cached_tokens(feeds) + plan["has_prompt"] * tokens.shape[1]
        changes: list[Values] = [{} for _ in range(steps)]
        for step, change in enumerate(changes):
            for name in (plan["tokens"], *plan["with_each_token"]):
                change[name] = np.ascontiguousarray(first[name][:, step % tokens.shape[1], None])
            if plan["mask"]:
                change[plan["mask"]] = _longer_mask(first[plan["mask"]], length + step + 1)
            for name in plan["positions"]:
                last = first[name][..., -1:]
                change[name] = last + 1 + step if plan["has_prompt"] else np.full_like(last, length + step)
            for name, what in plan["counters"].items():
                change[name] = np.full_like(first[name], counted(what, length + step, 1))
            if plan["branch"]:
                change[plan["branch"]] = np.ones_like(first[plan["branch"]])
        return changes

    def _cached_tokens(self, feeds: Values) -> int:
        plan = self._plan
        is_placeholder = plan["branch"] and plan["has_prompt"] and not to_host(feeds[plan["branch"]]).any()
        if is_placeholder or not plan["length_at"]:
            return 0
        name, axis = plan["length_at"]
        return int((feeds[name].shape() if isinstance(feeds[name], ort.OrtValue) else feeds[name].shape)[axis])

    def _with_constants_uploaded(self, feeds: Values) -> Values:
        """What an encoder gave is uploaded once, and not for each step."""
        uploaded = dict(feeds)
        for name, value in feeds.items():
            if self._gpu and isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
                uploaded[name] = ort.OrtValue.ortvalue_from_numpy(np.asarray(value, order="C"), *self._gpu)
        return uploaded


def _longer_mask(mask: Any, length: int) -> Any:
    longer = np.ones((*mask.shape[:-1], length), mask.dtype)
    longer[..., : mask.shape[-1]] = mask[..., :length]
    return longer
