"""The built-in build, on a stand-in for ORT's `build.py`. benchmarks/search_compute.py compiles the real one."""

import json
import os
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from ort_builds.cache.entries import Cache
from ort_builds.errors import Unavailable
from ort_builds.source.built_in import BuiltInBuild
from ort_builds.source.flags import build_flags
from ort_builds.source.recipe import Recipe
from ort_builds.source.tree import archives
from ort_builds.source.tree.checkout import Checkout
from ort_builds.source.tree.mends import mend
from ort_common.devices import CPU, CUDA, TENSORRT
from scratch_repo import ScratchRepo, contents

pytestmark = pytest.mark.wheels

SCRIPT = """
import argparse, hashlib, json, os, pathlib, sys, zipfile
parser = argparse.ArgumentParser()
for flag in "--update --build --build_wheel --skip_tests --build_shared_lib --mine NEW_FLAGS".split():
    parser.add_argument(flag, action="store_true", help="as opposed to --use_cache")
for flag in "--build_dir --config --parallel".split():
    parser.add_argument(flag)
parser.add_argument("--cmake_extra_defines", nargs="+")
args = parser.parse_args()
if not args.build:
    sys.exit()
for moving in pathlib.Path("cmake").glob("external/eigen.cmake"):
    zipfile.ZipFile(moving.read_text().split('"')[1]).extractall("python")
for deps in pathlib.Path("cmake").glob("deps.txt"):
    _, url, sha1 = deps.read_text().strip().split(";")
    if not os.path.exists(url) or hashlib.sha1(pathlib.Path(url).read_bytes()).hexdigest() != sha1:
        sys.exit("SHA1 hash does not match expected value")
    zipfile.ZipFile(url).extractall("python")
out = pathlib.Path(args.build_dir, args.config)
(out / "dist").mkdir(parents=True, exist_ok=True)
(out / "_deps").mkdir(exist_ok=True)
with open(out / "_deps" / "uses", "a") as uses:
    uses.write("+")
(out / "uses.txt").write_text((out / "_deps" / "uses").read_text())
for file in pathlib.Path("python").rglob("*.*"):
    (out / file.name).write_text(file.read_text())
with zipfile.ZipFile(out / "dist" / "onnxruntime-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("call", json.dumps({**vars(args), "inside": os.environ.get("INSIDE")}))
    for file in [*out.glob("*.*"), *pathlib.Path("cmake").glob("*.in")]:
        wheel.write(file, file.name)
if args.build_shared_lib:
    (out / "libonnxruntime.so").write_text("library")
"""
OLD = {"tools/ci_build/build.py": SCRIPT.replace("NEW_FLAGS", "")}
NEW = {"tools/ci_build/build.py": SCRIPT.replace("NEW_FLAGS", "--allow_running_as_root --no_telemetry")}


@pytest.fixture(scope="module")
def scratch_cache(tmp_path_factory):
    """Shared, so that the build's Python packages are installed once."""
    return Cache(tmp_path_factory.mktemp("built in") / "my cäche")


def call(outcome):
    return json.loads(contents(outcome.wheel)["call"])


def test_each_commit_gets_the_flags_that_it_knows(scratch, new_builder, build):
    builder = new_builder(flags=("--mine", "--cmake_extra_defines", "A=b c"))
    old, new = (build(builder, scratch.commit(files)) for files in (OLD, NEW))
    assert call(new)["no_telemetry"] and call(new)["allow_running_as_root"]
    assert call(old)["mine"] and call(old)["config"] == "Release"
    assert {"onnxruntime_BUILD_UNIT_TESTS=OFF", "A=b c"} <= set(call(old)["cmake_extra_defines"])
    assert call(old)["build_dir"] == call(new)["build_dir"]
    assert contents(old.wheel)["onnxruntime/capi/libonnxruntime.so"] == "library"


def test_a_script_whose_help_is_broken_still_builds(scratch, new_builder, build):
    script = SCRIPT.replace(
        "args = ",
        'parser.add_argument("--no_telemetry", action="store_true")\nassert "--help" not in sys.argv\nargs = ',
    )
    assert call(build(new_builder(), scratch.commit({"tools/ci_build/build.py": script})))["no_telemetry"]


def test_nothing_of_one_build_reaches_the_next(scratch, new_builder, build):
    header = {"cmake/onnxruntime_config.h.in": '#define ORT_BUILD_INFO "@ORT_BUILD_INFO@"'}
    builder = new_builder()
    first = contents(build(builder, scratch.commit(OLD | header | {"python/a.py": "1"})).wheel)
    second = contents(build(builder, scratch.commit({"python/a.py": None})).wheel)
    assert "a.py" in first and "a.py" not in second
    assert "@" not in second["onnxruntime_config.h.in"]


def test_downloads_are_kept_until_the_dependencies_change(scratch, new_builder, build):
    builder = new_builder()
    changes = (OLD, {"python/a.py": "1"}, {"cmake/patches/eigen.patch": "1"})
    assert [contents(build(builder, scratch.commit(files)).wheel)["uses.txt"] for files in changes] == ["+", "++", "+"]


def test_a_patch_is_applied_unless_the_commit_has_it(scratch, new_builder, build, tmp_path):
    commits = [scratch.commit(OLD | {"python/a.py": f"{text}\n"}) for text in ("rotten", "mended", "rewritten")]
    patch = tmp_path / "mend it.patch"
    patch.write_text(scratch.git("diff", *commits[:2]) + "\n")
    builder = new_builder(patches=(patch,))
    before, after, beyond = (build(builder, commit) for commit in commits)
    assert contents(before.wheel)["a.py"] == contents(after.wheel)["a.py"] == "mended\n"
    assert "mend it.patch does not apply" in beyond.error


def test_an_archive_whose_hash_changed_is_remade_from_its_commit(scratch, new_builder, build, tmp_path):
    eigen = ScratchRepo(tmp_path / "eigen.git")
    pinned = eigen.commit({"core.h": "pinned"})
    eigen.commit({"core.h": "later"})
    line = f"eigen;{eigen.serve().removesuffix('.git')}/-/archive/{pinned}/eigen-{pinned}.zip;{'0' * 40}\n"
    outcome = build(new_builder(), scratch.commit(OLD | {"cmake/deps.txt": line}))
    assert contents(outcome.wheel)["core.h"] == "pinned"


def test_a_moving_branch_of_eigen_is_pinned(scratch, new_builder, build, tmp_path, monkeypatch):
    eigen = ScratchRepo(tmp_path / "eigen.git")
    monkeypatch.setitem(archives.PINNED_BRANCHES, "3.4", eigen.commit({"core.h": "pinned"}))
    eigen.commit({"core.h": "later"})
    url = f"{eigen.serve().removesuffix('.git')}/-/archive/3.4/eigen-3.4.zip"
    files = {"cmake/external/eigen.cmake": f"# file:///gone/-/archive/3.4/e.zip\nFetchContent_Declare(eigen URL {url})"}
    assert contents(build(new_builder(), scratch.commit(OLD | files)).wheel)["core.h"] == "pinned"


def test_only_what_a_build_reads_is_fetched(scratch, new_builder, build, tmp_path):
    for name in ("emsdk", "optional", "skipped", "onnx"):
        ScratchRepo(tmp_path / name).commit({f"{name}.h": name})
        scratch.git("submodule", "--quiet", "add", f"../{name}", f"python/{name}")
    scratch.git("config", "submodule.python/skipped.update", "none")
    unread = {"onnxruntime/test/testdata/a.txt": "1", "onnxruntime/test/python/b.onnx": "2", "js/c.js": "3"}
    commit = scratch.commit(OLD | unread)
    for path in unread:
        blob = scratch.git("rev-parse", f"HEAD:{path}")
        (scratch.folder / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    for folder in (tmp_path / "optional", scratch.folder / ".git/modules/python/optional"):
        shutil.rmtree(folder)
    assert [name for name in contents(build(new_builder(), commit).wheel) if name.endswith(".h")] == ["onnx.h"]


def test_build_in_need_not_pass_on_variables_or_the_folder(scratch, new_builder, build):
    wrapper = shlex.join(["env", "--ignore-environment", "--chdir=/", f"PATH={os.defpath}", "INSIDE=a b"])
    assert call(build(new_builder(build_in=wrapper), scratch.commit(OLD)))["inside"] == "a b"


@pytest.mark.parametrize("wrapper", ["no-such-container", "true"])
def test_a_build_in_that_runs_nothing_stops_at_once(scratch, new_builder, build, wrapper):
    with pytest.raises(Unavailable, match="--build-in cannot read the cache"):
        build(new_builder(build_in=wrapper), scratch.commit(OLD))


def test_a_missing_compiler_stops_at_once(scratch, new_builder, build, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(Unavailable, match=r"no C\+\+ compiler"):
        build(new_builder(), scratch.commit(OLD | {"cmake/CMakeLists.txt": ""}))


def test_the_users_defines_replace_ours():
    recipe = Recipe(CPU, flags=("--cmake_extra_defines", "FETCHCONTENT_TRY_FIND_PACKAGE_MODE:STRING=OPT_IN"))
    ours, theirs = (build_flags(r, {"--cmake_extra_defines"}, Path("/b"), 2, {}, False) for r in (Recipe(CPU), recipe))
    assert [flag for flag in ours if "FIND_PACKAGE" in flag] == ["FETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER"]
    assert [flag for flag in theirs if "FIND_PACKAGE" in flag] == ["FETCHCONTENT_TRY_FIND_PACKAGE_MODE:STRING=OPT_IN"]


def test_a_gpu_build_has_the_kernels_that_official_wheels_have():
    script = """
        BUILD_ARGS+=("--cmake_extra_defines" "onnxruntime_OF_ANOTHER_DEVICE=ON")
        BUILD_ARGS+=("--cmake_extra_defines" "CMAKE_CUDA_ARCHITECTURES=${ARCHS}" "onnxruntime_USE_SOME_GEMM=OFF")
    """
    flags = build_flags(Recipe(CUDA), {"--cmake_extra_defines"}, Path("/b"), 2, {}, False, script)
    assert "onnxruntime_USE_SOME_GEMM=OFF" in flags and "onnxruntime_OF_ANOTHER_DEVICE=ON" not in flags


@pytest.mark.parametrize(
    ("version", "cmake", "numpy"),
    [("1.18.1", "", "numpy<2"), ("1.19.0", "", "numpy<2"), ("1.19.0", "compatible with NumPy 2.0", "numpy")],
)
def test_a_commit_is_built_with_numpy_2_as_soon_as_upstream_did(tmp_path, version, cmake, numpy):
    (tmp_path / "source" / "cmake").mkdir(parents=True)
    (tmp_path / "source" / "VERSION_NUMBER").write_text(version)
    (tmp_path / "source" / "cmake" / "CMakeLists.txt").write_text(cmake)
    toolchain = SimpleNamespace(host=SimpleNamespace(python="3.12"))
    built_in = BuiltInBuild(Recipe(CPU), toolchain, Checkout(tmp_path, Recipe(CPU)), None, print)
    assert built_in._requirements(compiles=True)[0] == numpy


def test_old_commits_are_mended_and_later_ones_left_alone(tmp_path):
    attention, cmake = (
        tmp_path / "onnxruntime/contrib_ops/cuda/bert/attention_impl.cu",
        tmp_path / "cmake/CMakeLists.txt",
    )
    refusal = 'if(CMAKE_C_COMPILER_VERSION VERSION_LESS 8)\n  message(FATAL_ERROR "too old")\n'
    other_use = "if(CMAKE_C_COMPILER_VERSION VERSION_LESS 8)\n  link_libraries(stdc++fs)\n"
    for path, text in ((attention, '#include "fpgeneric.h"\n'), (cmake, refusal + other_use)):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    for _ in range(2):
        mend(tmp_path)
        assert attention.read_text() == '#include <cub/cub.cuh>\n#line 1\n#include "fpgeneric.h"\n'
        assert cmake.read_text() == refusal.replace("8", "7") + other_use


def test_a_gpu_build_is_for_this_architecture_only():
    homes = {"CUDA_HOME": "/cuda", "CUDNN_HOME": "/cudnn", "TENSORRT_HOME": "/trt"}
    recipe = Recipe(TENSORRT, gpu_architectures=(86,))
    flags = " ".join(build_flags(recipe, {"--cmake_extra_defines"}, Path("/b"), 2, homes, ccache=True))
    assert "--use_cuda --cuda_home /cuda --cudnn_home /cudnn --use_tensorrt --tensorrt_home /trt" in flags
    assert "CMAKE_CUDA_COMPILER_LAUNCHER=ccache CMAKE_CUDA_ARCHITECTURES=86" in flags
