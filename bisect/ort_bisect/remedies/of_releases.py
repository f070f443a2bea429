"""Looks among the releases after the bad side for the first that is well again, and at the newest."""

import bisect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.candidates.pythons import dotted
from ort_bisect.errors import BadRequest
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies.checks import Claim, Effect, RemedyCheck
from ort_bisect.remedies.costs import Costs
from ort_builds.errors import Unavailable
from ort_builds.index.catalog import Catalog, wheel_for
from ort_common.sentences import public, say
from ort_harness.errors import OutOfTime

SECONDS_FOR_INSTALLING = 60
"""At least. They are paid once, as the search's own are, and are not taken from the time for measuring."""


def later_releases(catalog: Catalog, bad: Candidate) -> list[Candidate]:
    """A commit bears the number of the release that it leads up to."""
    if not bad.version:
        return []
    later = [each for each in catalog.releases if each > bad.version or (bad.commit and each == bad.version)]
    return [Candidate.of_release(each, catalog) for each in later]


class ReleaseSearch:
    """What it has found stays in its fields when the time runs out."""

    def __init__(self, check: RemedyCheck, seconds_for_a_scan: float) -> None:
        """If the newest is ill, one on the way may still be well. `seconds_for_a_scan` are for looking for that."""
        self._check, self._sampler, self._bad = check, check.sampler, check.change.bad
        self._budget, self._for_a_scan = self._sampler.budget, seconds_for_a_scan
        self._for_installing, self._installing = max(SECONDS_FOR_INSTALLING, self._budget.worked), 0.0
        self._trials: dict[Candidate, Trial] = {}
        self._sources = self._sampler.installer.sources
        is_of_workloads = check.change.good.candidate == self._bad.candidate
        later = [] if is_of_workloads else later_releases(self._sources.catalog, self._bad.candidate)
        self.releases = [e for e in later if not self._sources.pythons.settled or wheel_for(e.wheels, self._bad.python)]
        is_all = self.releases[-1:] == later[-1:]
        self.newest_words = (
            say("newest") if is_all else say("newest for Python {python}", python=public(dotted(self._bad.python)))
        )
        self.looks_well: dict[Candidate, bool | None] = {}
        """None for one that does not run the workload."""
        self.effects: dict[Candidate, Effect] = {}
        self._claimed: set[Candidate] = set()

    def search(self, *, scans: bool) -> None:
        """Without `scans`, it ends at once if the newest is ill. A further call goes on where this one stopped."""
        with suppress(OutOfTime):
            if self.releases and (self._is_well(self.releases[-1]) or scans):
                self._find_first()
        well = [each for each in self.releases if self.looks_well.get(each)]
        for release in well:
            self._confirm([release, well[-1]])
            if release == self.first_well:
                return

    def _confirm(self, releases: Sequence[Candidate]) -> None:
        claimed = {self._trials[each]: each for each in releases if each not in self._claimed}
        self._claimed.update(claimed.values())
        if claimed:
            with self._sampler.quiet_machine():
                effects = self._check.confirm([Claim(trial, must_cure=True) for trial in claimed])
            self.effects |= {claimed[trial]: effect for trial, effect in effects.items()}

    def costs(self, release: Candidate) -> Costs:
        return self._check.costs.of(self._trials[release])

    def trial(self, release: Candidate) -> Trial:
        return self._trials[release]

    @property
    def first_well(self) -> Candidate | None:
        return next((each for each in self.releases if each in self.effects and self.effects[each].helps), None)

    def is_ill(self, release: Candidate) -> bool:
        effect = self.effects.get(release)
        return not (effect.helps or effect.harm) if effect else self.looks_well.get(release) is False

    def follows_an_ill_one(self, release: Candidate) -> bool:
        """Those that do not run the workload are passed over."""
        earlier = self.releases[: self.releases.index(release)]
        return all(map(self.is_ill, [each for each in earlier if self.looks_well.get(each, True) is not None][-1:]))

    def _find_first(self) -> None:
        releases, scan_ends = self.releases, self._budget.worked + self._for_a_scan
        is_newest_well, ill = self._is_well(releases[-1]), -1
        for at in _galloping(len(releases)) if is_newest_well else self._last_patches():
            if not is_newest_well and self._budget.worked + self._installing > scan_ends:
                return
            if self._is_well(releases[at]):
                first = bisect.bisect_left(releases, True, ill + 1, at, key=self._is_well)
                while first and self._is_well_after_all(releases[first - 1]):
                    first -= 1
                return
            ill = at

    def _last_patches(self) -> Iterator[int]:
        minors = [release.version and release.version.release[:2] for release in self.releases]
        return (at for at, minor in enumerate(minors) if minor not in minors[at + 1 :])

    def _is_well(self, release: Candidate) -> bool:
        if release not in self.looks_well:
            trial = self._installed(release)
            with self._sampler.quiet_machine():
                is_well = bool(trial and self._check.promising([trial], must_cure=True))
            self.looks_well[release] = is_well if trial and not self._sampler.log.is_untestable(trial) else None
        return bool(self.looks_well[release])

    def _is_well_after_all(self, release: Candidate) -> bool:
        """One slow process makes a release look ill, and the next would then pass for the first that is well."""
        if self._check.change.goal.figure and self.looks_well.get(release) is False:
            trials = [self._trials[release]]
            with self._sampler.quiet_machine():
                self.looks_well[release] = bool(self._check.promising(trials, must_cure=True, likely=trials))
        return bool(self.looks_well.get(release))

    def _installed(self, release: Candidate) -> Trial | None:
        """On the bad side's Python, or else on the nearest that it has a wheel for."""
        trial = self._bad.with_candidate(release, " (later)")
        with self._budget.waiting(self._for_installing - self._installing), suppress(Unavailable, BadRequest):
            began = self._budget.worked
            if not trial.target.wheel:
                trial = replace(
                    trial, python=self._sources.pythons.for_comparing([self._bad.candidate, release])[1].python
                )
            self._sampler.prepare_all([trial])
            self._installing += self._budget.worked - began
        return self._trials.setdefault(release, trial) if self._sampler.log.is_ready(trial) else None


def _galloping(count: int) -> Iterator[int]:
    """A fix tends to come soon, so the steps start short."""
    yield from (2**power - 1 for power in range(count.bit_length()))
    yield count - 1
