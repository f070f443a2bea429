"""Runs stages side by side, with a thread for each caller, chained by bounded queues."""

from __future__ import annotations

import queue
import threading
import time
import traceback
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..common import ranges
from ..common.system import native
from .heartbeat import Heartbeat

CHECK_EVERY_SECONDS = 0.02
CPU_READING_EVERY_NS = 10**7
LONGEST_SLEEP_SECONDS = 0.5
LONGEST_COMMON_PASS = 4
"""As a multiple of the longest cycle of a stage."""


class StageFailed(Exception):
    def __init__(self, stage: str, cause: BaseException) -> None:
        self.stage = stage
        self.cause = "".join(traceback.format_exception_only(type(cause), cause)).strip()
        super().__init__(f"stage '{stage}' raised {self.cause}")


class Item(NamedTuple):
    number: int
    arrived: int
    outputs: dict[str, dict[str, Any]]
    """By stage, of those that it has been through."""


class Pipeline:
    """The threads last from batch to batch, since ONNX Runtime warms up per thread.

    Times are in nanoseconds, of the latest batch, in the order in which items finished.
    """

    def __init__(self, stages: list[Any], heartbeats: list[list[Heartbeat]], queue_depth: int) -> None:
        """`heartbeats` has one for each caller of each stage."""
        self.stages = stages
        self.items = 0
        """How many have entered, in all batches."""
        self.began = 0
        self.finished_while_fed = 0
        """How many of the batch came out before the pipeline began to empty."""
        self.ends, self.latencies = array("q"), array("q")
        self.durations = [array("q") for _ in stages]
        self.cpu_readings: list[tuple[int, int]] = []
        """Items finished, and the CPU time used by then. The first and last are those of the whole batch."""
        self.callers = [len(each) for each in heartbeats]
        self.threads: list[list[int]] = [[] for _ in stages]
        """For each stage, the system's ids of its callers."""
        self.capacity = sum(self.callers) + (len(stages) - 1) * queue_depth
        self.pass_length = _pass_length([cycle for stage in stages for cycle in stage.cycles])
        """The number of items in a row that meet every input, and every stage's reload."""
        self._stop, self._next_cpu_reading = False, 0
        self._collected: list[Item] | None = None
        self._cpu_clock = native.cpu_clock_of_other_threads()
        self._batches: queue.SimpleQueue[tuple[int, float | None]] = queue.SimpleQueue()
        # A SimpleQueue waits for ever if its timeout runs out just after it was woken in vain.
        self._finished: queue.Queue[StageFailed | None] = queue.Queue()

        queues: list[queue.Queue[Item | None]] = [queue.Queue(queue_depth) for _ in stages[1:]]
        arrivals = self._arrivals(heartbeats[0][0]).__next__
        receivers = [_one_at_a_time(arrivals) if self.callers[0] > 1 else arrivals, *(each.get for each in queues)]
        senders = [*(each.put for each in queues), self._deliver]
        for index, own in enumerate(heartbeats):
            all_done = threading.Barrier(len(own))
            for heartbeat in own:
                arguments = index, heartbeat, receivers[index], senders[index], all_done
                thread = threading.Thread(target=self._work, args=arguments, daemon=True)
                thread.start()
                self.threads[index].append(thread.native_id or 0)

    def run(
        self,
        items: int,
        enough: Callable[[], bool] | None = None,
        rate: float | None = None,
        check_every: float = CHECK_EVERY_SECONDS,
    ) -> None:
        """Send `items` through, or fewer once `enough()`, and wait until the last has come out."""
        self.forget_times()
        self._stop = False
        self._read_cpu()
        self.began = time.perf_counter_ns()
        self._batches.put((items, rate))
        while True:
            try:
                failure = self._finished.get(timeout=check_every if enough else None)
            except queue.Empty:
                self._stop = self._stop or bool(enough and enough())
                continue
            if failure:
                raise failure
            self._read_cpu()
            return

    def collect(self, items: int) -> list[Item]:
        """Run them, and keep what they give."""
        collected = self._collected = []
        self.run(items)
        self._collected = None
        return sorted(collected, key=lambda item: item.number)

    def forget_times(self) -> None:
        self.cpu_readings.clear()
        for times in (self.ends, self.latencies, *self.durations):
            del times[:]

    def _arrivals(self, heartbeat: Heartbeat) -> Iterator[Item | None]:
        """None tells a caller that the batch is over."""
        clock = time.perf_counter_ns
        while True:
            items, rate = self._batches.get()
            for count in range(1, items + 1):
                arrived = _wait_until(self.began + int(count * 1e9 / rate), heartbeat) if rate else clock()
                self.items += 1
                yield Item(self.items - 1, arrived, {})
                if self._stop:
                    break
            self.finished_while_fed = len(self.ends)
            yield from [None] * self.callers[0]

    def _work(
        self,
        index: int,
        heartbeat: Heartbeat,
        receive: Callable[[], Item | None],
        send: Callable[[Item | None], None],
        all_done: threading.Barrier,
    ) -> None:
        stage, took = self.stages[index], self.durations[index].append
        name, clock, beat = stage.plan["name"], time.perf_counter_ns, heartbeat.beat
        next_callers = [*self.callers, 1][index + 1]
        heartbeat.claim(threading.get_ident())
        try:
            while True:
                item = receive()
                if item is not None:
                    beat()
                    ranges.push_range(name, payload=item.number)
                    start = clock()
                    item.outputs[name] = stage(item)
                    took(clock() - start)
                    ranges.pop_range()
                    beat()
                    send(item)
                elif all_done.wait() == 0:
                    for _ in range(next_callers):
                        send(None)
        except BaseException as error:
            self._finished.put(StageFailed(name, error))

    def _deliver(self, item: Item | None) -> None:
        if item is None:
            self._finished.put(None)
            return
        end = time.perf_counter_ns()
        self.ends.append(end)
        self.latencies.append(end - item.arrived)
        if self._collected is not None:
            self._collected.append(item)
        if end > self._next_cpu_reading and not len(self.ends) % self.pass_length:
            self._next_cpu_reading = end + CPU_READING_EVERY_NS
            self._read_cpu()

    def _read_cpu(self) -> None:
        """Notes the CPU time of all threads but the one that only watches the others."""
        self.cpu_readings.append((len(self.ends), self._cpu_clock()))


def _pass_length(cycles: list[int]) -> int:
    """A multiple of every cycle, if there is a short one."""
    longest = max(cycles, default=1)
    lengths = range(longest, longest * LONGEST_COMMON_PASS + 1, longest)
    return next((length for length in lengths if not any(length % cycle for cycle in cycles)), longest)


def _one_at_a_time(receive: Callable[[], Item | None]) -> Callable[[], Item | None]:
    door = threading.Lock()

    def in_turn() -> Item | None:
        with door:
            return receive()

    return in_turn


def _wait_until(due: int, heartbeat: Heartbeat) -> int:
    """When the item arrived. One that is overdue has been waiting, but oversleeping is no fault of the workload's."""
    arrived = due
    while (now := time.perf_counter_ns()) < due:
        time.sleep(min((due - now) / 1e9, LONGEST_SLEEP_SECONDS))
        heartbeat.idle()
        arrived = time.perf_counter_ns()
    return arrived
