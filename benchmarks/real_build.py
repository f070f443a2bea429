"""Plants a slow kernel and a broken commit in Debian's ONNX Runtime source, and bisects it with the built-in build.

Start it through real_build.sh, or `make real-build`.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

from ort_builds.cache import Cache
from ort_builds.history import Repository
from ort_builds.source import BuildSettings, LocalBuilder

COMMITS, BROKEN, MENDED, CULPRIT = 36, 13, 15, 22
KERNELS = "onnxruntime/core/providers/cpu"
KERNEL = f"{KERNELS}/nn/lrn.cc"
MODEL = Path(__file__).parent.parent / "tests" / "data" / "regressions" / "lrn.onnx"
HARMLESS = [
    f"{KERNELS}/nn/shrink.cc",
    "docs/FAQ.md",
    f"{KERNELS}/tensor/reshape.cc",
    KERNEL,
    "onnxruntime/core/providers/cuda/nn/lrn.cc",
    f"{KERNELS}/nn/flatten.cc",
    "onnxruntime/test/providers/cpu/nn/lrn_op_test.cc",
]
POWER = "ym = a2 * a.pow(b);"
SLOW_POWER = "ym = a2 * a.pow(b / 2) * a.pow(b / 4) * a.pow(b / 4);"
DEBIAN_FLAGS = (
    "--use_full_protobuf",
    "--cmake_extra_defines",
    "onnxruntime_DISABLE_ABSEIL=ON",
    "onnxruntime_ONNX_PROTO_DATA_DIR=/usr/lib/python3/dist-packages",
    "Protobuf_USE_STATIC_LIBS=OFF",
    "FETCHCONTENT_FULLY_DISCONNECTED=ON",
)


def git(repo: Path, *arguments: str) -> str:
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    return subprocess.check_output(["git", "-C", str(repo), *author, *arguments], text=True).strip()


def plant(source: Path, repo: Path) -> None:
    draft = repo.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(source, draft, symlinks=True, ignore=shutil.ignore_patterns(".pc"))
    git(draft, "init", "--quiet", "--initial-branch=main")
    git(draft, "add", "--all")
    git(draft, "commit", "--quiet", "--message=Import Debian's source")
    git(draft, "tag", "change-0")
    edits = {BROKEN: (POWER, "ym = undeclared;"), MENDED: ("ym = undeclared;", POWER), CULPRIT: (POWER, SLOW_POWER)}
    for number in range(1, COMMITS + 1):
        if number in edits:
            path = draft / KERNEL
            path.write_text(path.read_text().replace(*edits[number]))
        else:
            path = draft / HARMLESS[number % len(HARMLESS)]
            path.write_text(f"{path.read_text()}\n[[maybe_unused]] static const int change_{number} = 0;\n")
        git(draft, "commit", "--quiet", "--all", f"--message=Change {number}")
        git(draft, "tag", f"change-{number}")
    draft.rename(repo)


def timed_build(builder: LocalBuilder, commit_id: str) -> dict[str, float]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    builder.start(commit_id)
    (outcome,) = builder.wait()
    if outcome.error:
        sys.exit(f"{outcome.error}\nSee {outcome.log}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"wall": outcome.seconds, "cpu": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}


def build_times(repo_dir: Path, record: Path) -> dict[str, dict[str, float]]:
    """A cold build of the first commit, then a warm one of the next that changes the kernel."""
    times = json.loads(record.read_text()) if record.exists() else {}
    cache = Cache.default()
    repo = Repository.open(str(repo_dir), cache)
    settings = BuildSettings(Path(sys.executable), "cpu", flags=DEBIAN_FLAGS, versions=("1.21.0",))
    with LocalBuilder(repo, settings, cache, lambda text: print(text, file=sys.stderr, flush=True)) as builder:
        for name, tag in (("cold", "change-0"), ("warm", f"change-{HARMLESS.index(KERNEL)}")):
            if name not in times:
                times[name] = timed_build(builder, repo.resolve(tag).id)
                record.write_text(json.dumps(times))
    return times


def bisect(repo: Path, folder: Path) -> None:
    command = [sys.executable, "-c", "from ort_bisect.cli import main; main()", "run", "change-0", "main", "--json"]
    command += ["--repo", str(repo), "-w", str(MODEL), "--device", "cpu", "--threads", "1", "--python", sys.executable]
    command += [f"--build-flag={flag}" for flag in DEBIAN_FLAGS]
    result = json.loads(subprocess.check_output(command, cwd=folder))
    print(f"{result['verdict']} after {result['builds']} builds and {result['processes']} processes: {result['steps']}")
    if result["verdict"] != "culprit" or result["steps"][0]["first_bad"] != git(repo, "rev-parse", f"change-{CULPRIT}"):
        sys.exit("that is not the planted culprit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--builds-only", action="store_true", help="time the cold and the warm build, and stop")
    options = parser.parse_args()
    os.environ["ORT_BISECT_CACHE"] = str(options.folder / "cache")
    repo = options.folder / "repo"
    if not repo.exists():
        plant(options.source, repo)
    times = build_times(repo, options.folder / "times.json")
    for clock in ("wall", "cpu"):
        cold, warm = times["cold"][clock], times["warm"][clock]
        print(f"{clock}: cold {cold:.0f} s, warm {warm:.0f} s, {warm / cold:.1%}", flush=True)
    if not options.builds_only:
        bisect(repo, options.folder)


if __name__ == "__main__":
    main()
