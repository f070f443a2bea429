"""Other bisection tools, run on a simulated world. Each names a commit, says "none", or gives up with None."""

from unittest.mock import MagicMock, patch

import git_bayesect
import numpy as np
from asv.commands import find

from simulation import World

PROCESSES_PER_COMMIT = 5
SMALLEST_DIFFERENCE = np.log(1.05) / 2
BAYESECT_CONFIDENCE = 0.95
BAYESECT_MOST_PROCESSES = 3000


def _median(world: World, position: int) -> float:
    return float(np.median([world.sample(position) for _ in range(PROCESSES_PER_COMMIT)]))


def _threshold(world: World) -> float | None:
    """Tools that take only good or bad need a line between the two: halfway between the ends, if these differ."""
    good, bad = _median(world, 0), _median(world, len(world.levels) - 1)
    return (good + bad) / 2 if bad - good > SMALLEST_DIFFERENCE else None


def plain_bisection(world: World) -> int | str:
    threshold = _threshold(world)
    if threshold is None:
        return "none"
    good, bad = 0, len(world.levels) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if _median(world, middle) > threshold else (middle, bad)
    return bad


def bayesect(world: World) -> int | str | None:
    threshold = _threshold(world)
    if threshold is None:
        return "none"
    newest = len(world.levels) - 1
    # It counts from the newest commit.
    bisector = git_bayesect.Bisector(np.ones(newest + 1))
    while world.processes < BAYESECT_MOST_PROCESSES:
        index = bisector.select()
        bisector.record(index, world.sample(newest - index) > threshold)
        if bisector.distribution.max() >= BAYESECT_CONFIDENCE:
            return newest - int(bisector.distribution.argmax())
    return None


def asv_find(world: World) -> int:
    """asv's own command, with the world in place of its repository, environments and benchmark runner."""
    named = []

    class Repository:
        def pull(self):
            pass

        def get_hashes_from_range(self, _range):
            return list(reversed(range(len(world.levels))))

        def get_date(self, commit):
            return commit

        def get_decorated_hash(self, commit, _length):
            named.append(commit)

    class Results:
        def __init__(self, _params, _requirements, commit, *_):
            self.commit, self.errcode = commit, {"workload": 0}

        def get_result_value(self, *_):
            return [np.exp(_median(world, self.commit))]

    stand_ins = {
        "Machine": MagicMock(),
        "log": MagicMock(),
        "Results": Results,
        "get_repo": lambda _conf: Repository(),
        "Setup": MagicMock(run=lambda **_: [MagicMock()]),
        "Benchmarks": MagicMock(discover=lambda *_, **__: {"workload": {"type": "time", "params": []}}),
        "run_benchmarks": lambda *_, results, **__: results,
    }
    with patch.multiple(find, **stand_ins):
        find.Find.run(MagicMock(), "range", "workload", skip_save=True)
    return named[-1]
