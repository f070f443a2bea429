import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scratch_repo import PACK


@pytest.fixture
def tool(scratch_cache):
    def call(*arguments, status=0, **variables):
        environment = os.environ | {"ORT_BISECT_CACHE": str(scratch_cache.root), "UV_OFFLINE": "1"} | variables
        command = [Path(sys.executable).with_name("ort-bisect"), *arguments, "--json"]
        ended = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert ended.returncode == status, ended.stderr
        return json.loads(ended.stdout) if ended.stdout else ended.stderr

    return call


def sections(listing):
    return {each["section"] for each in listing["sections"]}


def problems(report):
    return {check["name"]: check["text"] for check in report["checks"] if check["status"] == "problem"}


def test_prune_keeps_built_wheels_unless_told(tool, scratch, new_builder, build):
    first, second = scratch.commit({"a": "1"}), scratch.commit({"a": "2"})
    build(new_builder(PACK), first)
    assert {"builds", "checkouts", "clones"} <= sections(tool("cache"))
    assert sections(tool("cache", "prune")) == {"checkouts"}
    assert "builds" in sections(tool("cache", "prune", "--all", "--dry-run"))
    assert not sections(tool("cache", "prune", "builds", "--older-than", "1"))
    assert new_builder(PACK).cached(first)
    tool("cache", "prune", "--all")
    assert tool("cache", "list")["bytes"] == 0
    assert build(new_builder(PACK), second).wheel


def test_prune_spares_a_cache_in_use_and_a_folder_that_is_none(tool, scratch_cache):
    theirs = scratch_cache.entry("downloads", "holiday.jpg")
    theirs.touch()
    tool("cache", "prune", "--all")
    with scratch_cache.in_use():
        assert "another command" in tool("cache", "prune", "--all", status=4)
    assert "no section" in tool("cache", "prune", "..", status=2)
    assert theirs.exists()


def test_doctor_names_what_is_missing(tool, scratch):
    options = ("doctor", "--device", "cpu", "--repo", str(scratch.folder))
    assert tool(*options)["ready"]
    assert list(problems(tool(*options, status=4, CXX="no-such-compiler"))) == ["compiler"]
    assert "no-such-container" in problems(tool(*options, "--build-in", "no-such-container", status=4))["compiler"]
