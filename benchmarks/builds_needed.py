"""How many builds the real search needs from two releases, with evidence that helps, is absent or misleads.

Culprits are drawn by this file's own rules, which are rougher than the product's and share no code with them.
"""

import argparse
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx.defs

from baseline_build import bisect_seconds
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.narrow.weigher import MOST_SUSPECTS
from ort_bisect.search import Block, Conclusion, Found, Measure, Observations
from ort_bisect.search.known_step import decide_known_step
from ort_bisect.search.model import IDLE_WEIGHT, ROUNDS_PER_BLOCK, build_cost
from ort_bisect.suspects import Evidence, rank
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_builds.index.build_inputs import Inputs, Steps, Unit, compiled_shares, same_wheel
from ort_builds.index.build_record import read_record
from ort_common.devices import DEVICES
from ort_profiles.diff import diff
from ort_profiles.importing import open_profile
from ort_profiles.records import Finding
from ranking import SETS, cases
from search_compute import read_baseline
from simulation import World, flat_line, normal, stepped

SLOWDOWN, NOISE = 1.3, 0.02
KERNEL_SECONDS = 10
BISECT_SECONDS = (
    "in place of --baseline, the CPU time of full builds; each then compiles the share that a lean one would"
)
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
    """Commit `n` lies between positions `n` and `n + 1` of the search's line."""

    def __init__(self, path: CommitPath, lean: Path | None) -> None:
        self.path, self.commits, self.paths = path, path.changes, path.changed_paths
        self.inputs = read_record(lean).inputs if lean else None
        matters = self.inputs.changed_by if self.inputs else lambda paths: any(map(AFFECTS_CPU_WHEEL.match, paths))
        self.culprits = [n for n, paths in enumerate(self.paths) if matters(paths)]

    @classmethod
    def of_options(cls, options: argparse.Namespace, folder: Path) -> "History":
        """The commits of BAD that GOOD lacks."""
        repo = Repository.open(options.repo, Cache(folder))
        path = CommitPath(repo, repo.path(repo.resolve(options.good), repo.resolve(options.bad)))
        return cls(path.between(path.commits[len(path.undone)], None), options.lean)

    def weights(self, evidence: Evidence | None = None, device: str = "cpu") -> np.ndarray:
        return np.array(
            [suspect.weight for suspect in rank(self.path, DEVICES[device], evidence or Evidence()).suspects]
        )

    def kernel_changes(self) -> dict[str, list[int]]:
        operators = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
        changes = defaultdict(set)
        for number, paths in enumerate(self.paths):
            for found in filter(None, map(KERNEL_FILE.match, paths)):
                if operator := FILES_OF_OTHER_NAMES.get(found[1]) or operators.get(found[1].lower().replace("_", "")):
                    changes[operator].add(number)
        return {operator: sorted(numbers) for operator, numbers in sorted(changes.items())}

    def trial(self, weights: np.ndarray, culprit: int, random: np.random.Generator, slots: int = 1) -> "Trial":
        """From two wheels that show the step, which lie at the ends of the search's line."""
        levels = stepped(len(weights), {culprit + 1: SLOWDOWN})
        trial = Trial(World(np.pad(levels, 1, "edge"), normal(NOISE)(random)), self.paths, self._inputs_with(culprit))
        conclusion = trial.search(np.pad(weights, 1, constant_values=1e-6), random, slots)
        if [step.gap[0] <= culprit + 1 < step.gap[1] for step in conclusion.steps] != [True]:
            print(f"missed {self.commits[culprit].id}: {conclusion}")
        return trial

    def _inputs_with(self, culprit: int) -> Inputs | None:
        """A workload that a kernel slows has that kernel in its build."""
        if not self.inputs:
            return None
        more = [path for path in self.paths[culprit] if KERNEL_FILE.match(path)][:1]
        if self.inputs.changed_by(self.paths[culprit]) or not more:
            return self.inputs
        units = self.inputs.units | {"kernel": Unit(KERNEL_SECONDS, [len(self.inputs.files)])}
        return Inputs([*self.inputs.files, *more], units, self.inputs.whole_folders)


@dataclass
class Trial:
    """Drives the real search with the prices that the product gives it. Builds side by side take equally long."""

    world: World
    paths: Steps
    inputs: Inputs | None
    shares: list[float] = field(default_factory=list)
    """The part of a cold build that each build compiled."""
    rounds: int = 0

    def search(self, weights: np.ndarray, random: np.random.Generator, slots: int) -> Conclusion:
        last, step = len(weights), Found((0, 1), math.log(SLOWDOWN), None)
        seen, shares = Observations(slots=slots, ready={0, last}), np.ones(last + 1)
        line = flat_line(last, weights=weights)
        while not isinstance(action := decide_known_step(step, line, seen), Conclusion):
            if isinstance(action, Measure):
                for _ in range(action.blocks):
                    values = [[self.world.sample(at) for at in action.positions] for _ in range(ROUNDS_PER_BLOCK)]
                    seen.blocks.append(Block(action.purpose, action.positions, np.array(values)))
                continue
            self.rounds += 1
            self.shares += [shares[at] for at in action.positions[:slots]]
            seen.ready.update(action.positions[:slots])
            if self.inputs:
                built = {at - 1: self.inputs for at in seen.ready - {0, last}}
                shares = np.pad(compiled_shares(self.paths, built), 1)
                seen.same = {at + 1: twin + 1 for at, twin in same_wheel(self.paths, built).items()}
                idle = np.pad([not self.inputs.changed_by(paths) for paths in self.paths], 1)
                line = replace(line, costs=build_cost(shares), weights=weights * np.where(idle, IDLE_WEIGHT, 1))
        return action


@dataclass(frozen=True)
class Search:
    history: History
    culprit: int
    place: int
    """The culprit's among the suspects."""
    trial: Trial

    @classmethod
    def made(cls, history: History, weights: np.ndarray, culprit: int, random: np.random.Generator) -> "Search":
        return cls(history, culprit, int(np.sum(weights >= weights[culprit])), history.trial(weights, culprit, random))


def history_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("repo", help="a clone of ONNX Runtime")
    parser.add_argument("good")
    parser.add_argument("bad")
    parser.add_argument("--lean", type=Path, metavar="WHEEL", help="a lean build, for the files that builds read")
    parser.add_argument("--searches", type=int, help="at most this many of each kind")
    return parser


def report(title: str, counts: Sequence[int]) -> None:
    print(f"{title}: mean {np.mean(counts):.2f}, worst {max(counts)}, {len(counts)} searches", flush=True)


def planted(history: History, options: argparse.Namespace, random: np.random.Generator) -> None:
    changes = history.kernel_changes()
    print(f"{len(history.commits)} commits, {len(history.culprits)} can affect the wheel, {len(changes)} operators")
    steered = cache(lambda operator: history.weights(Evidence([Finding("slower-op", operator, "", share=1)])))
    innocent = [str(random.choice([op for op in changes if each not in changes[op]])) for each in history.culprits]
    cases = {
        "evidence names its operator": [(op, culprit) for op, culprits in changes.items() for culprit in culprits],
        "no evidence": [("", culprit) for culprit in history.culprits],
        "evidence misleads": list(zip(innocent, history.culprits, strict=True)),
    }
    for title, pairs in cases.items():
        pairs = [pairs[at] for at in random.permutation(len(pairs))[: options.searches]]
        searches = [Search.made(history, steered(operator), culprit, random) for operator, culprit in pairs]
        report_by_place(title, searches, options)


def real(repository: Repository, options: argparse.Namespace, random: np.random.Generator) -> None:
    for name in SETS:
        searches = []
        for case in (case for case in cases(name) if case.culprit):
            history = History(case.path(repository), options.lean)
            culprit = [commit.id[:10] for commit in history.commits].index(case.culprit)
            searches.append(Search.made(history, history.weights(case.evidence), culprit, random))
        report_by_place(f"{name} culprits", searches, options)


def report_by_place(title: str, searches: Sequence[Search], options: argparse.Namespace) -> None:
    for heading, last_place in {
        title: math.inf,
        "  in the printed list": MOST_SUSPECTS,
        "  the first suspect": 1,
    }.items():
        if chosen := [each for each in searches if each.place <= last_place]:
            report(heading, [len(each.trial.shares) for each in chosen])
            report_seconds(chosen, options)


def report_seconds(searches: Sequence[Search], options: argparse.Namespace) -> None:
    if not (options.lean and options.seconds and (options.baseline or options.bisect_seconds)):
        return
    (cold, overhead), inputs = options.seconds, searches[0].history.inputs
    ours = np.mean([sum(overhead + (cold - overhead) * share for share in each.trial.shares) for each in searches])
    baseline = read_baseline(options.baseline) if options.baseline else (inputs, *options.bisect_seconds)
    theirs = np.mean([bisect_seconds(each.history.paths, each.culprit + 1, *baseline) for each in searches])
    print(f"    {ours:.0f} CPU s against git bisect's {theirs:.0f}: {theirs / ours:.1f} times less", flush=True)


def known(history: History, profiles: Sequence[str], revision: str, random: np.random.Generator) -> None:
    findings = diff(*(open_profile(Path("no store"), profile) for profile in profiles))
    culprit = history.commits.index(history.path.repository.resolve(revision))
    for title, evidence in (("with evidence", findings), ("without", [])):
        weights = history.weights(Evidence(evidence), "cuda")
        first, last = 1 + np.sum(weights > weights[culprit]), np.sum(weights >= weights[culprit])
        print(
            f"{title} {[finding.kind for finding in evidence]}: rank {first} to {last}, weight {weights[culprit]:.3f}"
        )
        report("  builds", [len(history.trial(weights, culprit, random).shares) for _ in range(20)])


def main() -> None:
    parser = history_parser(__doc__)
    parser.add_argument("--evidence", nargs=2, metavar=("GOOD", "BAD"), help="CUDA profiles of a known regression")
    parser.add_argument("--culprit", metavar="REVISION", help="its culprit, to rank in place of planted ones")
    parser.add_argument("--baseline", type=Path, help="the baseline.json of search_compute.py, to compare CPU time")
    parser.add_argument("--seconds", type=float, nargs=2, metavar=("COLD", "WARM"), help="the CPU time of lean builds")
    parser.add_argument("--bisect-seconds", type=float, nargs=2, metavar=("COLD", "WARM"), help=BISECT_SECONDS)
    parser.add_argument(
        "--real", action="store_true", help="search for the culprits of ranking.py, in their own ranges"
    )
    options = parser.parse_args()
    if bool(options.evidence) != bool(options.culprit):
        parser.error("--evidence and --culprit go together")
    random = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        history = History.of_options(options, Path(folder))
        if options.evidence:
            known(history, options.evidence, options.culprit, random)
        elif options.real:
            real(history.path.repository, options, random)
        else:
            planted(history, options, random)


if __name__ == "__main__":
    main()
