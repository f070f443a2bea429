"""Hands builds to workers and brings their wheels home.

Bundles and wheels travel only inside `start` and `wait`, so never while this machine is timing.
"""

import math
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ort_builds.cache.entries import Cache, file_sha256
from ort_builds.cluster import worker
from ort_builds.cluster.connection import POLL_SECONDS, Connection, WorkerLost
from ort_builds.cluster.workers import Workers
from ort_builds.errors import Unavailable
from ort_builds.history import Repository, bundles
from ort_builds.history.commands import GitFailed
from ort_builds.source.build_cache import BuildCache
from ort_builds.source.builder import BuildOutcome, BuildSettings
from ort_builds.source.estimate import seconds_for
from ort_builds.source.recipe import Recipe, operator_option

ATTEMPTS = 3
"""Of a build whose worker is lost."""
NO_WORKER_SECONDS = 60
CHUNK_BYTES = 32 * 2**20


@dataclass
class _Order:
    commit: str
    attempts: int = 0
    worker: str = ""
    """Empty while the order waits for one."""
    task: Any = None
    is_pilot: bool = False
    """Started before any build had ended."""


class ClusterBuilder:
    def __init__(
        self, address: str, repo: Repository, settings: BuildSettings, cache: Cache, on_progress: Callable[[str], None]
    ) -> None:
        self._address = address
        self._repo = repo
        self._python = settings.python
        self._recipe = Recipe.of(settings)
        self._cache = cache
        self._on_progress = on_progress
        self._orders: dict[str, _Order] = {}
        self._any_ended = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._connection = Connection(self._address)
            stack.callback(self._connection.close)
            self._cluster = Workers(self._connection, self._repo, self._recipe, self._python)
            self._workers()
            self._builds = BuildCache(self._cache, self._recipe.kind(self._cluster.toolchain))
            stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._orders.clear()
        self._connection.close()  # The scheduler cancels what a departed client asked for.

    def kind(self) -> str:
        return self._builds.kind

    def options(self, kernels: Collection[str]) -> list[str]:
        return [
            *self._recipe.options(self._cluster.toolchain["python"]),
            *operator_option(self._recipe.operators, kernels),
        ]

    def slots(self) -> int:
        ours = {order.worker for order in self._orders.values()}
        return max(1, sum(idle or address in ours for address, idle in self._cluster.accepted().items()))

    def refusals(self) -> list[str]:
        """Why workers are left out. Each is also logged as a warning, once."""
        return list(self._cluster.refusals.values())

    def cached(self, commit_id: str) -> BuildOutcome | None:
        return self._builds.find(commit_id, self._recipe.operators)

    def require(self, kernels: Collection[str]) -> None:
        self._recipe = self._recipe.requiring(kernels)

    def libraries(self) -> list[Path]:
        return []

    def estimate_seconds(self, builds: int) -> float | None:
        return seconds_for(math.ceil(builds / self.slots()), self._recipe, self._builds)

    def start(self, commit_id: str) -> None:
        self._orders.setdefault(commit_id, _Order(commit_id, is_pilot=not self._any_ended))
        self._place(self._workers())

    def running(self) -> set[str]:
        return set(self._orders)

    def cancel(self, commit_id: str) -> None:
        order = self._orders.pop(commit_id, None)
        if order and order.task:
            self._connection.cancel(order.task)

    def wait(self) -> list[BuildOutcome]:
        while self._orders:
            workers = self._workers()
            outcomes = [outcome for order in list(self._orders.values()) if (outcome := self._collect(order, workers))]
            for outcome in outcomes:
                self.cancel(outcome.commit)
            self._place(workers)
            if outcomes:
                self._any_ended = True
                # Broken commits fail sooner than sound ones build, so wait for the whole first round.
                if not any(order.is_pilot for order in self._orders.values()):
                    self._builds.check_recipe()
                return outcomes
            time.sleep(POLL_SECONDS)
        return []

    def _workers(self) -> dict[str, bool]:
        if workers := self._cluster.accepted():
            return workers
        self._on_progress("waiting for a Dask worker")
        deadline = time.monotonic() + NO_WORKER_SECONDS
        while not (workers := self._cluster.accepted()):
            if time.monotonic() > deadline:
                raise Unavailable(f"the scheduler at {self._address} has no worker. Start one and run this again.")
            time.sleep(POLL_SECONDS)
        return workers

    def _place(self, workers: dict[str, bool]) -> None:
        """One build to a worker, which uses all its cores. Workers busy with others' tasks come last."""
        taken = {order.worker for order in self._orders.values()}
        free = [address for address in workers if address not in taken and address in self._cluster.setups]
        waiting = [order for order in self._orders.values() if not order.worker and not self.cached(order.commit)]
        for order, address in zip(waiting, sorted(free, key=lambda address: not workers[address]), strict=False):
            setup = self._cluster.setups[address]
            try:
                self._send_source(address, setup.repo, order.commit)
            except WorkerLost:
                continue
            except (GitFailed, OSError) as error:
                self._cluster.refuse(address, f"it cannot be given the source: {error}")
                continue
            order.task = self._connection.submit(address, worker.build, setup, self._recipe, order.commit)
            order.worker = address
            self._on_progress(f"building {order.commit[:10]} on {self._cluster.names[address]}")

    def _send_source(self, address: str, theirs: Repository, commit_id: str) -> None:
        tips = self._connection.call(address, worker.tips_unless_present, theirs, commit_id)
        if tips is None:
            return
        name = f"{uuid.uuid4().hex}.bundle"
        with bundles.bundle(self._repo, commit_id, tips) as (path, shallow), path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                self._connection.call(address, worker.append, theirs, name, chunk)
            self._connection.call(address, worker.unbundle, theirs, name, shallow)

    def _collect(self, order: _Order, workers: dict[str, bool]) -> BuildOutcome | None:
        if not order.worker:
            return self.cached(order.commit)
        if order.worker in workers and not order.task.done():
            return None
        try:
            parcel = self._connection.result(order.worker, order.task)
        except (WorkerLost, worker.Abandoned):
            return self._retry(order, BuildOutcome(order.commit, error="its worker was lost", transient=True))
        except (Unavailable, OSError, RuntimeError) as error:
            self._connection.workers()  # Raises if it is the scheduler that was lost.
            self._cluster.refuse(order.worker, str(error))
            self._release(order)
            return None
        with self._cache.lock(self._builds.folder(order.commit)):
            outcome = self.cached(order.commit) or self._unpack(parcel)
            if outcome.transient:
                return self._retry(order, outcome)
            self._builds.add(outcome)
        return outcome

    def _unpack(self, parcel: worker.Parcel) -> BuildOutcome:
        theirs = parcel.outcome
        folder = self._builds.empty_folder(theirs.commit)
        wheel, log = (path and folder / path.name for path in (theirs.wheel, theirs.log))
        for path in filter(None, (wheel, log)):
            path.write_bytes(parcel.files[path.name])
            if file_sha256(path) != parcel.sha256[path.name]:
                return BuildOutcome(theirs.commit, error=f"{path.name} arrived damaged", transient=True)
        return replace(theirs, wheel=wheel, log=log)

    def _retry(self, order: _Order, failure: BuildOutcome) -> BuildOutcome | None:
        order.attempts += 1
        if order.attempts == ATTEMPTS:
            self._builds.add(failure)
            return failure
        self._on_progress(f"{order.commit[:10]} on {self._cluster.names[order.worker]}: {failure.error}; trying again")
        self._release(order)
        return None

    def _release(self, order: _Order) -> None:
        self._connection.cancel(order.task)
        order.worker, order.task = "", None
