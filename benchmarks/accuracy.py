"""How often the search is right, and at what cost, beside other tools. Prints the tables of docs/benchmarks.md."""

import argparse
import math
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from ort_bisect.search.model import BUILD_COST, WHEEL_COST, Answer, FailureRates
from simulation import FailingWorld, InTurns, Noise, World, flat_line, normal, replay, search, stepped, swinging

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
PEERS = {"plain bisection": "plain_bisection", "`asv find`": "asv_find", "git-bayesect": "bayesect"}
RELEASES = 30


@dataclass(frozen=True)
class ComeAndGo:
    """One change that lasts, and another over a random stretch. Sizes are ratios, or else rates of failure."""

    candidates: int
    lasting: float
    passing: float | None
    """None for a fault of another kind, which hides the one that is sought."""
    is_failure: bool = False

    @property
    def can_be_told(self) -> bool:
        """Among commits, two changes that look the same differ only in the builds that nobody made."""
        return self.candidates == RELEASES or self.lasting != self.passing


COME_AND_GO = {
    "Releases: a 20% step lasts, a 20% step is undone": ComeAndGo(RELEASES, 1.2, 1.2),
    "Releases: a 20% step lasts, a 50% step is undone": ComeAndGo(RELEASES, 1.2, 1.5),
    "Releases: the same crash comes and goes": ComeAndGo(RELEASES, 1, 1, is_failure=True),
    "Releases: the same crash, in 1 process of 20": ComeAndGo(RELEASES, 0.05, 0.05, is_failure=True),
    "Releases: another crash comes and goes": ComeAndGo(RELEASES, 1, None, is_failure=True),
    "Commits: a 20% step lasts, a 50% step is undone": ComeAndGo(COMMITS, 1.2, 1.5),
    "Commits: a 50% step lasts, a 20% step is undone": ComeAndGo(COMMITS, 1.5, 1.2),
    "Commits: another crash comes and goes": ComeAndGo(COMMITS, 1, None, is_failure=True),
    "Commits: a 20% step lasts, a 20% step is undone": ComeAndGo(COMMITS, 1.2, 1.2),
    "Commits: the same crash comes and goes": ComeAndGo(COMMITS, 1, 1, is_failure=True),
    "Releases: a 2x step lasts, a 2x step is undone": ComeAndGo(RELEASES, 2, 2),
    "Releases: a 1.5x step lasts, a 3x step is undone": ComeAndGo(RELEASES, 1.5, 3),
    "Releases: a 3x step lasts, a 1.5x step is undone": ComeAndGo(RELEASES, 3, 1.5),
}


@dataclass(frozen=True)
class LargeSteps:
    """Steps at random places among 30 releases, numbered as 1.17.0 to 1.32.0 are."""

    ratios: tuple[float, ...]
    noise: Noise
    unsteady: int | None = None
    """Which release swings, counted from the first with the step."""


PATCHES = frozenset({1, 2, 4, 6, 8, 10, 12, 14, 15, 17, 18, 19, 21, 28})
LARGE_STEPS = {
    "1.5x / 2%": LargeSteps((1.5,), normal(0.02)),
    "1.5x / 5%, drift": LargeSteps((1.5,), normal(0.05, drift=DRIFT)),
    "1.5x / 2%, neighbour": LargeSteps((1.5,), normal(0.02, neighbour=0.5)),
    "1.5x / `convnet`": LargeSteps((1.5,), replay("convnet")),
    "1.5x / `resize_nearest`": LargeSteps((1.5,), replay("resize_nearest")),
    "2.4x / 2%, the first bad release swings 2.5x": LargeSteps((2.4,), normal(0.02), 0),
    "2.4x / 2%, the release after it swings 2.5x": LargeSteps((2.4,), normal(0.02), 1),
    "2.4x / 2%, the last good release swings 2.5x": LargeSteps((2.4,), normal(0.02), -1),
    "20x / 10%": LargeSteps((20,), normal(0.1)),
    "20x / 2%, a third of all processes 2.5x slower": LargeSteps((20,), swinging(0.02, 2.5, 1 / 3)),
    "2x and 2x / `resize_nearest`": LargeSteps((2, 2), replay("resize_nearest")),
    "2.4x and 1.12x / 2%": LargeSteps((2.4, 1.12), normal(0.02)),
    "none / 2%, a third of all processes 2.5x slower": LargeSteps((), swinging(0.02, 2.5, 1 / 3)),
    **{
        f"{size} / in turns: `{model}`, {threads} of 2 cores, {machine}": LargeSteps(
            ratios, partial(InTurns, model, threads, machine)
        )
        for size, ratios, model, threads, machine in [
            ("7%", (1.07,), "convnet", 1, "idle"),
            ("7%", (1.07,), "convnet", 1, "busy"),
            ("10%", (1.1,), "convnet", 2, "idle"),
            ("20%", (1.2,), "convnet", 2, "busy"),
            ("10%", (1.1,), "resize_nearest", 1, "idle"),
            ("10%", (1.1,), "resize_nearest", 1, "busy"),
            ("none", (), "convnet", 2, "busy"),
            ("none", (), "resize_nearest", 1, "idle"),
        ]
    },
}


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
        answers = [getattr(import_module("peers"), PEERS[tool])(world)]
    else:
        conclusion = search(flat_line(COMMITS), world, order_random)
        answers = [s.gap[1] if s.confirmed and s.gap[1] - s.gap[0] == 1 else None for s in conclusion.steps]
        answers = ["none"] if conclusion.answer == Answer.NONE else answers
        found = conclusion.steps[0] if conclusion.steps else conclusion.ends
        covered = bool(found and found.interval and found.interval[0] <= math.log(ratio) <= found.interval[1])
    truth = culprit if ratio > 1 else "none"
    wrong = any(isinstance(answer, int) and answer != truth for answer in answers)
    return Trial(answers == [truth], wrong, world.builds, world.processes, covered)


def come_and_go_trial(name: str, seed: int) -> Trial:
    """Right is the culprit alone, or the range around it that another fault hides."""
    cell, random = COME_AND_GO[name], np.random.default_rng([len(CELLS) + list(COME_AND_GO).index(name), seed])
    places = random.choice(np.arange(1, cell.candidates + 1), 3, replace=False).tolist()
    # Where two changes that look the same overlap, no measurement can say which of them was undone.
    culprit = max(places) if cell.lasting == cell.passing else places[0]
    comes, goes = sorted(set(places) - {culprit})
    positions = np.arange(cell.candidates + 1)
    passing = (comes <= positions) & (positions < goes)
    if cell.is_failure:
        rates = cell.lasting * (positions >= culprit) + (cell.passing or 0) * passing
        world = FailingWorld(rates, random.random, frozenset(() if cell.passing else range(comes, goes)))
    else:
        steps = {culprit: cell.lasting, comes: cell.passing, goes: 1 / cell.passing}
        world = World(stepped(cell.candidates, steps), normal(0.02)(random))
    are_releases = cell.candidates == RELEASES
    kind = {"cost": WHEEL_COST if are_releases else BUILD_COST, "checks_later": are_releases}
    line = flat_line(cell.candidates, outcomes=FailureRates(rarest=0.05) if cell.is_failure else None, **kind)
    gaps = [step.gap for step in search(line, world, random).steps if step.confirmed]
    wrong = any(not older < culprit <= newer for older, newer in gaps)
    return Trial(len(gaps) == 1 and not wrong, wrong, world.builds, world.processes)


def large_steps_trial(name: str, seed: int) -> Trial:
    """Right is every step and no other. A release that swings is slower on average, so it may count as one."""
    cell, last = LARGE_STEPS[name], RELEASES - 1
    random = np.random.default_rng([len(CELLS) + len(COME_AND_GO) + list(LARGE_STEPS).index(name), seed])
    places = random.choice(np.arange(1, last + 1), len(cell.ratios), replace=False).tolist()
    unsteady = frozenset(() if cell.unsteady is None else [places[0] + cell.unsteady])
    world = World(stepped(last, dict(zip(places, cell.ratios, strict=True))), cell.noise(random), unsteady=unsteady)
    conclusion = search(flat_line(last, cost=WHEEL_COST, checks_later=True, patches=PATCHES), world, random)
    found = {step.gap[1] for step in conclusion.steps if step.confirmed} - (unsteady - set(places))
    covered = None
    if len(places) == 1 and not unsteady and conclusion.steps and (interval := conclusion.steps[0].interval):
        covered = interval[0] <= math.log(cell.ratios[0]) <= interval[1]
    return Trial(found == set(places), bool(found - set(places)), world.builds, world.processes, covered)


def row(names: list[str], done: list[Trial]) -> str:
    right, wrong, builds, processes = np.mean([[t.right, t.wrong, t.builds, t.processes] for t in done], 0)
    shares = [f"{share:.1%}" for share in (right, wrong, abs(1 - right - wrong))]
    return f"| {' | '.join([*names, *shares])} | {builds:.1f} | {processes:.0f} |"


def print_coverage(done: list[Trial]) -> None:
    if covered := [each.covered for each in done if each.covered is not None]:
        print(f"\nThe 95% interval covered the true ratio in {np.mean(covered):.1%} of {len(covered):,} trials.")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--alone", action="store_true", help="leave out the other tools")
    parser.add_argument("--come-and-go", action="store_true", help="only the second table")
    parser.add_argument("--large-steps", action="store_true", help="only the third table")
    arguments = parser.parse_args()
    seeds, columns = range(arguments.trials), "Right | Wrong | Undecided | Builds | Processes |\n|---|"
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if not (arguments.come_and_go or arguments.large_steps):
            print(f"| Step / noise | Tool | {columns}---|{'--:|' * 5}")
            every = []
            for cell, tool in product(CELLS, ["**ort-bisect**", *([] if arguments.alone else PEERS)]):
                done = list(pool.map(partial(trial, tool, cell), seeds, chunksize=10))
                every += done
                print(row(["" if tool in PEERS else cell, tool], done), flush=True)
            print_coverage(every)
        for heading, cells, one_trial, is_left_out in (
            ("History", COME_AND_GO, come_and_go_trial, arguments.large_steps),
            ("Steps among 30 releases / noise", LARGE_STEPS, large_steps_trial, arguments.come_and_go),
        ):
            if not is_left_out:
                print(f"| {heading} | {columns}{'--:|' * 5}")
                every = []
                for name in cells:
                    every += (done := list(pool.map(partial(one_trial, name), seeds, chunksize=10)))
                    print(row([name], done), flush=True)
                print_coverage(every)


if __name__ == "__main__":
    main()
