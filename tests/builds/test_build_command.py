import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ort_builds.errors import Unavailable
from ort_builds.source.steps.build_log import diagnose
from scratch_repo import PACK, ScratchRepo, contents, eventually, is_gone, read_pid, snapshot

RUN_STEP = f"sh step && {PACK}"


def test_a_wheel_holds_its_commit_and_nothing_older(scratch, new_builder, build):
    first = scratch.commit({"a": "1", "gone": "1", ".gitignore": "litter"})
    scratch.git("tag", "-a", "v1", "-m", "Release")
    second = scratch.commit({"a": "2", "gone": None})
    (scratch.folder / "a").write_text("uncommitted")
    before = snapshot(scratch.folder)
    builder = new_builder(f"git describe --abbrev=0 > tag && {PACK} && touch litter && echo edited > a")
    assert contents(build(builder, first).wheel) == {"a": "1", "gone": "1", "tag": "v1\n"}
    assert contents(build(builder, second).wheel) == {"a": "2", "tag": "v1\n"}
    assert snapshot(scratch.folder) == before


def test_a_clone_without_blobs_builds(scratch, new_builder, build):
    commit = scratch.commit({"a": "1"})
    assert contents(build(new_builder(PACK, scratch.serve()), commit).wheel) == {"a": "1"}


@pytest.mark.parametrize("origin_is_gone", [False, True])
def test_submodules_follow_the_commit(scratch, new_builder, build, tmp_path, origin_is_gone):
    library = ScratchRepo(tmp_path / "library")
    library.commit({"b": "1"})
    scratch.git("submodule", "--quiet", "add", "../library", "deps/library")
    first = scratch.commit({})
    library.commit({"b": "2"})
    scratch.git("submodule", "--quiet", "update", "--remote")
    second = scratch.commit({})
    shutil.rmtree(library.folder if origin_is_gone else scratch.folder / ".git" / "modules")
    builder = new_builder(PACK)
    assert [contents(build(builder, commit).wheel)["deps/library/b"] for commit in (second, first)] == ["2", "1"]


def test_wheels_and_failures_are_remembered(scratch, new_builder, build):
    broken = scratch.commit({"step": "echo 'cc -Werror'; echo \"$PWD/k.cc:3:1: error: no such thing\"; exit 1"})
    sound = scratch.commit({"step": ""})
    builder = new_builder(RUN_STEP)
    outcomes = [build(builder, commit) for commit in (broken, sound)]
    assert outcomes[0].error == "k.cc:3:1: error: no such thing"
    assert [new_builder(RUN_STEP).cached(commit) for commit in (broken, sound)] == outcomes
    assert new_builder(RUN_STEP).estimate_seconds(2) == 2 * outcomes[1].seconds


@pytest.mark.parametrize("step", ["echo 'ld: No space left on device'; exit 1", "kill -9 $$"])
def test_the_machines_faults_are_not_remembered(scratch, new_builder, build, step):
    sound, unlucky = scratch.commit({"step": ""}), scratch.commit({"step": step})
    builder = new_builder(RUN_STEP)
    build(builder, sound)
    assert build(builder, unlucky).transient
    assert new_builder(RUN_STEP).cached(unlucky) is None


def test_whatever_shapes_a_wheel_builds_it_anew(scratch, new_builder, build, tmp_path, monkeypatch):
    commit = scratch.commit({"a": "1"})
    script = tmp_path / "my build.sh"
    script.write_text(PACK)
    command = f"echo once more >> {tmp_path}/log; sh {shlex.quote(str(script))}"
    wheel = build(new_builder(command), commit).wheel
    assert new_builder(command).cached(commit)
    assert not new_builder(f"{command} --fast").cached(commit)
    with monkeypatch.context() as changed:
        changed.setenv("CXXFLAGS", "-O1")
        assert not new_builder(command).cached(commit)
    script.write_text(f"{PACK} # edited")
    assert not new_builder(command).cached(commit)
    script.write_text(PACK)
    wheel.write_bytes(wheel.read_bytes()[:-1])
    assert not new_builder(command).cached(commit)


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("true", "0 wheels"),
        (f'{PACK} && cd "$ORT_BISECT_WHEEL_DIR" && cp *.whl second.whl', "2 wheels"),
        ('echo half > "$ORT_BISECT_WHEEL_DIR/a.whl"', "damaged"),
        (f"{PACK} && exit 3", "status 3"),
    ],
)
def test_anything_but_one_whole_wheel_fails(scratch, new_builder, build, command, error):
    outcome = build(new_builder(command), scratch.commit({"a": "1"}))
    assert outcome.wheel is None and error in outcome.error


def test_alike_failures_stop_only_a_recipe_that_never_built(scratch, new_builder, build):
    broken = [scratch.commit({"step": "no-such-compiler", "n": str(n)}) for n in range(3)]
    sound = scratch.commit({"step": ""})
    builder = new_builder(RUN_STEP)
    with pytest.raises(Unavailable, match="no-such-compiler"):
        for commit in broken:
            build(builder, commit)
    builder = new_builder(RUN_STEP)
    assert not any(map(builder.cached, broken))
    assert [bool(build(builder, commit).error) for commit in (sound, *broken)] == [False, True, True, True]


BUILD_ONE = """
import pathlib, sys
from ort_common.devices import CPU
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_builds.source import BuildSettings, LocalBuilder
cache = Cache(pathlib.Path(sys.argv[1]))
settings = BuildSettings(pathlib.Path(sys.executable), CPU, sys.argv[3])
builder = LocalBuilder(Repository.open(sys.argv[2], cache), settings, cache, print)
builder.start(sys.argv[4])
builder.wait()
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process_and_no_wheel(scratch, scratch_cache, new_builder, build, tmp_path, how):
    commit = scratch.commit({"a": "1"})
    pid = tmp_path / "pid"
    # Like Ninja's compilers, the sleeper leaves the build's process group.
    command = f"{PACK}; [ -e {pid} ] || {{ touch .git/index.lock; setsid sleep 600 & echo $! > {pid}; wait; }}"
    with subprocess.Popen(
        [sys.executable, "-c", BUILD_ONE, scratch_cache.root, scratch.folder, command, commit]
    ) as tool:
        sleeper = read_pid(pid)
        tool.send_signal(how)
    eventually(lambda: is_gone(sleeper))
    builder = new_builder(command)
    assert builder.cached(commit) is None
    assert contents(build(builder, commit).wheel) == {"a": "1"}


@pytest.mark.parametrize(
    ("log", "error"),
    [
        ("FAILED: k.o\ng++ -Werror k.cc\nk.cc:7:2: error: first\nk.cc:9:2: error: second", "k.cc:7:2: error: first"),
        (
            "-- Test A - Failed\nCMake Error at a.txt:3 (find):\n  No Eigen.\nmore",
            "CMake Error at a.txt:3: No Eigen.",
        ),
        (
            f"CMake Error at /{'long/' * 90}Find.cmake:7 (message):\n  Could NOT find\n\n  cuDNN 8.\nCall Stack:\n  x",
            "CMake Error at Find.cmake:7: Could NOT find cuDNN 8.",
        ),
        (
            "CMake Error at T.cmake:5 (message):\n  It fails with:\n"
            + "    cc -c a.c\n" * 90
            + "    ld: cannot find -lz",
            "CMake Error at T.cmake:5: ld: cannot find -lz",
        ),
        ("fatal: not a git repository\nk.cu(12): error: bad", "k.cu(12): error: bad"),
        (
            "Traceback:\n  x\nModuleNotFoundError: no numpy\nsubprocess.CalledProcessError: 1",
            "ModuleNotFoundError: no numpy",
        ),
        ("usage: build.py\nbuild.py: error: unrecognized arguments", "build.py: error: unrecognized arguments"),
    ],
)
def test_the_first_real_error_is_picked(tmp_path, log, error):
    (tmp_path / "log").write_text(log)
    assert diagnose(tmp_path / "log", 0, 1, Path("/source")).error == error
