"""The CPU time from two releases to a verdict, with real compiles, beside that of `git bisect`.

    python benchmarks/search_compute.py FOLDER CLONE GOOD BAD [--only PART...]

CLONE is ONNX Runtime's history, of which the paths that changed from GOOD to BAD are replayed on Debian's source.
Finished parts are kept in FOLDER. All of them take about three core-hours and 10 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import msgspec
import onnx

import debian_source
from baseline_build import Baseline, bisect_seconds, children_cpu_seconds
from debian_source import git
from ort_bisect.candidates.commit_path import CommitPath
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_builds.index.build_inputs import Inputs
from ort_builds.index.build_record import read_record
from ort_builds.installing.pythons import chosen_python
from replayed_history import CULPRITS, FIRST_RELEASE, SECOND_RELEASE, replay, replay_one

MODELS = Path(__file__).resolve().parent.parent / "tests" / "data" / "regressions"
TIMED_MODELS = ("lrn", "cnn_lrn", "cnn_lrn_prelu", "layernorm", "resize_nearest", "conv_silu", "clip_f16", "log")
TIMED_MODELS += ("cumsum_ax0", "convnet")
PRODUCT = [sys.executable, "-m", "ort_bisect"]
BLIND = [
    sys.executable,
    "-c",
    "import ort_bisect.suspects.weights as w; w.EVIDENCE_SHARE = 0; import ort_bisect.__main__",
]
"""The search for the executor's slowdown gives findings no weight, and so stands for those that point nowhere."""
PARTS = ("baseline", *CULPRITS, "alike")


class Benchmark:
    def __init__(self, folder: Path, python: str) -> None:
        self.folder, self.repo = folder, debian_source.repository(folder)
        cache = Cache(folder / "cache")
        self.python, self.history = chosen_python(python, cache).path, Repository.open(str(self.repo), cache)
        self.baseline = Baseline(self.repo, folder / "baseline-cpu", self.python)

    def path(self) -> CommitPath:
        ends = [self.history.resolve(f"v{version}") for version in (FIRST_RELEASE, SECOND_RELEASE)]
        return CommitPath(self.history, self.history.path(*ends))

    def full_wheel(self, tag: str) -> Path:
        commit = git(self.repo, "rev-parse", tag)
        self.baseline.build(commit)
        return next((self.baseline.folder / commit).glob("*.whl"))

    def measure_baseline(self) -> None:
        """A cold build gives each file's time. Two rebuilds check the sums that are made of those."""
        path = self.path()
        cold = self.baseline.build(path.commits[0].id)
        inputs, compiling = self.baseline.inputs(cold["files"]), sum(cold["files"].values())
        print(f"baseline, cold: {cold['seconds']:.0f} s")

        def summed(paths: list[str]) -> float:
            return sum(inputs.units[name].seconds for name in inputs.units_changed_by(paths))

        sizeable = min(path.changed_paths, key=lambda paths: abs(summed(paths) - compiling / 20))
        if not git(self.repo, "tag", "--list", "sizeable"):
            replay_one(self.repo, sizeable, "sizeable")
        rebuilds = {"culprits": [culprit.file for culprit in CULPRITS.values()], "sizeable": sizeable}
        overheads = []
        for revision, paths in rebuilds.items():
            real, units = self.baseline.build(git(self.repo, "rev-parse", revision)), inputs.units_changed_by(paths)
            files = {name.replace(str(self.baseline.source), ""): s for name, s in real["files"].items()}
            took = sum(files.get(name, 0) for name in units)
            overheads.append(real["seconds"] - took)
            print(
                f"rebuild of {len(units)} files: summed {summed(paths):.0f} s, took {took:.0f} + {overheads[-1]:.0f} s"
            )
        model = {"inputs": inputs, "cold": cold["seconds"], "overhead": min(overheads)}
        (self.folder / "baseline.json").write_bytes(msgspec.json.encode(model))
        print(f"of the cold build, {compiling:.0f} s is compiling")

    def pace(self) -> float:
        return self.baseline.pace(self.baseline.build(self.path().commits[0].id)["files"])

    def search(self, culprit: str) -> None:
        """In a cache of its own, so that nothing is compiled or installed beforehand."""
        record = self.folder / f"search-{culprit}.json"
        if not record.exists():
            options = ["-w", self._model(culprit), "--wheels", self._releases(), "--repo", self.repo, "--json"]
            before = children_cpu_seconds()
            result = json.loads(
                self._product(culprit, "run", FIRST_RELEASE, SECOND_RELEASE, *options, "--min-effect=20")
            )
            result["seconds"] = children_cpu_seconds() - before
            record.write_text(json.dumps(result | {"pace": self.pace()}))
        result, commit = json.loads(record.read_text()), git(self.repo, "rev-parse", culprit)
        is_right = result["verdict"] == "culprit" and [step["first_bad"] for step in result["steps"]] == [commit]
        print(f"{culprit}: {'right' if is_right else 'WRONG'}, {result['builds']} builds, {result['seconds']:.0f} s")
        print(f"  {result['summary']}", *(finding["kind"] for finding in result["findings"]))
        if (self.folder / "baseline.json").exists():
            path, model = self.path(), read_baseline(self.folder / "baseline.json")
            theirs = bisect_seconds(path.changed_paths, [each.id for each in path.commits].index(commit), *model)
            theirs *= result["pace"]
            print(f"  git bisect: {theirs:.0f} s, {theirs / result['seconds']:.1f} times as much")

    def compare_with_full(self) -> None:
        """A lean build from before the first culprit, with every model's kernels, against the baseline's wheel."""
        wheels = sorted(self.folder.glob("cache-kernel/builds/*/*.whl"), key=lambda wheel: wheel.stat().st_mtime)
        order = [commit.id for commit in self.path().commits]
        first = min(order.index(git(self.repo, "rev-parse", name)) for name in CULPRITS)
        commit = next(r.commit for r in map(read_record, wheels) if order.index(r.commit) < first)
        nodes = [node for name in TIMED_MODELS for node in onnx.load(MODELS / f"{name}.onnx").graph.node]
        operators = {node.op_type for node in nodes} | {"FusedConv", "QuickGelu", "LayerNormalization", "ReorderInput"}
        options = ["--repo", self.repo, "--out", self.folder / "alike", "--operators", ",".join(operators), "--json"]
        (built,) = json.loads(self._product("kernel", "build", commit, *options))["builds"]
        for name in TIMED_MODELS:
            options = ["-w", MODELS / f"{name}.onnx", "--range=0.1:1", "--min-effect=3", "--max-time=25", "--json"]
            result = json.loads(self._product("kernel", "compare", self.full_wheel("debian"), built["wheel"], *options))
            row = result["comparisons"][0]["rows"][0]
            changed = [finding["kind"] for finding in result["findings"]]
            print(f"{name}: lean over full {row['ratio']:.3f}, interval {row['interval']}", *changed, flush=True)

    def _product(self, cache: str, command: str, *arguments: object) -> str:
        options = ["--device=cpu", "--gcc=12,no-assertions", f"--python={self.python}"]
        options += [] if command == "build" else ["--threads=1"]
        words = [*(BLIND if cache == "executor" else PRODUCT), command, *map(str, arguments), *options]
        # The baseline has this machine's compiler too.
        env = os.environ | {"ORT_BISECT_CACHE": str(self.folder / f"cache-{cache}"), "CC": "cc", "CXX": "c++"}
        return subprocess.run(words, cwd=self.folder, env=env, stdout=subprocess.PIPE, text=True).stdout

    def _releases(self) -> Path:
        """Full builds that behave as the two ends do, under their numbers."""
        folder = self.folder / "releases"
        folder.mkdir(exist_ok=True)
        for tag, version in (("debian", FIRST_RELEASE), ("culprits", SECOND_RELEASE)):
            wheel = self.full_wheel(tag)
            if not (copy := folder / wheel.name.replace("1.21.0", version)).exists():
                with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
                    for name in source.namelist():
                        content = source.read(name)
                        if ".dist-info/" in name:
                            content = b"" if name.endswith("RECORD") else content.replace(b"1.21.0", version.encode())
                        target.writestr(name.replace("-1.21.0.", f"-{version}."), content)
        return folder

    def _model(self, culprit: str) -> Path:
        if culprit != "executor":
            return MODELS / {"kernel": "resize_nearest.onnx", "optimiser": "convnet.onnx"}[culprit]
        nodes = "\n".join(f"x{n + 1} = Softsign(x{n})" for n in range(300))
        text = f'<ir_version: 8, opset_import: ["" : 13]> g (float[4] x0) => (float[4] x300) {{ {nodes} }}'
        onnx.save(onnx.parser.parse_model(text), self.folder / "small-nodes.onnx")
        return self.folder / "small-nodes.onnx"


def read_baseline(path: Path) -> tuple:
    model = json.loads(path.read_bytes())
    return msgspec.convert(model["inputs"], Inputs), model["cold"], model["overhead"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("clone", type=Path)
    parser.add_argument("good")
    parser.add_argument("bad")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--python", default="3.12")
    options = parser.parse_args()
    benchmark = Benchmark(options.folder, options.python)
    if not git(benchmark.repo, "tag", "--list", f"v{SECOND_RELEASE}"):
        replay(benchmark.repo, options.clone, options.good, options.bad)
    for part in options.only:
        others = {"baseline": benchmark.measure_baseline, "alike": benchmark.compare_with_full}
        others[part]() if part in others else benchmark.search(part)


if __name__ == "__main__":
    main()
