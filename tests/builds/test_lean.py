"""Lean builds of a miniature of ONNX Runtime, with real CMake, Ninja, ccache and GCC."""

import hashlib
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import miniature
from miniature import CPU, FILES, HEADER, REGISTRY, kernel
from ort_builds.cache.entries import Cache
from ort_builds.index.build_inputs import compiled_shares, same_wheel

pytestmark = pytest.mark.wheels

CONV = frozenset({"Conv"})


@pytest.fixture(scope="module")
def scratch_cache(tmp_path_factory):
    link = tmp_path_factory.mktemp("home") / "link"
    link.symlink_to(tmp_path_factory.mktemp("lean"))
    return Cache(link / "my cäche")


@contextmanager
def served(folder):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.fixture
def ask(tmp_path):
    return lambda outcome, name: miniature.run(outcome.wheel, tmp_path, name)


def test_a_lean_build_does_what_a_full_one_does_or_says_what_it_lacks(scratch, new_builder, build, ask):
    commit = scratch.commit(FILES)
    builder = new_builder(operators=CONV)
    lean, full = build(builder, commit), build(new_builder(), commit)
    for name, value in {"Conv": 2, "optimisers": 321, "optimised": 1, "Unknown": 0}.items():
        assert ask(lean, name) == ask(full, name) == (value, [])
    assert lean.record.kind != full.record.kind and not full.record.left_out
    assert ask(lean, "Relu") == (0, ["Relu"])
    # Optimisers ask by name. One asks for MaxPool whether or not the graph has any.
    assert [ask(lean, f"?{name}")[1] for name in ("Relu", "Conv", "MaxPool")] == [["Relu"], [], []]
    result, (function,) = ask(lean, "bridge")
    assert result is None and function in lean.record.left_out

    builder.require(["Relu", function])
    assert builder.cached(commit) is None
    again = build(builder, commit)
    assert [ask(again, name) for name in ("Conv", "Relu", "bridge")] == [(2, []), (1, []), (7, [])]
    assert again.record.kind == lean.record.kind
    assert new_builder(operators=CONV).cached(commit) == again


def test_a_change_to_a_precompiled_header_reaches_the_wheel(scratch, new_builder, build, ask):
    builder = new_builder(operators=CONV)
    edited = {HEADER: FILES[HEADER].replace("return value;", "return 10 * value;")}
    assert [ask(build(builder, scratch.commit(files)), "Conv")[0] for files in (FILES, edited)] == [2, 20]


def test_a_commit_is_broken_only_by_code_that_is_compiled(scratch, new_builder, build):
    builder = new_builder(operators=CONV)
    assert build(builder, scratch.commit(FILES | {f"{CPU}/math/softmax.cc": kernel("Softmax", "oops")})).wheel
    for path in (f"{CPU}/nn/conv.cc", "onnxruntime/core/optimizer/b.cc"):
        broken = build(builder, scratch.commit(FILES | {path: FILES[path] + "int x = oops;"}))
        assert broken.error.startswith(path) and "oops" in broken.error and not broken.needs_full_build


@pytest.mark.parametrize(
    "change",
    [
        {REGISTRY: FILES[REGISTRY].replace("GetMapKey(node.OpType())", "node.type")},
        {f"{CPU}/nn/conv.cc": '#include "conv.h"\n', f"{CPU}/nn/conv.h": "#pragma once\n" + kernel("Conv", 2)},
    ],
    ids=["an unknown registry", "a kernel that cannot be found"],
)
def test_where_the_trick_fails_a_full_build_is_asked_for(scratch, new_builder, build, change):
    assert build(new_builder(operators=CONV), scratch.commit(FILES | change)).needs_full_build


def test_a_provider_whose_kernels_are_in_object_libraries_is_built_lean(scratch, new_builder, build):
    cuda = "onnxruntime/contrib_ops/cuda"
    provider = f"""
        add_library(onnxruntime_providers_cuda MODULE ../{cuda}/attention.cc)
        add_library(onnxruntime_providers_cuda_llm OBJECT ../{cuda}/llm/flash.cc ../{cuda}/llm/unused.cc)
        target_link_libraries(onnxruntime_providers_cuda PRIVATE onnxruntime_providers_cuda_llm)
    """
    files = {
        "cmake/CMakeLists.txt": FILES["cmake/CMakeLists.txt"] + provider,
        f"{cuda}/attention.cc": "namespace onnxruntime {\nint Flash();\n}\n" + kernel("Conv", "Flash()"),
        f"{cuda}/llm/flash.cc": "namespace onnxruntime {\nint Flash() { return 1; }\n}\n",
        f"{cuda}/llm/unused.cc": "oops",
    }
    outcome = build(new_builder(operators=CONV), scratch.commit(FILES | files))
    assert outcome.wheel and outcome.record.inputs.changed_by([f"{cuda}/llm/flash.cc"])


def test_a_dependency_is_downloaded_once(scratch, new_builder, build, tmp_path):
    (tmp_path / "date").mkdir()
    (tmp_path / "date" / "date.h").touch()
    archive = tmp_path / shutil.make_archive(tmp_path / "date", "zip", tmp_path, "date")
    checksum = hashlib.sha1(archive.read_bytes()).hexdigest()
    declared = f"FetchContent_Declare(date URL {archive.as_uri()} URL_HASH SHA1={checksum})"
    files = FILES | {
        "cmake/external/date.cmake": f"include(FetchContent)\n{declared}\nFetchContent_MakeAvailable(date)",
        "cmake/CMakeLists.txt": FILES["cmake/CMakeLists.txt"] + "include(external/date.cmake)",
    }
    with served(tmp_path) as (url, requests):
        files = {path: text.replace(tmp_path.as_uri(), url) for path, text in files.items()}
        builder = new_builder(operators=CONV)
        assert all(build(builder, scratch.commit(files | {"cmake/patches/a.patch": text})).wheel for text in "12")
    assert requests == ["/date.zip"]


def test_a_build_knows_what_it_read(scratch, new_builder, build):
    inputs = build(new_builder(operators=CONV), scratch.commit(FILES)).record.inputs
    read = [HEADER, f"{CPU}/nn/helpers.cc", "onnxruntime/core/optimizer/a.cc", "cmake/CMakeLists.txt", "cmake/deps.txt"]
    read += ["onnxruntime/python/new.cc", "onnxruntime/python/session.py", "cmake/external/onnx", "setup.py"]
    unread = [f"{CPU}/math/softmax.cc", "docs/FAQ.md", "cmake/java.cmake", "onnxruntime/core/providers/dml/a.h"]
    assert [path for path in read + unread if inputs.changed_by([path])] == read

    steps = [[HEADER], unread, [], [f"{CPU}/nn/helpers.cc"], unread]
    assert same_wheel(steps, {2: inputs}) == {1: 2, 3: 2}
    shares = compiled_shares(steps, {2: inputs})
    assert shares[1] == shares[2] == shares[3] == 0 < shares[4] == shares[5] < shares[0]
