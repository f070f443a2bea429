"""Where the commits behind real changes stand among the suspects. It reads the history, and builds nothing.

Each line of a file in data/ holds a step between two releases, the evidence that `run` gathered on it, and its culprit.
The culprits are model-labelled, from upstream's diffs and reports. One that is null has no cause in the source.
"""

import argparse
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.narrow.weigher import MOST_SUSPECTS
from ort_bisect.suspects import Evidence, rank
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_common.devices import CPU
from ort_common.sentences import private

DATA = Path(__file__).parent / "data"
SETS = {
    "recorded": "the rules were written with these in view",
    "second": "found after that; the rules were then widened for four that they missed",
    "held-out": "found after the rules were final",
}


@dataclass(frozen=True)
class Case:
    case: str
    good: str
    bad: str
    culprit: str | None
    evidence: Evidence

    def path(self, repository: Repository) -> CommitPath:
        ends = (repository.release_commit(version, None) for version in (self.good, self.bad))
        return CommitPath(repository, repository.path(*ends))


def cases(name: str) -> Iterator[Case]:
    for line in (DATA / f"{name}-culprits.jsonl").read_text().splitlines():
        yield msgspec.convert(json.loads(line), Case, dec_hook=lambda _, text: private(text))


def place_of_culprit(case: Case, repository: Repository, shown: int) -> int | None:
    """Commits of the same weight count as ahead of it."""
    started, ranking = time.monotonic(), rank(case.path(repository), CPU, case.evidence)
    culprit = next((each for each in ranking.suspects if each.commit.id[:10] == case.culprit), None)
    assert culprit or not case.culprit, f"{case.culprit} is not between {case.good} and {case.bad}"
    place = culprit and sum(each.weight >= culprit.weight for each in ranking.suspects)
    stands = f"place {place} of {len(ranking.suspects)}, weight {culprit.weight:.2f}" if culprit else "no culprit"
    seconds = time.monotonic() - started
    print(f"  {case.case} at {case.bad}: {stands}; source reaches the code: {ranking.reaches_code}; {seconds:.1f} s")
    for each in sorted(ranking.suspects, key=lambda each: -each.weight)[:shown]:
        print(f"    {each.commit.id[:10]} {each.weight:.2f} {each.commit.subject[:60]}: {each.fit.reason}")
        print(*(f"        {line}\n" for line in each.fit.lines), sep="", end="")
    return place


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", help="a clone of ONNX Runtime, with its tags")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    parser.add_argument("--show", type=int, default=0, metavar="COUNT", help="print this many suspects of each")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        repository = Repository.open(options.repo, Cache(Path(folder)))
        for name in options.sets:
            print(f"{name} ({SETS[name]}):")
            chosen = [case for case in cases(name) if options.only in case.case]
            places = [place for case in chosen if (place := place_of_culprit(case, repository, options.show))]
            listed = sum(place <= MOST_SUSPECTS for place in places)
            print(f"of {len(places)} culprits, {places.count(1)} come first and {listed} are in the printed list")


if __name__ == "__main__":
    main()
