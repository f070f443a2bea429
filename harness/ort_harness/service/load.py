"""Sends requests from several clients, and times each from when it was due."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

Until = Callable[[int, float], bool]
"""Whether to stop, given the requests that were begun and how long after the first the next is due."""


class Exchange(NamedTuple):
    number: int
    due_ns: int
    answered_ns: int


class Load:
    """With a rate, a request is due on schedule, and else as soon as a client is free."""

    def __init__(
        self,
        request: Callable[[int], None],
        stop: threading.Event,
        clients: int,
        rate: float | None = None,
    ) -> None:
        """`request` sends the request of that number, and waits for its response.

        The first failure sets `stop`, and so may anyone else.
        """
        self.exchanges: list[Exchange] = []
        self.begun, self.began_ns = 0, time.perf_counter_ns()
        self._request, self._stop, self._clients, self._rate = request, stop, clients, rate
        self._taking = threading.Lock()
        self._failures: list[Exception] = []
        self._under_way: set[int] = set()

    @property
    def is_between_requests(self) -> bool:
        return not self._under_way

    def send(self, until: Until) -> None:
        """Goes on from the last request. Raises the first failure."""
        with ThreadPoolExecutor(self._clients) as threads:
            for _ in range(self._clients):
                threads.submit(self._be_a_client, until)
        if self._failures:
            raise self._failures[0]

    def _be_a_client(self, until: Until) -> None:
        try:
            while (number := self._take_next(until)) is not None:
                due_ns = self._wait_until_due(number)
                if self._stop.is_set():
                    return
                self._under_way.add(number)
                self._request(number)
                self.exchanges.append(Exchange(number, due_ns, time.perf_counter_ns()))
                self._under_way.remove(number)
        except Exception as failure:
            self._failures.append(failure)
            self._stop.set()

    def _take_next(self, until: Until) -> int | None:
        with self._taking:
            seconds = self.begun / self._rate if self._rate else (time.perf_counter_ns() - self.began_ns) / 1e9
            if until(self.begun, seconds):
                return None
            self.begun += 1
            return self.begun - 1

    def _wait_until_due(self, number: int) -> int:
        if not self._rate:
            return time.perf_counter_ns()
        due_ns = self.began_ns + round(number / self._rate * 1e9)
        self._stop.wait(max(0, due_ns - time.perf_counter_ns()) / 1e9)
        return due_ns
