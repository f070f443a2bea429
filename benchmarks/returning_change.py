"""How often the search names the return of a slowdown that comes, goes and returns, and not its first coming.

The history is a real repository, and the search of commits is the real one, with no evidence. Builds and timings are
simulated as in tests/measure.
"""

import argparse
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change
from ort_bisect.measure import launcher
from ort_bisect.narrow.commits import CommitSearch
from ort_bisect.narrow.releases import over_releases
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository

sys.path.append(str(Path(__file__).parent.parent / "tests" / "measure"))
from conftest import World

COMMITS, SLOWDOWN, NOISE = 200, 1.3, 0.02
KERNEL, OTHER = "onnxruntime/core/kernel.cc", "onnxruntime/core/other.cc"
GOINGS = {
    "a revert that says so": ('Revert "Slow"', KERNEL, "quick();"),
    "a revert that does not": ("Tidy up", KERNEL, "quick();"),
    "a fix that rewrites its lines": ("Mend", KERNEL, "quick_again();"),
    "a fix in another file": ("Mend", OTHER, "make_up_for_it();"),
}
"""The commit's subject, and the file and line that it writes."""


def make_history(folder: Path, changes: dict[int, tuple[str, str, str]]) -> CommitPath:
    stream = ""
    for number in range(COMMITS + 1):
        subject, file, line = changes.get(number, (f"Work {number}", f"onnxruntime/core/{number}.cc", "work();"))
        stream += f"commit refs/heads/main\ncommitter A <a@example.com> {number} +0000\ndata <<.\n{subject}\n.\n"
        stream += f"M 644 inline {file}\ndata <<.\n{line}\n.\n"
    subprocess.run(["git", "init", "--quiet", "--bare", folder / "repo"], check=True)
    subprocess.run(["git", "-C", folder / "repo", "fast-import", "--quiet"], input=stream, text=True, check=True)
    repository = Repository.open(str(folder / "repo"), Cache(folder / "cache"))
    return CommitPath(repository, repository.path(repository.resolve(f"main~{COMMITS}"), repository.resolve("main")))


def search(going: tuple[str, str, str], comes: int, goes: int, returns: int) -> tuple[bool, int]:
    """Whether it names the return alone, and its builds."""
    world = World()
    launcher.measure, launcher.OtherWork.is_busy = world.measure, lambda _: False
    changes = {0: ("Start", KERNEL, "quick();"), comes: ("Slow", KERNEL, "slow();"), goes: going}
    with TemporaryDirectory() as folder:
        # Nothing is really timed, so it need not wait for other searches.
        os.environ["ORT_BISECT_LOCK"] = str(Path(folder, "lock"))
        path = make_history(Path(folder), changes | {returns: ("Again", going[1], "slow();")})
        for number, commit in enumerate(path.commits):
            world.behaviour[commit.id] = timing(is_slow=comes <= number < goes or number >= returns)
        line = world.releases(timing(is_slow=False), timing(is_slow=True))
        world.start(line)
        (step,) = over_releases(world.searcher, Change(world.goal, *line), line, is_last=False)
        found = CommitSearch(world.searcher, lambda _, part: [1] * len(part.changes)).narrow([replace(step, path=path)])
    return [each.culprit for each in found] == [path.commits[returns]], len(world.builder.built)


def timing(*, is_slow: bool):
    return lambda _: (SLOWDOWN if is_slow else 1) * random.lognormvariate(0, NOISE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=40)
    options = parser.parse_args()
    draws = random.Random(0)
    places = [sorted(draws.sample(range(1, COMMITS + 1), 3)) for _ in range(options.searches)]
    for title, going in GOINGS.items():
        random.seed(0)
        right, builds = zip(*(search(going, *each) for each in places), strict=True)
        print(f"it goes by {title}: {sum(right)} of {len(right)} right, {fmean(builds):.1f} builds", flush=True)


if __name__ == "__main__":
    main()
