"""Tries settings and later releases on a regression, in a time that goes by what the search took."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ort_bisect.change import Change
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies import paste, words
from ort_bisect.remedies.by_figure import ByFigure
from ort_bisect.remedies.by_outcome import ByOutcome
from ort_bisect.remedies.checks import RemedyCheck
from ort_bisect.remedies.of_releases import ReleaseSearch
from ort_bisect.remedies.of_settings import SettingSearch
from ort_bisect.search import Answer
from ort_common.sentences import say
from ort_harness.errors import OutOfTime
from ort_profiles.records import Remedy

PROCESSES_OF_A_SEARCH = 32
WORK_OF_A_SEARCH = 4
"""Less one for each doubling of the releases, this is what a search over many takes beside the one that was made."""
SHARE_OF_WORK = 0.9
"""The rest is for what cannot be cut short at once."""
SHARE_OF_MAX_TIME = 0.5
SHARE_OF_THE_FIRST = 0.65
"""Of the two searches, for settings and for releases."""
SHARE_FOR_A_SCAN = 0.25
LEAN = say(
    "Remedies are not tried on lean builds, which hold only the kernels that they ran. Add --full-builds for them."
)


class RemedyFinder:
    def __init__(self, sampler: Sampler, explainer: Explainer, *, is_wanted: bool) -> None:
        self._sampler, self._explainer, self._is_wanted = sampler, explainer, is_wanted
        self._log, self._budget = sampler.log, sampler.budget
        self.remedies: list[Remedy] = []
        """Cures first, of those the settings; then the rest by what they win back."""

    def try_on(self, changes: Sequence[Change]) -> None:
        """On the ends of the largest regression among them. Once there has been one, further calls do nothing."""
        steps = [each for each in changes if each.answer in (Answer.STEPS, Answer.CREEP) and not each.goal.find_fix]
        # A side that never ended has no figure to improve on, and each experiment would be waited out.
        steps = [each for each in steps if not each.is_bound]
        if not (self._is_wanted and steps):
            return
        self._is_wanted, step = False, max(steps, key=lambda step: step.magnitude)
        pairs = [pair for pair in (step.within, step) if pair and all(map(self._can_be_tried, pair.sides))]
        if not pairs:
            self._sampler.notes.add(LEAN)
            return
        (explained,) = self._explainer.conclude([step], most_profiled=1)
        change = replace(explained, good=pairs[0].good, bad=pairs[0].bad)
        self._sampler.progress.outlook(f"Trying remedies on {change.bad}; --no-remedies skips this")
        check = (ByFigure if change.goal.figure else ByOutcome)(self._explainer.experiments, change)
        settings, releases = (
            SettingSearch(check),
            ReleaseSearch(check, SHARE_FOR_A_SCAN * self._budget.worked),
        )
        self._search(check, settings, releases)
        self._conclude(change, settings, releases)

    def _search(self, check: RemedyCheck, settings: SettingSearch, releases: ReleaseSearch) -> None:
        """Few settings bear on scheduling, so a later release is then the likelier remedy."""
        budget = self._budget
        searches = [settings.search, releases.search] if releases.releases else [settings.search]
        *first, last = reversed(searches) if settings.is_of_scheduling else searches
        with suppress(OutOfTime), budget.within(self._seconds()):
            for search in first:
                with suppress(OutOfTime), budget.within(SHARE_OF_THE_FIRST * budget.seconds_left):
                    search()
            last()

    def _conclude(self, change: Change, settings: SettingSearch, releases: ReleaseSearch) -> None:
        found = [(effect, words.setting_remedy(settings, each, change)) for each, effect in settings.helping.items()]
        notes = list(words.setting_notes(settings, change))
        if well := releases.first_well:
            package = None if paste.is_native(settings.ran) else self._sampler.installer.catalog.package
            found.append((releases.effects[well], words.release_remedy(releases, well, change, package)))
        else:
            notes += words.release_notes(releases)
        found.sort(key=lambda each: -math.inf if each[0].is_cure else -each[0].won_back)
        self.remedies += [remedy for _, remedy in found]
        for note in notes:
            self._sampler.notes.add(note)

    def _seconds(self) -> float:
        """As long as a search over many releases takes, also where few were searched or compared."""
        searched = len({trial.candidate for trial in self._log.laid_out()})
        work = self._budget.worked * max(1, WORK_OF_A_SEARCH - math.log2(max(searched, 2)))
        seconds = max(work, PROCESSES_OF_A_SEARCH * self._sampler.seconds_per_process())
        return min(SHARE_OF_WORK * seconds, SHARE_OF_MAX_TIME * self._budget.seconds_left)

    def _can_be_tried(self, side: Trial) -> bool:
        return self._log.is_usable(side) and not (
            side.candidate.commit and self._sampler.installer.builds.is_lean(side.target)
        )
