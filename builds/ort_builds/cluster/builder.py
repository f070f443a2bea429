"""Hands builds to workers and brings their wheels home.

Bundles and wheels travel only inside `start` and `wait`, so never while this machine is timing.
"""

import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

from ort_builds.cache import Cache, file_sha256
from ort_builds.cluster import worker
from ort_builds.cluster.connection import POLL_SECONDS, Connection, WorkerLost
from ort_builds.cluster.crew import Crew
from ort_builds.errors import Unavailable
from ort_builds.history import Repository, bundles
from ort_builds.history.commands import GitFailed
from ort_builds.source.builder import BuildOutcome, BuildSettings
from ort_builds.source.estimate import seconds_per_build
from ort_builds.source.ledger import Ledger
from ort_builds.source.recipe import Recipe

ATTEMPTS = 3
NO_WORKER_SECONDS = 60
CHUNK_BYTES = 32 * 2**20


@dataclass
class _Job:
    commit: str
    attempts: int = 0
    worker: str = ""
    """Empty while the job waits for one."""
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
        self._jobs: dict[str, _Job] = {}
        self._any_ended = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._connection = Connection(self._address)
            stack.callback(self._connection.close)
            self._crew = Crew(self._connection, self._repo, self._recipe, self._python)
            self._workers()
            self._ledger = Ledger(self._cache, self._recipe.key(self._crew.toolchain))
            stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._jobs.clear()
        self._connection.close()  # The scheduler cancels what a departed client asked for.

    def slots(self) -> int:
        ours = {job.worker for job in self._jobs.values()}
        return max(1, sum(idle or address in ours for address, idle in self._crew.muster().items()))

    def refusals(self) -> list[str]:
        """Why workers are left out. Each is also logged as a warning, once."""
        return list(self._crew.refusals.values())

    def cached(self, commit_id: str) -> BuildOutcome | None:
        return self._ledger.find(commit_id)

    def estimate_seconds(self, builds: int) -> float | None:
        each = seconds_per_build(self._recipe, self._ledger)
        return None if each is None else each * -(-builds // self.slots())

    def start(self, commit_id: str) -> None:
        self._jobs.setdefault(commit_id, _Job(commit_id, is_pilot=not self._any_ended))
        self._place(self._workers())

    def running(self) -> set[str]:
        return set(self._jobs)

    def cancel(self, commit_id: str) -> None:
        job = self._jobs.pop(commit_id, None)
        if job and job.task:
            self._connection.cancel(job.task)

    def wait(self) -> list[BuildOutcome]:
        while self._jobs:
            workers = self._workers()
            outcomes = [outcome for job in list(self._jobs.values()) if (outcome := self._collect(job, workers))]
            for outcome in outcomes:
                self.cancel(outcome.commit)
            self._place(workers)
            if outcomes:
                self._any_ended = True
                # Broken commits fail sooner than sound ones build, so the first round is heard out.
                if not any(job.is_pilot for job in self._jobs.values()):
                    self._ledger.check_hope()
                return outcomes
            time.sleep(POLL_SECONDS)
        return []

    def _workers(self) -> dict[str, bool]:
        if workers := self._crew.muster():
            return workers
        self._on_progress("waiting for a Dask worker")
        deadline = time.monotonic() + NO_WORKER_SECONDS
        while not (workers := self._crew.muster()):
            if time.monotonic() > deadline:
                raise Unavailable(f"the scheduler at {self._address} has no worker. Start one and run this again.")
            time.sleep(POLL_SECONDS)
        return workers

    def _place(self, workers: dict[str, bool]) -> None:
        """One build to a worker, which uses all its cores. Workers busy with others' tasks come last."""
        taken = {job.worker for job in self._jobs.values()}
        free = [address for address in workers if address not in taken and address in self._crew.benches]
        waiting = [job for job in self._jobs.values() if not job.worker and not self.cached(job.commit)]
        for job, address in zip(waiting, sorted(free, key=lambda address: not workers[address]), strict=False):
            bench = self._crew.benches[address]
            try:
                self._send_source(address, bench.repo, job.commit)
            except WorkerLost:
                continue
            except (GitFailed, OSError) as error:
                self._crew.refuse(address, f"it cannot be given the source: {error}")
                continue
            job.task = self._connection.submit(address, worker.build, bench, self._recipe, job.commit)
            job.worker = address
            self._on_progress(f"building {job.commit[:10]} on {self._crew.names[address]}")

    def _send_source(self, address: str, theirs: Repository, commit_id: str) -> None:
        tips = self._connection.call(address, worker.tips_unless_present, theirs, commit_id)
        if tips is None:
            return
        name = f"{uuid.uuid4().hex}.bundle"
        with bundles.bundle(self._repo, commit_id, tips) as (path, shallow), path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                self._connection.call(address, worker.append, theirs, name, chunk)
            self._connection.call(address, worker.unbundle, theirs, name, shallow)

    def _collect(self, job: _Job, workers: dict[str, bool]) -> BuildOutcome | None:
        if not job.worker:
            return self.cached(job.commit)
        if job.worker in workers and not job.task.done():
            return None
        try:
            parcel = self._connection.result(job.worker, job.task)
        except (WorkerLost, worker.Abandoned):
            return self._retry(
                job, BuildOutcome(job.commit, None, None, "its worker was lost", None, 0, transient=True)
            )
        except (Unavailable, OSError, RuntimeError) as error:
            self._connection.workers()  # Raises if it is the scheduler that was lost.
            self._crew.refuse(job.worker, str(error))
            self._release(job)
            return None
        with self._cache.lock(self._ledger.folder(job.commit)):
            outcome = self.cached(job.commit) or self._unpack(parcel)
            if outcome.transient:
                return self._retry(job, outcome)
            self._ledger.add(outcome)
        return outcome

    def _unpack(self, parcel: worker.Parcel) -> BuildOutcome:
        theirs = parcel.outcome
        folder = self._ledger.empty_folder(theirs.commit)
        wheel, library, log = (path and folder / path.name for path in (theirs.wheel, theirs.library, theirs.log))
        for path in filter(None, (wheel, library, log)):
            path.write_bytes(parcel.files[path.name])
            if file_sha256(path) != parcel.sha256[path.name]:
                return BuildOutcome(theirs.commit, None, None, f"{path.name} arrived damaged", None, 0, transient=True)
        return replace(theirs, wheel=wheel, library=library, log=log)

    def _retry(self, job: _Job, failure: BuildOutcome) -> BuildOutcome | None:
        job.attempts += 1
        if job.attempts == ATTEMPTS:
            self._ledger.add(failure)
            return failure
        self._on_progress(f"{job.commit[:10]} on {self._crew.names[job.worker]}: {failure.error}; trying again")
        self._release(job)
        return None

    def _release(self, job: _Job) -> None:
        self._connection.cancel(job.task)
        job.worker, job.task = "", None
