"""What runs on a Dask worker."""

import asyncio
import hashlib
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from ort_builds.cache.entries import Cache
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Repository, bundles
from ort_builds.installing.conda import conda_python
from ort_builds.source.build_commit import CommitBuild
from ort_builds.source.builder import BuildOutcome
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.choice import choose_toolchain
from ort_builds.source.tools.host import probe
from ort_builds.source.tools.toolchain import Toolchain
from ort_common.scratch import scratch_folder

MAX_LOG_BYTES = 8 * 2**20


class Abandoned(Exception):
    """Nobody waits for this build any more."""


@dataclass(frozen=True)
class Setup:
    """A worker's own toolchain and repository. The paths are the worker's."""

    toolchain: Toolchain
    repo: Repository
    release: str


@dataclass(frozen=True)
class Parcel:
    outcome: BuildOutcome
    files: dict[str, bytes]
    sha256: dict[str, str]


async def prepare(recipe: Recipe, python: Path, python_version: str, url: str | None, name: str) -> Setup:
    def prepare_here() -> Setup:
        cache = Cache.default()
        toolchain = choose_toolchain(recipe, _same_python(python, python_version, cache), cache)
        repo = None
        with suppress(Unavailable, BadCandidate):  # A bundle then brings what the URL did not.
            repo = Repository.open(url, cache) if url else None
        return Setup(toolchain, repo or bundles.receiver(name, cache), version("ort-bisect"))

    return await asyncio.to_thread(prepare_here)


async def tips_unless_present(repo: Repository, commit_id: str) -> list[str] | None:
    return await asyncio.to_thread(bundles.tips_unless_present, repo, commit_id)


async def append(repo: Repository, name: str, chunk: bytes) -> None:
    with repo.cache.entry("transfers", name).open("ab") as file:
        await asyncio.to_thread(file.write, chunk)


async def unbundle(repo: Repository, name: str, shallow: str) -> None:
    bundle = repo.cache.entry("transfers", name)
    try:
        await asyncio.to_thread(bundles.receive, repo, bundle, shallow)
    finally:
        bundle.unlink()


def build(setup: Setup, recipe: Recipe, commit_id: str) -> Parcel:
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        # Dask cannot stop a thread. It marks the task when its future is cancelled or its client is gone.
        if task.state != "executing" or worker.status.name in ("closing", "closed"):
            raise Abandoned

    cache = setup.repo.cache
    with cache.in_use(), scratch_folder(cache.entry("transfers", "")) as folder:
        outcome = CommitBuild(setup.repo, recipe, setup.toolchain, lambda _: None, watch).run(commit_id, folder)
        files = {outcome.wheel.name: outcome.wheel.read_bytes()} if outcome.wheel else {}
        if outcome.log:
            with outcome.log.open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - MAX_LOG_BYTES))
                files[outcome.log.name] = log.read()
    return Parcel(outcome, files, {name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def _same_python(python: Path, python_version: str, cache: Cache) -> Path:
    for candidate in (python, Path(sys.executable), Path(shutil.which(f"python{python_version}") or python)):
        with suppress(Unavailable):
            if probe(candidate, [], cache).python == python_version:
                return candidate
    return conda_python(python_version, cache)
