"""One profile's work, per item, so that profiles of different length compare fairly."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ort_common import devices
from ort_common.sentences import Sentence, say
from ort_profiles.findings.mix import Mix
from ort_profiles.intervals import busy, extent
from ort_profiles.slices import (
    GPU_WORK,
    INITIALISING_EVENT,
    NO_ITEM,
    NODE_SUFFIX,
    READING_EVENTS,
    Kind,
    Label,
    Profile,
    Timings,
)

CPU = devices.CPU.provider
# These only queue work for a device, so a node's time says how long the launch took, waits included.
# ROCm is no device of ours, but its profiles can be imported.
LAUNCHING_PROVIDERS = {device.provider for device in devices.DEVICES.values() if device.is_gpu} | {
    "ROCMExecutionProvider"
}
ORT_CLOCK_TICK_NS = 1000
LEAST_AT_ONCE = 1.15
"""Fewer nodes or runs at a time than this count as taking turns."""
CALL_OF_A_PHASE = {"first_token": say("a prompt"), "next_token": say("a token")}
_ELEMENT_TYPE = re.compile(r"\w+(?=\[)")


@dataclass(frozen=True, eq=False)
class Cost:
    """The time that something took in each item of its stage."""

    by_item: NDArray[np.float64]
    calls: float
    """Per item."""
    mix: Mix | None = None

    @classmethod
    def total(cls, costs: Iterable[Self]) -> Self:
        costs = list(costs)
        mix = next((cost.mix for cost in costs if cost.mix), None)
        return cls(sum((cost.by_item for cost in costs), np.zeros(1)), sum(cost.calls for cost in costs), mix)

    @cached_property
    def median(self) -> float:
        """Where shapes change, the mean of each shape's median."""
        return self._quantile(0.5)

    @cached_property
    def undisturbed(self) -> float:
        """The lowest decile, which other work on the machine seldom reaches."""
        return self._quantile(0.1)

    def _quantile(self, share: float) -> float:
        if self.mix:
            return self.mix.quantile(self.by_item, share)
        # Each node asks for this, and `np.quantile` is slow on so few values.
        ranks = np.arange(len(self.by_item))
        return float(np.interp(share * ranks[-1], ranks, np.sort(self.by_item)))


@dataclass(frozen=True)
class Node:
    name: str
    """Empty for all the unnamed nodes of one type together, which 1.13 does not tell apart in parallel mode."""
    op_type: str
    provider: str
    shapes: list[str]
    """Of its inputs, the one that took most time first."""
    cost: Cost

    @property
    def shape(self) -> str | None:
        return next(iter(self.shapes), None)

    @property
    def sizes(self) -> set[str]:
        """Its `shapes` without their element types."""
        return {_ELEMENT_TYPE.sub("", shape) for shape in self.shapes}

    @property
    def element_types(self) -> list[str]:
        """Of its inputs, in their order."""
        return _ELEMENT_TYPE.findall(self.shape or "")

    @property
    def is_timed(self) -> bool:
        return self.provider not in LAUNCHING_PROVIDERS


class Side:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.mixes: dict[str | None, Mix] = {}
        self.sharing: Mapping[str | None, float] = {}
        """By stage, how many runs share the clock. A comparison sets this and `mixes`, alike for both sides."""
        calls = profile.context.calls
        self.weights: dict[str | None, float] = {
            stage: count / sum(calls.values()) for stage, count in calls.items() if count > 0
        }
        """A program calls its stages in turn and unequally often, so its item is the average call."""
        self._has_nsight = any(label.device is not None for label in profile.labels)

    @property
    def an_item(self) -> Sentence:
        if call := CALL_OF_A_PHASE.get(self.profile.context.phase):
            return call
        if not self.weights:
            return say("an item")
        return say("a call") if len(self.weights) == 1 else say("an average call")

    def gpu_work(self, *kinds: Kind) -> Timings:
        """GPU slices of these kinds: Nsight's if there are any, since ORT's kernel events would repeat them."""
        return self.profile.select(*kinds, where=lambda label: (label.device is not None) == self._has_nsight)

    @cached_property
    def runs(self) -> dict[str | None, Timings]:
        """ORT's runs, by stage."""
        return self._by_stage(self.profile.select(Kind.RUN))

    @cached_property
    def spans(self) -> dict[str | None, Timings]:
        """One slice for each stage and item, from the profiler that recorded the GPU work."""
        ranges = self._by_stage(self.profile.select(Kind.STAGE))
        return ranges if self._has_nsight or not self.runs else self.runs

    @cached_property
    def items(self) -> int:
        """The number of items. With nothing to mark them, most kernels are taken to run once in each."""
        if self.spans:
            return max(map(len, self.spans.values()))
        by_name = self.profile.grouped(self.gpu_work(Kind.KERNEL), lambda label: label.name)
        launches = Counter(len(timings) for _, timings in by_name)
        return max(launches, key=lambda count: (launches[count], -count), default=1)

    @cached_property
    def time_per_item(self) -> float:
        """One stage's median time; in a pipeline, the time from one item to the next."""
        spans = list((self.spans or self.runs).values())
        if not spans:
            return extent(self.gpu_work(*GPU_WORK)) / self.items
        if self.weights and self.spans is self.runs:
            return sum(self._stage_time(stage) * self.weights.get(stage, 0) for stage in self.runs)
        longest = max(map(self._stage_time, self.spans or self.runs))
        if len(spans) == 1:
            return longest
        is_even = not (self.mixes or self.reloading) and all(count == 1 for count in self.callers.values())
        centre = np.median if is_even else np.mean
        return max([longest, *(float(centre(np.diff(each["ts"]))) for each in spans if len(each) > 1)])

    @cached_property
    def callers(self) -> dict[str | None, float]:
        """By stage, how many of its runs are at work on average while any is."""
        at_once = {stage: float(runs["dur"].sum() / max(1, busy(runs))) for stage, runs in self.runs.items()}
        return {stage: count if count >= LEAST_AT_ONCE else 1 for stage, count in at_once.items()}

    def session_events(self, *names: str) -> dict[str | None, Timings]:
        """The session's events of these names, by stage. Warm-up is included: most sessions are made then."""
        wanted = np.array([label.kind == Kind.OTHER and label.name in names for label in self.profile.labels], bool)
        return self._by_stage(self.profile.timings.compress(wanted[self.profile.timings["label"]]))

    @cached_property
    def reloading(self) -> dict[str | None, Cost]:
        """For stages whose session is made anew between items, the time of that, spread over the items."""
        costs, reading = {}, self.session_events(*READING_EVENTS)
        for stage, made in self.session_events(INITIALISING_EVENT).items():
            runs = self.runs.get(stage)
            if runs is not None and not self.weights and (later := np.count_nonzero(made["ts"] > runs["ts"][0])):
                # The items since the last session was made are no whole period.
                per_item = later / np.count_nonzero(runs["ts"] < made["ts"][-1])
                read = np.median(reading[stage]["dur"]) if stage in reading else 0.0
                costs[stage] = Cost((made["dur"][-later:] + read) * per_item, float(per_item))
        return costs

    @cached_property
    def nodes(self) -> dict[str | None, list[Node]]:
        """Each stage's nodes. One that holds a subgraph is charged only for the time outside its inner nodes."""
        nodes: dict[str | None, list[Node]] = {}
        items = _item_numbers(self.runs)
        timings = _without_inner_time(self.profile, self.profile.select(Kind.NODE))
        for (stage, name, op_type, provider), own in self.profile.grouped(timings, _node_identity):
            cost = _cost(own, items.get(stage), assumed_items=1)
            cost = Cost(
                cost.by_item * self.weights.get(stage, 1) / self.sharing.get(stage, 1),
                cost.calls,
                self.mixes.get(stage),
            )
            nodes.setdefault(stage, []).append(Node(name, op_type, provider, self._shapes(own), cost))
        return nodes

    @cached_property
    def kernels(self) -> dict[str | None, dict[str, Cost]]:
        """The kernels' costs, by stage and name."""
        kernels: dict[str | None, dict[str, Cost]] = {}
        items = _item_numbers(self.spans)
        groups = self.profile.grouped(self.gpu_work(Kind.KERNEL), lambda label: (label.stage, label.name))
        for (stage, name), timings in groups:
            if stage in self.spans or self.items < 2 or not self.spans:
                cost = _cost(timings, items.get(stage), self.items)
            else:
                cost = _cost_by_clock(timings, max(self.spans.values(), key=len)["ts"])
            # Each shape may have kernels of its own, which most items do not launch.
            mix = Mix.whole(len(cost.by_item)) if self.mixes else None
            kernels.setdefault(stage, {})[name] = Cost(cost.by_item, cost.calls, mix)
        return kernels

    @cached_property
    def kernel_time(self) -> float:
        return sum(Cost.total(own.values()).median * self._runs_per_item(stage) for stage, own in self.kernels.items())

    @cached_property
    def operator_times(self) -> dict[str | None, float]:
        """By stage, all operators' time per item. Empty on a GPU, where nodes' times are launch times."""
        if not all(node.is_timed for nodes in self.nodes.values() for node in nodes):
            return {}
        return {stage: Cost.total(node.cost for node in nodes).median for stage, nodes in self.nodes.items()}

    @property
    def operator_time(self) -> float:
        return sum(self.operator_times.values())

    def _stage_time(self, stage: str | None) -> float:
        if self.spans and self.spans is not self.runs:
            durations = self.spans[stage]["dur"]
            running = float(np.mean(durations) if self.mixes else np.median(durations))
            return running / self.callers.get(stage, 1)
        runs = self.runs[stage]
        running = Cost(runs["dur"][np.argsort(runs["item"])].astype(np.float64), 1, self.mixes.get(stage)).median
        return running / self.callers[stage] + (self.reloading[stage].median if stage in self.reloading else 0)

    def _shapes(self, timings: Timings) -> list[str]:
        labels, positions = np.unique(timings["label"], return_inverse=True)
        by_time = labels[np.argsort(-np.bincount(positions, timings["dur"]), kind="stable")]
        return list(dict.fromkeys(shape for label in by_time if (shape := self.profile.labels[label].shape)))

    def _runs_per_item(self, stage: str | None) -> float:
        """How often a stage runs for each item. More than half counts as 1: a capture's edges cut a few runs."""
        share = len(self.spans[stage]) / self.items if stage in self.spans else 1
        return share if share <= 0.5 else 1

    def _by_stage(self, timings: Timings) -> dict[str | None, Timings]:
        return dict(self.profile.grouped(timings, lambda label: label.stage))


def _node_identity(label: Label) -> tuple[str | None, str, str, str]:
    name = label.name.removesuffix(NODE_SUFFIX)
    return label.stage, name, label.op_type or name, label.provider or CPU


def _item_numbers(spans: dict[str | None, Timings]) -> dict[str | None, NDArray[np.int64]]:
    return {stage: np.unique(timings["item"]) for stage, timings in spans.items()}


def _cost(timings: Timings, items: NDArray[np.int64] | None, assumed_items: int) -> Cost:
    if items is None:
        return Cost(np.array([timings["dur"].sum() / assumed_items]), len(timings) / assumed_items)
    timings = timings[timings["item"] != NO_ITEM]
    positions = np.searchsorted(items, timings["item"]).clip(max=len(items) - 1)
    by_item = np.bincount(positions, weights=timings["dur"], minlength=len(items)).astype(np.float64)
    return Cost(by_item, len(timings) / len(items))


def _cost_by_clock(timings: Timings, item_starts: NDArray[np.int64]) -> Cost:
    """The cost of work outside every stage, split into items by the times at which those start."""
    by_item, _ = np.histogram(timings["ts"], item_starts, weights=timings["dur"].astype(np.float64))
    edge = len(by_item) // 5
    middle = by_item[edge : len(by_item) - edge]
    if edge and middle.mean() > 2 * np.median(middle):
        # The work comes in bursts that have nothing to do with these items, so their median would miss it.
        by_item = middle.mean(keepdims=True)
    return Cost(by_item, len(timings) / len(item_starts))


def _without_inner_time(profile: Profile, nodes: Timings) -> Timings:
    threads = [timings for _, timings in profile.grouped(nodes, lambda label: (label.stage, label.thread))]
    for timings in threads:
        starts, durations = timings["ts"], timings["dur"].copy()
        past_inner = np.searchsorted(starts, starts + durations - ORT_CLOCK_TICK_NS)
        # Innermost first, so that each subtracts only what its inner nodes kept for themselves.
        for outer in reversed(np.flatnonzero(past_inner > np.arange(len(starts)) + 1)):
            timings["dur"][outer] = max(0, durations[outer] - timings["dur"][outer + 1 : past_inner[outer]].sum())
    return np.concatenate(threads) if threads else nodes
