"""A simulated history and machine, and a driver that takes the real search through them."""

import csv
import gzip
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle
from pathlib import Path

import numpy as np

from ort_bisect.search import Block, Build, Conclusion, Line, Measure, Observations, decide
from ort_bisect.search.model import BUILD_COST, WHEEL_COST
from ort_harness.runner.pipeline.steady_state import time_per_item, warmup_items

RECORDED_NOISE = Path(__file__).parent.parent / "tests" / "data" / "noise.csv.gz"
RECORDED_TURNS = RECORDED_NOISE.with_name("turns.csv.gz")

Noise = Callable[[np.random.Generator], Callable[[], float]]
"""Given a trial's randomness, the logarithmic error of one process after another."""


def normal(spread: float, *, drift: float = 0, neighbour: float = 0) -> Noise:
    """`drift` is the spread of a slow wander. A `neighbour` slows everything by that much, a fifth of the time."""

    def start(random: np.random.Generator) -> Callable[[], float]:
        wander, busy = random.normal(0, drift), False

        def next_error() -> float:
            nonlocal wander, busy
            wander = 0.99 * wander + random.normal(0, drift * math.sqrt(1 - 0.99**2))
            busy = random.random() < (0.92 if busy else 0.02)
            return random.normal(0, spread) + wander + busy * math.log1p(neighbour)

        return next_error

    return start


def swinging(spread: float, ratio: float, share: float) -> Noise:
    """A `share` of the processes are slower by `ratio` for as long as they live."""
    return lambda random: lambda: random.normal(0, spread) + (random.random() < share) * math.log(ratio)


@cache
def recorded_errors(model: str) -> np.ndarray:
    """Each recorded process, reduced as the runner reduces its own."""
    processes = defaultdict(list)
    with gzip.open(RECORDED_NOISE, "rt") as file:
        for row in csv.DictReader(file):
            if row["model"] == model:
                processes[int(row["process"])].append(float(row["ns"]))
    logs = np.log([time_per_item(runs[warmup_items(np.array(runs)) :]) for _, runs in sorted(processes.items())])
    return logs - np.median(logs)


def replay(model: str) -> Noise:
    """The recorded processes in their order, round and round, from a random start."""

    def start(random: np.random.Generator) -> Callable[[], float]:
        errors = recorded_errors(model)
        at = int(random.integers(len(errors)))

        def next_error() -> float:
            nonlocal at
            at += 1
            return float(errors[at % len(errors)])

        return next_error

    return start


@cache
def recorded_groups(model: str, threads: int, machine: str) -> list[np.ndarray]:
    groups = defaultdict(list)
    with gzip.open(RECORDED_TURNS, "rt") as file:
        for row in csv.DictReader(file):
            if (row["model"], int(row["threads"]), row["machine"]) == (model, threads, machine):
                groups[row["group"]].append(math.log(float(row["ns"])))
    return list(map(np.array, groups.values()))


class InTurns:
    """Noise for which each block draws its processes from one recorded group."""

    def __init__(self, model: str, threads: int, machine: str, random: np.random.Generator) -> None:
        self._groups, self._random = recorded_groups(model, threads, machine), random
        self._usual = np.median(self._groups)
        self.begin_block()

    def begin_block(self) -> None:
        self._errors = cycle(self._random.permutation(self._random.choice(self._groups)) - self._usual)

    def __call__(self) -> float:
        return float(next(self._errors))


@dataclass
class World:
    levels: np.ndarray
    """The logarithm of each commit's true time."""
    next_error: Callable[[], float]
    broken: frozenset[int] = frozenset()
    unsteady: frozenset[int] = frozenset()
    """Candidates of which about every other process takes 2.5 times as long."""
    built: set[int] = field(default_factory=set)
    processes: int = 0
    rounds_of_builds: int = 0

    def sample(self, position: int) -> float:
        self.built.add(position)
        self.processes += 1
        swing = position in self.unsteady and self.next_error() > 0
        return float(self.levels[position] + self.next_error() + swing * math.log(2.5))

    @property
    def builds(self) -> int:
        """Besides the two ends."""
        return len(self.built - {0, len(self.levels) - 1})


class FailingWorld(World):
    """Its levels are each commit's rate of failure, and its errors are uniform from 0 to 1."""

    def sample(self, position: int) -> float:
        level_and_error = super().sample(position)
        return float(level_and_error - self.levels[position] < self.levels[position])


def stepped(commits: int, steps: dict[int, float]) -> np.ndarray:
    """The levels of a history in which each commit of `steps` multiplies the time by its ratio."""
    levels = np.zeros(commits + 1)
    for commit, ratio in steps.items():
        levels[commit:] += math.log(ratio)
    return levels


def flat_line(commits: int, *, cost: float = BUILD_COST, weights: np.ndarray | None = None, **more) -> Line:
    return Line(np.ones(commits) if weights is None else weights, np.full(commits + 1, cost), math.log(1.05), **more)


def search(
    line: Line,
    world: World,
    random: np.random.Generator,
    *,
    slots: int = 1,
    max_builds: float = math.inf,
    max_processes: float = math.inf,
) -> Conclusion:
    """Builds that run side by side all take equally long."""
    seen = Observations(slots=slots)
    while True:
        seen.out_of_time = world.processes >= max_processes
        if len(world.built) >= max_builds:
            seen.unaffordable = set(range(len(line.costs))) - world.built
        match decide(line, seen):
            case Conclusion() as conclusion:
                return conclusion
            case Build(positions):
                world.rounds_of_builds += 1
                for position in positions if line.costs.max() <= WHEEL_COST else positions[:slots]:
                    world.built.add(position)
                    (seen.untestable if position in world.broken else seen.ready).add(position)
            case Measure(purpose, positions, blocks, rounds):
                for _ in range(blocks):
                    if isinstance(world.next_error, InTurns):
                        world.next_error.begin_block()
                    values = np.empty((rounds, len(positions)))
                    for row in values:
                        for index in random.permutation(len(positions)):
                            row[index] = world.sample(positions[index])
                    seen.blocks.append(Block(purpose, positions, values))
