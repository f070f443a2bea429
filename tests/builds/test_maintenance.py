import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ort_builds.cache.prune import SECTIONS, prune, usage
from scratch_repo import PACK, ScratchRepo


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


def test_prune_spares_a_cache_in_use(tool, scratch_cache):
    with scratch_cache.in_use():
        assert "another command" in tool("cache", "prune", "--all", status=4)
    assert "no section" in tool("cache", "prune", "..", status=2)


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("content")
    return {root / name for name in names}


def files(cache):
    return {path for path in cache.root.rglob("*") if path.is_file() and path.parent.name != "locks"}


def test_prune_removes_only_what_it_made(scratch, scratch_cache, new_builder, build):
    names = ["scripts/train.py", "downloads/0123456789abcdef/a.jpg", "builds/v1/app", "workloads/cpu/mine.toml"]
    theirs = write(scratch_cache.root, *names, "ccache/objects/notes.txt", "archives/tmp_backups/a")
    assert prune(scratch_cache, SECTIONS) == []
    build(new_builder(PACK), scratch.commit({"a": "1"}))
    scratch_cache.entry("workloads", "cpu")
    assert prune(scratch_cache, SECTIONS)
    assert files(scratch_cache) == theirs
    assert usage(scratch_cache) == []


def test_a_cache_of_the_first_release_can_be_pruned(scratch_cache):
    locked = ["downloads/083ef4448790a7c1", "environments/9b027afeec49f986", "clones/513eeafdad2e2e47"]
    write(scratch_cache.root, *(f"{entry}/file" for entry in locked), *(f"locks/{e.replace('/', '-')}" for e in locked))
    write(scratch_cache.root, "unpacked/uv/CACHEDIR.TAG", "workloads/cpu/preprocess.onnx", "ccache/objects/0/a/object")
    write(scratch_cache.root, "clones/513eeafdad2e2e47.draft/HEAD", "transfers/tmpab_12xyz/commits.bundle")
    prune(scratch_cache, SECTIONS)
    assert not files(scratch_cache)


def age(*entries):
    for path in (path for entry in entries for path in (entry, *entry.rglob("*"))):
        os.utime(path, (time.time() - 40 * 86400,) * 2, follow_symlinks=False)


def test_an_old_clone_takes_its_own_checkouts_and_no_others(tmp_path, scratch, scratch_cache, new_builder, build):
    def entries():
        return {entry for section in ("clones", "checkouts") for entry in (scratch_cache.root / section).iterdir()}

    build(new_builder(PACK), scratch.commit({"a": "1"}))
    old, other = entries(), ScratchRepo(tmp_path / "other")
    commit = other.commit({"b": "1"})
    build(new_builder(PACK, str(other.folder)), commit)
    new = entries() - old
    age(*old)
    prune(scratch_cache, ["clones"], older_than_days=30)
    assert entries() == new


def test_an_entry_is_new_if_it_was_used_or_changed_deep_inside(scratch_cache):
    def made(name):
        return scratch_cache.filled("toolchains", name, lambda folder: write(folder, "deep/down/file"))

    idle, used, changed = map(made, ["idle", "used", "changed"])
    age(idle, used, changed)
    made("used")
    write(changed, "deep/down/file")
    prune(scratch_cache, ["toolchains"], older_than_days=30)
    assert [entry.exists() for entry in (idle, used, changed)] == [False, True, True]


def test_doctor_names_what_is_missing(tool, scratch):
    options = ("doctor", "--device", "cpu", "--repo", str(scratch.folder))
    assert tool(*options)["ready"]
    assert list(problems(tool(*options, status=4, CXX="no-such-compiler"))) == ["compiler"]
    assert "no-such-container" in problems(tool(*options, "--build-in", "no-such-container", status=4))["compiler"]
