"""A Dask client whose calls end when the scheduler or the worker is lost. Dask's own would wait for ever."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from ort_builds.errors import BadCandidate, Unavailable

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60
POLL_SECONDS = 0.2

T = TypeVar("T")


class WorkerLost(Exception):
    pass


class Connection:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise Unavailable(
                "--scheduler needs Dask. In ort-bisect's folder, run `pip install '.[cluster]'`."
            ) from None
        if not address.strip():  # Dask would start a cluster of its own, and open ports.
            raise BadCandidate("--scheduler is empty. Give an address such as tls://host:8786.")
        self._address = address
        # Dask logs a traceback for each failure that is reported here in a sentence.
        for logger in ("distributed", "distributed.client"):
            logging.getLogger(logger).setLevel(logging.CRITICAL)
        # Made in two steps so that one which fails to connect can be closed. Left to `__del__`, it stalls the exit.
        self._client: Any = Client.__new__(Client)
        try:
            self._client.__init__(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[misc]
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            self.close()
            if isinstance(error, ValueError):
                raise BadCandidate(f"{address} is no scheduler ({error}). Give one like tls://host:8786.") from None
            raise Unavailable(
                f"cannot reach the Dask scheduler at {address} ({error}). Check the address and Dask's TLS settings."
            ) from None

    def close(self) -> None:
        with suppress(Exception):
            _in_background(self._client.close).result(CONNECT_SECONDS)

    def workers(self) -> dict[str, bool]:
        """Whether each is idle, by address."""
        return {address: not tasks for address, tasks in self._ask(self._client.processing).items()}

    def name(self, worker: str) -> str:
        known = self._ask(lambda: self._client.scheduler_info(n_workers=-1))["workers"]
        return str(known.get(worker, {}).get("name", worker))

    def call(self, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Run a coroutine function on the worker, beside its tasks."""
        return self._from(worker, lambda: self._client.run(function, *arguments, workers=[worker])[worker])

    def submit(self, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
        return self._ask(lambda: self._client.submit(function, *arguments, workers=[worker], pure=False))

    def result(self, worker: str, task: Any) -> Any:
        return self._from(worker, task.result)

    def cancel(self, task: Any) -> None:
        self._ask(task.cancel)

    def _ask(self, question: Callable[[], T]) -> T:
        with suppress(Exception):
            if self._client.status == "running":
                return _in_background(question).result(SILENCE_SECONDS)
        raise Unavailable(
            f"lost the Dask scheduler at {self._address}. Finished builds are kept, and the same command resumes."
        )

    def _from(self, worker: str, request: Callable[[], T]) -> T:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError
        from distributed.comm.core import CommClosedError

        answer = _in_background(request)
        while not wait([answer], POLL_SECONDS).done:
            if worker not in self.workers():
                raise WorkerLost
        error = answer.exception()
        if error and (
            worker not in self.workers() or isinstance(error, KilledWorker | FutureCancelledError | CommClosedError)
        ):
            raise WorkerLost
        return answer.result()


def _in_background(function: Callable[[], T]) -> Future[T]:
    """A daemon thread, because an executor's would be joined at exit even if it never returns."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
