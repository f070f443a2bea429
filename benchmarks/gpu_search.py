"""Compiles ONNX Runtime for CUDA, and finds on a GPU the planted commit that moves uploads to the default stream.

    python benchmarks/gpu_search.py FOLDER                      both halves, on one machine
    python benchmarks/gpu_search.py FOLDER --only build         needs no GPU
    python benchmarks/gpu_search.py FOLDER --only search        needs no compiler, only FOLDER/builds and FOLDER/history

Further arguments go to `run` and `compare`.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import tomli_w

import debian_source
from baseline_build import children_cpu_seconds
from debian_source import git
from ort_harness.workload import builtin

CUDA = "onnxruntime/core/providers/cuda"
TRANSFER = f"{CUDA}/gpu_data_transfer.cc"
OWN_STREAM = (
    "cudaMemcpyAsync(dst_data, src_data, bytes, cudaMemcpyHostToDevice, static_cast<cudaStream_t>(stream.GetHandle()))"
)
DEFAULT_STREAM = "cudaMemcpy(dst_data, src_data, bytes, cudaMemcpyHostToDevice)"
START = "namespace onnxruntime {"
BROKEN = f"{START} undeclared type;"
# Each is a file, and a text in it with its replacement. Without those, the edit changes nothing that runs.
# The first makes the sessions' streams blocking, as they were in 1.14, so that the default stream holds them up.
COMMITS = [
    [(f"{CUDA}/cuda_stream_handle.cc", "StreamNonBlocking", "StreamDefault")],
    [(f"{CUDA}/cuda_allocator.cc",)],
    [(f"{CUDA}/cuda_stream_handle.cc", START, BROKEN)],
    [(f"{CUDA}/cuda_stream_handle.cc", BROKEN, START)],
    [("docs/FAQ.md",)],
    [(TRANSFER, OWN_STREAM, DEFAULT_STREAM)],
    [(f"{CUDA}/nn/lrn.cc",)],
    [("onnxruntime/core/framework/data_transfer_manager.cc",)],
]
BUILT = (0, 2, 3, 5, 7)
"""The ends, the broken commit, the culprit, and the last before it that changes the wheel."""
CULPRIT = "gpu-5"
ENDS = ("gpu-0", f"gpu-{len(COMMITS) - 1}")
PRODUCT = [sys.executable, "-m", "ort_bisect"]


def plant(repo: Path) -> None:
    git(repo, "checkout", "--quiet", "--force", "-B", "gpu", "debian")
    for number, edits in enumerate(COMMITS):
        for name, *change in edits:
            text = (repo / name).read_text()
            assert not change or change[0] in text
            (repo / name).write_text(text.replace(*change, 1) if change else f"{text}\ntypedef int change_{number};\n")
        git(repo, "commit", "--quiet", "--all", f"--message=Change {number}")
        git(repo, "tag", f"gpu-{number}")


def build(folder: Path, python: str, architecture: str) -> None:
    repo = debian_source.repository(folder)
    if not git(repo, "tag", "--list", ENDS[1]):
        plant(repo)
    workload = folder / "pipeline.toml"
    workload.write_text(tomli_w.dumps(builtin.workload_table("cuda", folder)))
    options = ["--repo", repo, "--out", folder / "builds", "--device", "cuda", "--gpu-arch", architecture]
    options += [f"--build-flag={flag}" for flag in ("--cmake_extra_defines", *debian_source.CUDA_DEFINES)]
    for number in BUILT:
        before = children_cpu_seconds()
        subprocess.run([*PRODUCT, "build", f"gpu-{number}", *options, "--python", python, "-w", workload])
        print(f"gpu-{number}: {children_cpu_seconds() - before:.0f} CPU s", flush=True)
    if not (folder / "history").exists():
        git(repo, "config", "uploadpack.allowFilter", "true")
        git(
            folder,
            "clone",
            "--quiet",
            "--bare",
            "--filter=blob:none",
            "--branch=gpu",
            "--single-branch",
            repo.as_uri(),
            "history",
        )


def search(folder: Path, more: list[str]) -> None:
    history = folder / "history"
    options = ["--repo", history, "--wheels", folder / "builds", "--device", "cuda", "--max-builds", "0", *more]
    printed = subprocess.check_output([*PRODUCT, "run", *ENDS, "--json", *options], cwd=folder)
    (folder / "result.json").write_bytes(printed)
    result = json.loads(printed)
    print(f"{result['verdict']}: {result['summary']}", *(step["note"] for step in result["steps"]), sep="\n")
    print(*(f"{finding['kind']}: {finding['text']}" for finding in result["findings"]), *result["notes"], sep="\n")
    if result["verdict"] != "culprit" or result["steps"][0]["first_bad"] != git(history, "rev-parse", CULPRIT):
        sys.exit("that is not the planted culprit")
    if result["findings"][0]["kind"] != "lost-overlap":
        sys.exit("the lost overlap is not the first finding")

    program, model = folder / "on_gpu", folder / "infer.onnx"
    model.write_bytes(builtin.models("cuda")["infer"].SerializeToString())
    subprocess.run(
        [*PRODUCT, "compare", ENDS[0], CULPRIT, "--metric", "output", *options, "--", program, model],
        cwd=folder,
        check=True,
    )


def compile_program(folder: Path) -> None:
    headers = folder / "onnxruntime" / "include" / "onnxruntime" / "core" / "session"
    source = Path(__file__).parent / "on_gpu.c"
    subprocess.run(["cc", source, f"-I{headers}", "-ldl", "-o", folder / "on_gpu"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=["build", "search"])
    parser.add_argument("--python", default="3.12")
    parser.add_argument("--gpu-arch", default="90")
    options, more = parser.parse_known_args()
    os.environ["ORT_BISECT_CACHE"] = str(options.folder / "cache-gpu")
    if options.only != "search":
        build(options.folder, options.python, options.gpu_arch)
        compile_program(options.folder)
    if options.only != "build":
        search(options.folder, more)


if __name__ == "__main__":
    main()
