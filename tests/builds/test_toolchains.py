"""Which compiler and libraries are chosen. Nothing is installed here; benchmarks/gpu_search.py does that."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from ort_builds.cache.entries import Cache
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.index.compilation import Compilation, official_compilation
from ort_builds.nvidia import tensorrt
from ort_builds.nvidia.gpus import parse_architectures
from ort_builds.nvidia.libraries import cuda_requirements
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools import choice
from ort_builds.source.tools.host import probe
from ort_common.devices import CPU, CUDA

V100, H100, BLACKWELL = 70, 90, 120


@pytest.fixture
def choose(scratch_cache, monkeypatch):
    python = Path(sys.executable)
    bare = replace(probe(python, [], scratch_cache), compiler_chosen=False, cuda=None, cudnn=None, cupti=False)

    def chosen(ends, gpu=None, driver=580, gcc=12, flags=(), asked=None, **host):
        cxx = gcc and f"c++ (Debian {gcc}.2.0-1) {gcc}.2.0"
        monkeypatch.setattr(choice, "probe", lambda *_: replace(bare, cxx=cxx, **host))
        device, versions = CUDA if gpu else CPU, tuple(map(Version, ends.split()))
        recipe = Recipe(device, flags=flags, gpu_architectures=(gpu,) if gpu else (), driver=driver, versions=versions)
        recipe = replace(recipe, compilation=asked or (official_compilation(versions[-1], device) if ends else None))
        return choice.choose_toolchain(recipe, python, scratch_cache)

    return chosen


@pytest.mark.parametrize(
    ("ends", "asked", "installed"),
    [
        ("1.13 1.14", None, 7),
        ("1.14 1.15", None, 11),
        ("1.20 1.21", None, 14),
        ("1.16 1.22", None, 12),
        ("1.20 1.21", Compilation(12), 12),
        ("1.16 1.17", Compilation(8), 9),
        ("1.22", Compilation(8), 11),
    ],
)
def test_the_compiler_is_that_of_the_newer_end_as_far_as_both_allow(choose, ends, asked, installed):
    assert choose(ends, asked=asked).gcc_package == installed


def test_the_machines_compiler_serves_if_the_user_chose_it_or_no_version_is_known(choose):
    assert choose("1.20 1.21", compiler_chosen=True).gcc_package is None
    assert (choose("").gcc_package, choose("", gcc=9).gcc_package) == (None, 11)


def test_each_way_of_compiling_is_a_kind_of_its_own(choose):
    ways = [Compilation(12), Compilation(14), Compilation(14, assertions=False), Compilation(14, old_glibc=True)]
    toolchains = [choose("1.21", asked=way) for way in ways]
    assert len({each.recipe.kind(each.identity()) for each in toolchains}) == len(ways)


def test_flags_are_upstreams_and_then_the_users(choose):
    flags = choose("1.21", variables={"CXXFLAGS": "-march=native"}).compiler_flags()
    assert all("-D_GLIBCXX_ASSERTIONS" in each for each in flags.values())
    assert flags["CXXFLAGS"] == f"{flags['CFLAGS']} -march=native"
    assert "-fcf-protection" not in choose("1.14").compiler_flags()["CXXFLAGS"]
    # Where they are unset, `build.py` of 1.17 adds assertions by itself.
    assert choose("1.17", asked=Compilation(12, assertions=False)).compiler_flags()["CFLAGS"] == "-O3"


@pytest.mark.wheels
def test_patch_is_installed_where_there_is_none(choose):
    assert not choose("1.24", patch="/usr/bin/patch").patch_folders(Cache.default())
    (folder,) = choose("1.24", patch=None).patch_folders(Cache.default())
    assert b"GNU patch" in subprocess.check_output([folder / "patch", "--version"])


@pytest.mark.parametrize(
    ("ends", "gpu", "driver", "gcc", "cuda", "installed_gcc"),
    [
        ("1.13 1.14", H100, 580, None, "CUDA 12.1 with cuDNN 8.9", 11),
        ("1.17 1.18", V100, 535, 13, "CUDA 12.1 with cuDNN 8.9", 11),
        ("1.18 1.19", H100, 535, 12, "CUDA 12.1 with cuDNN 8.9", 11),
        ("1.20 1.21", V100, 535, 13, "CUDA 12.6 with cuDNN 9.10", 12),
        ("1.21 1.22", BLACKWELL, 570, 14, "CUDA 12.8 with cuDNN 9.10", 12),
        ("1.24 1.25", H100, 580, 12, "CUDA 12.8 with cuDNN 9.10", 14),
        ("1.26 1.27", H100, 580, 13, "CUDA 13.0 with cuDNN 9.12", 14),
        ("1.26 1.27", H100, 550, 13, "CUDA 12.8 with cuDNN 9.10", 14),
        ("1.27 1.28", V100, 580, 13, "CUDA 12.8 with cuDNN 9.10", 14),
    ],
)
def test_a_driver_is_enough(choose, ends, gpu, driver, gcc, cuda, installed_gcc):
    chosen = choose(ends, gpu, driver, gcc)
    chosen.check()
    assert (str(chosen.cuda_package), chosen.gcc_package) == (cuda, installed_gcc)


def test_cuda_limits_the_compiler(choose):
    assert choose("1.20 1.21", H100, asked=Compilation(14)).gcc_package == 13


@pytest.mark.parametrize(
    ("ends", "gpu", "driver", "why"),
    [
        ("1.13 1.14", BLACKWELL, 580, "architecture 35 to 90"),
        ("1.22 1.23", H100, 470, "driver 525"),
        ("1.13 1.14", V100, 470, "too old"),
        ("1.14 1.27", H100, 580, "closer ends"),
    ],
)
def test_where_nothing_fits_that_is_said(choose, ends, gpu, driver, why):
    with pytest.raises(Unavailable, match=why):
        choose(ends, gpu, driver)


def test_the_machines_cuda_is_used_only_with_all_that_it_needs(choose):
    has = {"cuda": "11.8.89", "cudnn": "8.9"}
    complete = choose("1.13 1.14", H100, gcc=11, **has)
    assert (complete.cuda_package, complete.gcc_package) == (None, None)
    assert choose("1.13 1.14", H100, gcc=13, **has).cuda_package
    assert choose("1.13 1.14", H100, gcc=11, cuda="11.6.1", cudnn="8.9").cuda_package
    assert choose("1.13 1.14", H100, gcc=11, cuda="12.2.1", cudnn="9.1").cuda_package
    assert "cuda-cupti-dev" in choose("1.14", H100, gcc=11, flags=("--enable_cuda_profiling",), **has).conda_packages()


def test_a_build_and_its_wheel_are_led_to_the_machines_cuda(choose, scratch_cache, tmp_path):
    (tmp_path / "lib64").mkdir()
    homes = {"cuda_home": str(tmp_path), "cudnn_home": str(tmp_path), "tensorrt_home": None}
    chosen = choose("1.13 1.14", H100, gcc=11, cuda="11.8.89", cudnn="8.9", **homes)
    assert chosen.install(scratch_cache) == {
        "CUDA_HOME": str(tmp_path),
        "CUDNN_HOME": str(tmp_path),
        "CUDA_VERSION": "11.8",
    }
    assert chosen.libraries(scratch_cache) == [tmp_path / "lib64"]
    assert chosen.identity().items() >= {"cuda": "11.8.89", "cudnn": "8.9"}.items()


def test_a_build_needs_git(choose):
    with pytest.raises(Unavailable, match="no git"):
        choose("1.14", git=None).check()


def test_architectures_are_read_as_people_write_them():
    assert parse_architectures("9.0") == parse_architectures("sm_90") == parse_architectures("90") == (90,)
    assert parse_architectures("12.0, 80") == (80, 120)
    with pytest.raises(BadCandidate, match="compute_cap"):
        parse_architectures("H100")


def test_a_built_wheel_gets_the_libraries_that_it_was_built_against():
    assert cuda_requirements({"libcudart.so.12", "libcudnn.so.8"}, {"cuda": "12.1", "cudnn": "8.9"}) == [
        "cuda-toolkit[cudart,nvrtc,cublas,cufft,curand]==12.1.*",
        "nvidia-cudnn-cu12==8.9.*",
    ]


def test_each_release_gets_its_tensorrt(tmp_path, monkeypatch):
    assert tensorrt.requirement(Version("1.20.1"), 12) == "tensorrt-cu12-libs==10.4.*"
    assert [tensorrt.version_for(Version(each)) for each in ("1.23.2", "1.24.1")] == ["10.9", "10.14"]
    assert tensorrt.requirement(Version("1.27.0"), 13) == "tensorrt-cu13-libs==10.14.*"
    assert tensorrt.requirement(Version("1.14.0"), 11) is None
    assert "TensorRT 8.5" in tensorrt.how_to_install(Version("1.14.0"), 11)
    for version in ("8.4.3", "8.5.1"):
        (tmp_path / version / "lib").mkdir(parents=True)
        (tmp_path / version / "lib" / f"libnvinfer.so.{version}").touch()
    monkeypatch.setenv("TENSORRT_HOME", f"{tmp_path}/8.4.3:{tmp_path}/8.5.1")
    found = [tensorrt.installed_folder(tensorrt.version_for(Version(release))) for release in ("1.13.1", "1.14.0")]
    assert found == [tmp_path / "8.4.3/lib", tmp_path / "8.5.1/lib"]
