"""How many builds the real search needs on a real history, with evidence that helps, is absent or misleads.

Culprits are drawn by this file's own rules, which are rougher than the product's and share no code with them.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx.defs

from ort_bisect.suspects import weigh
from ort_builds.cache import Cache
from ort_builds.history import Repository
from ort_profiles.diff import diff
from ort_profiles.importing import open_profile
from ort_profiles.records import Finding
from simulation import World, flat_line, normal, search, stepped

SLOWDOWN, NOISE = 1.3, 0.02
AFFECTS_CPU_WHEEL = re.compile(
    r"include/|cmake/|onnxruntime/(contrib_ops/cpu/|python/onnxruntime_"
    r"|core/(common|framework|graph|mlas|optimizer|platform|session|util|providers/cpu)/)"
)
KERNEL_FILE = re.compile(r"onnxruntime/core/providers/cpu/.*/(\w+?)(_op)?\.(cc|h)$")
FILES_OF_OTHER_NAMES = {
    "upsample": "Resize",
    "element_wise_ops": "Mul",
    "reduction_ops": "ReduceMean",
    "pool": "MaxPool",
    "batch_norm": "BatchNormalization",
    "instance_norm": "InstanceNormalization",
    "layer_norm_impl": "LayerNormalization",
    "deep_cpu_gru": "GRU",
    "deep_cpu_lstm": "LSTM",
    "space_depth_ops": "DepthToSpace",
}


class History:
    """The commits of BAD that GOOD lacks. Commit `n` lies between positions `n` and `n + 1` of the search's line."""

    def __init__(self, options: argparse.Namespace, cache: Path) -> None:
        self.repo = Repository.open(options.repo, Cache(cache))
        path = self.repo.path(self.repo.resolve(options.good), self.repo.resolve(options.bad))
        self.commits = [commit for before, commit in pairwise(path) if before.id in commit.parents]
        self.paths = list(self.repo.changed_paths(self.commits).values())
        self.culprits = [n for n, paths in enumerate(self.paths) if any(map(AFFECTS_CPU_WHEEL.match, paths))]

    def weights(self, findings: Sequence[Finding] = (), device: str = "cpu") -> np.ndarray:
        return np.array([suspect.weight for suspect in weigh(self.repo, self.commits, device, findings)])

    def kernel_changes(self) -> dict[str, list[int]]:
        operators = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
        changes = defaultdict(set)
        for number, paths in enumerate(self.paths):
            for found in filter(None, map(KERNEL_FILE.match, paths)):
                if operator := FILES_OF_OTHER_NAMES.get(found[1]) or operators.get(found[1].lower().replace("_", "")):
                    changes[operator].add(number)
        return {operator: sorted(numbers) for operator, numbers in sorted(changes.items())}

    def trial(self, weights: np.ndarray, culprit: int, random: np.random.Generator, slots: int = 1) -> World:
        world = World(stepped(len(weights), {culprit + 1: SLOWDOWN}), normal(NOISE)(random))
        conclusion = search(flat_line(len(weights), weights=weights), world, random, slots=slots)
        if [step.gap for step in conclusion.steps] != [(culprit, culprit + 1)]:
            print(f"missed {self.commits[culprit].id}: {conclusion}")
        return world


def history_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("repo", help="a clone of ONNX Runtime")
    parser.add_argument("good")
    parser.add_argument("bad")
    return parser


def report(title: str, counts: Sequence[int]) -> None:
    print(f"{title}: mean {np.mean(counts):.2f}, worst {max(counts)}, {len(counts)} searches", flush=True)


def planted(history: History, random: np.random.Generator) -> None:
    changes = history.kernel_changes()
    print(f"{len(history.commits)} commits, {len(history.culprits)} can affect the wheel, {len(changes)} operators")
    steered = {operator: history.weights([Finding("slower-op", operator, "", share=1)]) for operator in changes}
    pairs = [(operator, culprit) for operator, culprits in changes.items() for culprit in culprits]
    report("evidence names its operator", [history.trial(steered[op], culprit, random).builds for op, culprit in pairs])
    plain = history.weights()
    report("no evidence", [history.trial(plain, culprit, random).builds for culprit in history.culprits])
    misled = []
    for culprit in history.culprits * 2:
        innocent = random.choice([operator for operator, culprits in changes.items() if culprit not in culprits])
        misled.append(history.trial(steered[innocent], culprit, random).builds)
    report("evidence misleads", misled)


def known(history: History, profiles: Sequence[str], revision: str, random: np.random.Generator) -> None:
    findings = diff(*(open_profile(Path("no store"), profile) for profile in profiles))
    culprit = history.commits.index(history.repo.resolve(revision))
    for title, evidence in (("with evidence", findings), ("without", [])):
        weights = history.weights(evidence, "cuda")
        rank, last = 1 + np.sum(weights > weights[culprit]), np.sum(weights >= weights[culprit])
        print(f"{title} {[finding.kind for finding in evidence]}: rank {rank} to {last}, weight {weights[culprit]:.3f}")
        report("  builds", [history.trial(weights, culprit, random).builds for _ in range(20)])


def main() -> None:
    parser = history_parser(__doc__)
    parser.add_argument("--evidence", nargs=2, metavar=("GOOD", "BAD"), help="CUDA profiles of a known regression")
    parser.add_argument("--culprit", metavar="REVISION", help="its culprit, to rank in place of planted ones")
    options = parser.parse_args()
    if bool(options.evidence) != bool(options.culprit):
        parser.error("--evidence and --culprit go together")
    random = np.random.default_rng(0)
    with TemporaryDirectory() as cache:
        history = History(options, Path(cache))
        if options.evidence:
            known(history, options.evidence, options.culprit, random)
        else:
            planted(history, random)


if __name__ == "__main__":
    main()
