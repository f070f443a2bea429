import sys
from pathlib import Path

import pytest

from ort_builds.cache import Cache
from ort_builds.history import Repository
from ort_builds.source import BuildSettings, LocalBuilder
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
        return LocalBuilder(repo, BuildSettings(Path(sys.executable), "cpu", command, **settings), cache, print)

    return new


@pytest.fixture
def build():
    def one(builder, commit_id):
        builder.start(commit_id)
        (outcome,) = builder.wait()
        return outcome

    return one
