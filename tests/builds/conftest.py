import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_builds.source import BuildSettings, LocalBuilder
from ort_common.children import child
from ort_common.devices import CPU
from scratch_repo import ScratchRepo


@pytest.fixture(autouse=True)
def own_machine_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_BISECT_LOCK", str(tmp_path / "machine.lock"))


@pytest.fixture
def scratch(tmp_path):
    return ScratchRepo(tmp_path / "my répo")


@pytest.fixture
def scratch_cache(tmp_path):
    return Cache(tmp_path / "my cäche")


@pytest.fixture
def new_builder(scratch, scratch_cache):
    """Each builder stands for a new command on the same cache."""

    def new(command=None, location=None, cache=scratch_cache, **settings):
        repo = Repository.open(location or str(scratch.folder), cache)
        return LocalBuilder(repo, BuildSettings(Path(sys.executable), CPU, command, **settings), cache, print)

    return new


@pytest.fixture
def build():
    def one(builder, commit_id):
        builder.start(commit_id)
        (outcome,) = builder.wait()
        return outcome

    return one


@dataclass
class DaskCluster:
    address: str
    scheduler: subprocess.Popen
    workers: dict[str, subprocess.Popen]


@contextmanager
def started_cluster(folder, workers):
    """`workers` gives each one's name and extra variables."""
    distributed = pytest.importorskip("distributed")
    described = folder / "scheduler.json"
    common = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={described}"]
    with ExitStack() as stack:

        def start(name, arguments, variables):
            own = {"WORKER": name, "ORT_BISECT_CACHE": str(folder / name), "ORT_BISECT_LOCK": str(folder / "lock")}
            command = [sys.executable, "-m", "dask", *arguments, *common]
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            return stack.enter_context(child(command, env=os.environ | own | variables, cwd=folder, stderr=log))

        scheduler = start("scheduler", ["scheduler", "--port=0"], {})
        processes = {
            name: start(name, ["worker", "--no-nanny", "--nthreads=1", f"--name={name}"], variables)
            for name, variables in workers.items()
        }
        with distributed.Client(scheduler_file=str(described), set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=60)
            address = client.scheduler.address
        yield DaskCluster(address, scheduler, processes)


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    with started_cluster(tmp_path_factory.mktemp("cluster"), {"one": {}, "two": {}}) as cluster:
        yield cluster


@pytest.fixture
def new_dask_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda **workers: stack.enter_context(started_cluster(tmp_path_factory.mktemp("cluster"), workers))
