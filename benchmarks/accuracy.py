"""How often the search is right, and at what cost, beside other tools. Prints the table of docs/search.md."""

import argparse
import math
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import peers
from ort_bisect.search.model import Answer
from simulation import World, flat_line, normal, replay, search, stepped

COMMITS = 600
DRIFT = 0.05
CELLS = {
    "10% / 2%": (1.10, normal(0.02)),
    "10% / 2%, drift": (1.10, normal(0.02, drift=DRIFT)),
    "10% / 2%, neighbour": (1.10, normal(0.02, neighbour=0.5)),
    "7% / 3%": (1.07, normal(0.03)),
    "10% / `convnet`": (1.10, replay("convnet")),
    "10% / `many_tiny_nodes`": (1.10, replay("many_tiny_nodes")),
    "10% / `resize_nearest`": (1.10, replay("resize_nearest")),
    "20% / `resize_nearest`": (1.20, replay("resize_nearest")),
    "6% / 8%": (1.06, normal(0.08)),
    "none / 2%": (1.0, normal(0.02)),
    "none / 2%, drift": (1.0, normal(0.02, drift=DRIFT)),
}
PEERS = {"plain bisection": peers.plain_bisection, "`asv find`": peers.asv_find, "git-bayesect": peers.bayesect}


@dataclass(frozen=True)
class Trial:
    right: bool
    wrong: bool
    """It named a commit, and not the culprit."""
    builds: int
    processes: int
    covered: bool | None = None


def trial(tool: str, cell: str, seed: int) -> Trial:
    """Every tool gets the same culprit and the same stream of noise."""
    ratio, noise = CELLS[cell]
    world_random, order_random = np.random.default_rng([list(CELLS).index(cell), seed]).spawn(2)
    culprit = int(world_random.integers(1, COMMITS + 1))
    world = World(stepped(COMMITS, {culprit: ratio}), noise(world_random))
    covered = None
    if tool in PEERS:
        answers = [PEERS[tool](world)]
    else:
        conclusion = search(flat_line(COMMITS), world, order_random)
        answers = [s.gap[1] if s.confirmed and s.gap[1] - s.gap[0] == 1 else None for s in conclusion.steps]
        answers = ["none"] if conclusion.answer == Answer.NONE else answers
        found = conclusion.steps[0] if conclusion.steps else conclusion.ends
        covered = bool(found and found.interval and found.interval[0] <= math.log(ratio) <= found.interval[1])
    truth = culprit if ratio > 1 else "none"
    wrong = any(isinstance(answer, int) and answer != truth for answer in answers)
    return Trial(answers == [truth], wrong, world.builds, world.processes, covered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    print("| Step / noise | Tool | Right | Wrong | Undecided | Builds | Processes |\n|---|---|--:|--:|--:|--:|--:|")
    covered = []
    with ProcessPoolExecutor() as pool:
        for cell in CELLS:
            for tool in ("**ort-bisect**", *PEERS):
                done = list(pool.map(trial, [tool] * trials, [cell] * trials, range(trials), chunksize=10))
                covered += [each.covered for each in done if each.covered is not None]
                right, wrong, builds, processes = np.mean([[t.right, t.wrong, t.builds, t.processes] for t in done], 0)
                shares = " | ".join(f"{share:.1%}" for share in (right, wrong, abs(1 - right - wrong)))
                print(
                    f"| {'' if tool in PEERS else cell} | {tool} | {shares} | {builds:.1f} | {processes:.0f} |",
                    flush=True,
                )
    print(f"\nThe 95% interval covered the true ratio in {np.mean(covered):.1%} of {len(covered):,} trials.")


if __name__ == "__main__":
    main()
