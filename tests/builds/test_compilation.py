"""How a wheel was compiled is read from its library, and commits are compiled in that way."""

import zipfile
from pathlib import Path

import pytest
from packaging.version import Version

import miniature
from miniature import FILES
from ort_builds.cache.entries import Cache
from ort_builds.errors import BadCandidate
from ort_builds.index.build_record import RUNTIME_FOLDER
from ort_builds.index.compilation import Compilation, official_compilation, read_compilation
from ort_common.devices import CPU

USES_A_VECTOR_AND_POW = """#include <cmath>
#include <vector>
extern "C" float power(std::vector<float>& values, int at) { return std::pow(values[at], values[0]); }
"""


def compilation_in(wheel, ending, folder):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if ending in name)
        return read_compilation(Path(archive.extract(name, folder)))


@pytest.mark.parametrize("release", ["1.12.1", "1.13.1", "1.16.3", "1.20.1", "1.21.0"])
def test_official_wheels_say_what_the_table_does(official_wheel, release, tmp_path):
    read = compilation_in(official_wheel(release), "pybind11_state", tmp_path)
    assert read and read == official_compilation(Version(release), CPU)


@pytest.mark.wheels
@pytest.mark.parametrize("asked", [Compilation(7, assertions=False), Compilation(11, old_glibc=True)], ids=str)
def test_a_build_is_compiled_as_it_was_asked(scratch, new_builder, build, tmp_path, monkeypatch, asked):
    monkeypatch.delenv("CXX", raising=False)
    module = "onnxruntime/python/module.cc"
    commit = scratch.commit(FILES | {module: USES_A_VECTOR_AND_POW + FILES[module]})
    outcome = build(new_builder(cache=Cache.default(), operators=frozenset({"Conv"}), compilation=asked), commit)
    assert outcome.wheel, outcome.error
    assert compilation_in(outcome.wheel, "libstate", tmp_path) == asked
    assert f"onnxruntime/capi/{RUNTIME_FOLDER}/libstdc++.so.6" in zipfile.ZipFile(outcome.wheel).namelist()
    assert miniature.run(outcome.wheel, tmp_path, "Conv") == (2, [])


@pytest.mark.parametrize("content", [b"", b"no compiler", b"GCC: (GNU) 12.2.1\0clang version 18.1.3"])
def test_a_library_that_gcc_did_not_make_says_nothing(tmp_path, content):
    (tmp_path / "library.so").write_bytes(content)
    assert read_compilation(tmp_path / "library.so") is None


def test_the_option_is_read_as_it_is_written():
    for each in (Compilation(14), Compilation(7, assertions=False), Compilation(11, False, old_glibc=True)):
        assert Compilation.parse(str(each)) == each
    for text in ("", "gcc", "14.2", "0", "14,assertions"):
        with pytest.raises(BadCandidate, match="major version such as 14"):
            Compilation.parse(text)
