"""Runs stages side by side, one thread each, chained by bounded queues."""

from __future__ import annotations

import queue
import threading
import time
import traceback
from array import array
from collections.abc import Callable
from typing import Any

import nvtx

from .heartbeat import Heartbeat


class StageFailed(Exception):
    def __init__(self, stage: str, cause: BaseException) -> None:
        self.cause = "".join(traceback.format_exception_only(type(cause), cause)).strip()
        super().__init__(f"stage '{stage}' raised {self.cause}")


class Pipeline:
    """The threads last from batch to batch, since ONNX Runtime warms up per thread."""

    def __init__(self, stages: list[Any], heartbeats: list[Heartbeat], queue_depth: int) -> None:
        self.starts = [array("q") for _ in stages]
        self.ends = [array("q") for _ in stages]
        self.last_item: dict[str, dict[str, Any]] = {}
        self.capacity = len(stages) + (len(stages) - 1) * queue_depth
        self._stop = False
        self._batches: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._finished: queue.SimpleQueue[StageFailed | None] = queue.SimpleQueue()
        self._queues: list[queue.Queue[Any]] = [queue.Queue(queue_depth) for _ in stages[1:]]
        for index, (stage, heartbeat) in enumerate(zip(stages, heartbeats)):
            threading.Thread(target=self._work, args=(index, stage, heartbeat), daemon=True).start()

    def run(self, items: int, enough: Callable[[], bool] = lambda: False, check_every: float | None = None) -> None:
        """Send `items` through, or fewer once `enough()`, and wait until the last has come out."""
        self._stop = False
        self._batches.put(items)
        while True:
            try:
                failure = self._finished.get(timeout=check_every)
            except queue.Empty:
                self._stop = self._stop or enough()
                continue
            if failure:
                raise failure
            return

    def _source(self) -> Any:
        while True:
            for _ in range(self._batches.get()):
                yield {}
                if self._stop:
                    break
            yield None

    def _work(self, index: int, stage: Any, heartbeat: Heartbeat) -> None:
        name, clock, beat = stage.plan["name"], time.perf_counter_ns, heartbeat.beat
        starts, ends = self.starts[index], self.ends[index]
        receive = self._queues[index - 1].get if index else self._source().__next__
        send = self._queues[index].put if index < len(self._queues) else self._deliver
        heartbeat.claim(threading.get_ident())
        try:
            while True:
                item = receive()
                if item is not None:
                    beat()
                    nvtx.push_range(name, payload=len(ends))
                    starts.append(clock())
                    item[name] = stage(item)
                    ends.append(clock())
                    nvtx.pop_range()
                    beat()
                send(item)
        except BaseException as error:
            self._finished.put(StageFailed(name, error))

    def _deliver(self, item: dict[str, dict[str, Any]] | None) -> None:
        if item is None:
            self._finished.put(None)
        else:
            self.last_item = item
