"""Tries settings and later releases on a regression, within `--max-time` or a time that goes by the search's."""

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
LEAST_SECONDS = 60
SHARE_OF_MAX_TIME, SHARE_BEFORE_COMMITS = 0.8, 0.4
"""Of what is left, for looking. The rest is for confirming, and for any search that follows."""
SHARE_FOR_THE_NEWEST, SHARE_FOR_SETTINGS = 0.5, 0.8
SHARE_FOR_A_SCAN = 0.25
LEAN = say(
    "Remedies are not tried on lean builds, which hold only the kernels that they ran. Add --full-builds for them."
)


class RemedyFinder:
    def __init__(self, sampler: Sampler, explainer: Explainer, *, is_wanted: bool, is_last: bool = True) -> None:
        """`is_last` says that no search of commits follows."""
        self._share_of_max_time = SHARE_OF_MAX_TIME if is_last else SHARE_BEFORE_COMMITS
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
            SettingSearch(check, self._explainer.operators(change)),
            ReleaseSearch(check, SHARE_FOR_A_SCAN * self._budget.worked),
        )
        self._search(settings, releases)
        self._conclude(check, settings, releases)

    def _search(self, settings: SettingSearch, releases: ReleaseSearch) -> None:
        """The newest release is the commonest cure, so it goes first. One that it has lost again is the rarest."""
        budget = self._budget
        with suppress(OutOfTime), budget.within(self._seconds()):
            with suppress(OutOfTime), budget.within(SHARE_FOR_THE_NEWEST * budget.seconds_left):
                releases.search(scans=False)
            share = SHARE_FOR_SETTINGS if releases.releases and not releases.first_well else 1
            with suppress(OutOfTime), budget.within(share * budget.seconds_left):
                if settings.has_sessions:
                    settings.search()
            releases.search(scans=True)

    def _conclude(self, check: RemedyCheck, settings: SettingSearch, releases: ReleaseSearch) -> None:
        found = [(effect, words.setting_remedy(settings, each, check)) for each, effect in settings.helping.items()]
        notes = list(words.setting_notes(settings, check))
        if well := releases.first_well:
            package = None if paste.is_native(settings.ran) else self._sampler.installer.catalog.package
            found.append((releases.effects[well], words.release_remedy(releases, well, check, package)))
        else:
            notes += words.release_notes(releases)
        found.sort(key=lambda each: -math.inf if each[0].is_cure else -each[0].won_back)
        self.remedies += [remedy for _, remedy in found]
        for note in notes:
            self._sampler.notes.add(note)

    def _seconds(self) -> float:
        """For looking. Without `--max-time`, as long as a search over many releases takes."""
        if self._budget.max_seconds < math.inf:
            return self._share_of_max_time * self._budget.seconds_left
        searched = len({trial.candidate for trial in self._log.laid_out()})
        work = self._budget.worked * max(1, WORK_OF_A_SEARCH - math.log2(max(searched, 2)))
        return max(LEAST_SECONDS, work, PROCESSES_OF_A_SEARCH * self._sampler.seconds_per_process())

    def _can_be_tried(self, side: Trial) -> bool:
        return self._log.is_usable(side) and not (
            side.candidate.commit and self._sampler.installer.builds.is_lean(side.target)
        )
