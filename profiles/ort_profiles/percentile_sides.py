"""Chooses whose percentiles to give, and finds each one's timed calls and profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from ort_profiles.errors import BadData
from ort_profiles.percentiles import Percentiles, Source, Wanted, of_profile, of_timed_calls
from ort_profiles.profiles import load_profile, profile_candidates, profile_row
from ort_profiles.records import Run, Sample
from ort_profiles.runs import list_runs, load_run
from ort_profiles.store import Store

_SHORTEST_COMMIT_ID = 7
_NOTABLE_WAIT_SHARE = 0.1


class Owner(NamedTuple):
    """A candidate of a run, with its profile if it has one. A profile that was imported alone has no run."""

    profile: str | None
    run: int | None
    candidate: str | None


@dataclass(frozen=True)
class SidePercentiles:
    owner: Owner
    rows: list[Percentiles]
    was_busy: bool
    """Whether much waiting for a core was taken off its timed calls, by an estimate."""


@dataclass(frozen=True)
class Group:
    """Sides that are shown together."""

    sides: list[SidePercentiles]
    were_timed_apart: bool
    """Whether they have timed calls, but none from the same rounds."""


class SideFinder:
    def __init__(self, store: Store, wanted: Wanted) -> None:
        self._store, self._wanted = store, wanted
        self._run = cache(partial(load_run, store))
        self._profiled = [Owner(*each) for each in profile_candidates(store)]

    def everything(self) -> list[Group]:
        """The profiles that were imported alone, then each run."""
        alone = [self._group([owner]) for owner in self._profiled if owner.run is None]
        return alone + [group for run in list_runs(self._store) for group in self.of_run(run["id"])]

    def of_run(self, run_id: int) -> list[Group]:
        """The candidates that its answer is about, then any other profiles that it took."""
        run = self._run(run_id)
        owners = [self._owner(run, candidate) for candidate in _main_candidates(run)]
        others = [owner for owner in self._profiled if owner.run == run.id and owner not in owners]
        return [self._group(owners), *(self._group([owner]) for owner in others)]

    def of_candidates(self, run_id: int | None, names: Sequence[str]) -> list[Group]:
        """They are of that run, or of the latest."""
        run = self._run(run_id)
        return [self._group([self._owner(run, _candidate_named(run, name)) for name in names])]

    def of_profiles(self, names: Sequence[str]) -> list[Group]:
        by_name = {owner.profile: owner for owner in self._profiled}
        owners = [by_name[profile_row(self._store, name)["name"]] for name in dict.fromkeys(names)]
        return [self._group(owners)] if len(owners) == 2 else [self._group([owner]) for owner in owners]

    def _owner(self, run: Run, candidate: str) -> Owner:
        own = (owner for owner in self._profiled if (owner.run, owner.candidate) == (run.id, candidate))
        return next(own, Owner(None, run.id, candidate))

    def _group(self, owners: Sequence[Owner]) -> Group:
        """Two sides are given the samples of the rounds that hold both, as in a verdict."""
        samples = [self._timed_samples(owner) for owner in owners]
        were_timed_apart = False
        if len(owners) == 2 and all(samples):
            blocks = {each.block for each in samples[0]} & {each.block for each in samples[1]}
            were_timed_apart = owners[0].run != owners[1].run or not blocks
            if not were_timed_apart:
                samples = [[each for each in own if each.block in blocks] for own in samples]
        return Group([self._side(owner, own) for owner, own in zip(owners, samples, strict=True)], were_timed_apart)

    def _timed_samples(self, owner: Owner) -> list[Sample]:
        samples = [] if owner.run is None else self._run(owner.run).samples
        return [each for each in samples if each.candidate == owner.candidate and each.timed_calls]

    def _side(self, owner: Owner, samples: Sequence[Sample]) -> SidePercentiles:
        rows = of_timed_calls(samples, self._wanted)
        if owner.profile is not None and self._wanted.source != Source.TIMED:
            rows += of_profile(load_profile(self._store, owner.profile), self._wanted)
        was_busy = any(each.figures.get("wait_share", 0) > _NOTABLE_WAIT_SHARE for each in samples)
        return SidePercentiles(owner, rows, was_busy)


def _main_candidates(run: Run) -> list[str]:
    if run.result and run.result.sides and run.setup.command == "run":
        return list(run.result.sides)
    if run.result and run.result.candidates:
        return [each.name for each in run.result.candidates]
    return [run.setup.good, run.setup.bad]


def _candidate_named(run: Run, name: str) -> str:
    """A commit may be named by the start of its id."""
    measured = list(dict.fromkeys(sample.candidate for sample in run.samples))
    if name in measured:
        return name
    commits = [each.name for each in (run.result.candidates if run.result else []) if each.kind == "commit"]
    matching = [commit for commit in commits if commit.startswith(name)]
    if len(name) >= _SHORTEST_COMMIT_ID and len(matching) == 1:
        return matching[0]
    raise BadData(f"Run {run.id} did not measure {name!r}. It measured: {', '.join(measured) or 'nothing'}.")
