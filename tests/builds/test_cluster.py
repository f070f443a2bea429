"""A real Dask scheduler and workers on loopback, each worker with a cache of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ort_builds.cluster import ClusterBuilder
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Repository
from ort_builds.source import BuildSettings
from ort_common.devices import CPU
from scratch_repo import PACK, contents, eventually, is_gone, read_pid

STEP = f'sh step && echo "$WORKER" > worker && git rev-list --count HEAD > depth && {PACK}'


@pytest.fixture
def connect(scratch, scratch_cache):
    def new(address, location=None):
        repo = Repository.open(location or str(scratch.folder), scratch_cache)
        return ClusterBuilder(address, repo, BuildSettings(Path(sys.executable), CPU, STEP), scratch_cache, print)

    return new


def finish(builder, *commits):
    for commit in commits:
        builder.start(commit)
    outcomes = {}
    while builder.running():
        outcomes |= {outcome.commit: outcome for outcome in builder.wait()}
    return [outcomes[commit] for commit in commits]


def sleeps_once(marker):
    """A step that names its worker and its sleeper, and passes the next time."""
    return f'[ -e {marker} ] || {{ echo "$WORKER" > {marker}.worker; setsid sleep 600 & echo $! > {marker}; wait; }}'


@pytest.mark.parametrize("source", ["folder", "url", "shallow"])
def test_wheels_and_errors_come_home(dask_cluster, connect, scratch, new_builder, tmp_path, source):
    commits = [
        scratch.commit({"step": step, "n": str(n)}) for n, step in enumerate(["", "", "echo error: no; false", ""])
    ]
    location = scratch.serve() if source == "url" else None
    if source == "shallow":
        location = str(tmp_path / "shallow")
        subprocess.run(["git", "clone", "-q", "--depth=3", scratch.serve(), location], check=True)
    with connect(dask_cluster.address, location) as builder:
        assert builder.slots() == 2
        last, first, broken = finish(builder, commits[3], commits[1], commits[2])
    assert {contents(outcome.wheel)["worker"] for outcome in (first, last)} == {"one\n", "two\n"}
    assert (contents(last.wheel)["n"], contents(last.wheel)["depth"]) == ("3", "3\n" if source == "shallow" else "4\n")
    assert broken.error == "error: no" and "error: no" in broken.log.read_text()
    assert new_builder(STEP).cached(commits[3]) == last


@pytest.mark.parametrize("how", ["cancel", "leave"])
def test_an_unwanted_build_dies_with_its_compilers(dask_cluster, connect, scratch, tmp_path, how):
    commit = scratch.commit({"step": sleeps_once(tmp_path / "pid")})
    with connect(dask_cluster.address) as builder:
        builder.start(commit)
        sleeper = read_pid(tmp_path / "pid")
        if how == "cancel":
            builder.cancel(commit)
            eventually(lambda: is_gone(sleeper))
            assert builder.cached(commit) is None and not builder.running()
    eventually(lambda: is_gone(sleeper))


def test_losses_and_refusals(new_dask_cluster, connect, scratch, tmp_path):
    """In one test, because starting a cluster takes longer than all of this."""
    cluster = new_dask_cluster(one={}, two={}, odd={"CXXFLAGS": "-O0"})
    retried, orphaned = (scratch.commit({"step": sleeps_once(tmp_path / name)}) for name in ("first", "second"))
    with connect(cluster.address) as builder:
        assert builder.slots() == 2
        (refusal,) = builder.refusals()
        assert "worker odd" in refusal and "CXXFLAGS is -O0" in refusal

        builder.start(retried)
        sleeper = read_pid(tmp_path / "first")
        lost = (tmp_path / "first.worker").read_text().strip()
        cluster.workers[lost].kill()
        (outcome,) = finish(builder, retried)
        assert contents(outcome.wheel)["worker"].strip() == {"one": "two", "two": "one"}[lost]
        eventually(lambda: is_gone(sleeper))

        with pytest.MonkeyPatch.context() as changed:
            changed.setitem(os.environ, "CXXFLAGS", "-O1")
            with pytest.raises(Unavailable, match=r"no worker can build.*worker odd"), connect(cluster.address):
                pass

        builder.start(orphaned)
        sleeper = read_pid(tmp_path / "second")
        cluster.scheduler.kill()
        with pytest.raises(Unavailable, match="lost the Dask scheduler"):
            builder.wait()
        assert builder.cached(retried) and not builder.cached(orphaned)
    eventually(lambda: is_gone(sleeper))


@pytest.mark.parametrize("address", ["", "nonsense://127.0.0.1:1"])
def test_a_bad_address_is_refused(connect, address):
    with pytest.raises(BadCandidate, match="tls://host"), connect(address):
        pass
