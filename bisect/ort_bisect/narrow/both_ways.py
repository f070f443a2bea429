"""Builds one commit as each of two wheels was built, to learn whether a step needs a commit at all."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ort_bisect.candidates.candidate import CHEAPEST, Candidate
from ort_bisect.change import BuiltBothWays, Change, Stop
from ort_bisect.explain.built_differently import differing_compilations, in_words, with_build_finding
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.search import Answer
from ort_bisect.search.model import NOT_AS_SOUGHT
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit
from ort_common.sentences import say
from ort_harness.errors import OutOfTime

NEARLY_ALL = 0.75
"""The least share of a step that counts as all of it, however noisy the figures are."""
MOST = 0.5
"""The share that makes the build the answer, once no build of the commits is left to try."""
TWO_BUILDS = say("Before any search of commits, the next two builds would show whether the build is the cause.")
NO_COMMIT_DIFFERS = (Stop.SAME_COMMIT, Stop.ONLY_IN_WHEELS)


class BothWays:
    def __init__(self, sampler: Sampler, source_reaches: Callable[[Change], bool | None]) -> None:
        """`source_reaches` says whether a change in the source lies in the code that a step's findings point at."""
        self._sampler, self._log, self._source_reaches = sampler, sampler.log, source_reaches
        self._builds, self._sources = sampler.installer.builds, sampler.installer.sources
        # What this searcher sees aside says nothing of the releases.
        self._searcher = Searcher(sampler)
        self._cleared: set[Sides] = set()
        """The steps that one build in the other way did not show."""
        self._tried_late: dict[Sides, BuiltBothWays | None] = {}

    def before_commits(self, change: Change) -> Change:
        """The change, with what the builds showed. It is left open unless they explain it."""
        if not (change.is_open and self._applies(change)) or self._source_reaches(change):
            return change
        change = replace(change, both_ways=self._try(change, gives_up_early=True))
        return replace(change, stop=Stop.BUILT_DIFFERENTLY) if _explains_all(change) else change

    def in_place_of_commits(self, change: Change, is_last: bool) -> Change | None:
        """The answer for a step that commits, built alike, do not show. None if the builds do not explain it either.

        Unless `is_last`, the commits can still be built in another way, which may show what the build leaves over.
        """
        if self._applies(change) and change.sides not in self._tried_late:
            self._tried_late[change.sides] = change.both_ways or self._try(change, gives_up_early=False)
        change = replace(change, both_ways=self._tried_late.get(change.sides))
        is_answer = _explains_all(change) or (is_last and (change.share_of_build or 0) >= MOST)
        return replace(change, stop=Stop.BUILT_DIFFERENTLY) if is_answer else None

    def with_finding(self, change: Change) -> Change:
        """The change with `built-differently` if that applies: first if nothing else is as likely, or else last."""
        if not (change.is_step and differing_compilations(change, self._sources)):
            return self._with_part_of_build(change)
        change = replace(change, both_ways=change.both_ways or self._tried_late.get(change.sides))
        if change.share_of_build is not None:
            leads = change.share_of_build >= MOST
        elif change.culprit or change.sides in self._cleared:
            leads = False
        elif change.stop in NO_COMMIT_DIFFERS:
            leads = True
        else:
            leads = bool(change.findings) and self._source_reaches(change) is False
        return with_build_finding(change, self._sources, leads=leads)

    def _with_part_of_build(self, change: Change) -> Change:
        """A step between commits gets the finding of the wheels around it, if their build was shown to play a part."""
        wheels = change
        while wheels.is_between_commits and wheels.within:
            wheels = wheels.within
        wheels = replace(wheels, both_ways=wheels.both_ways or self._tried_late.get(wheels.sides))
        if not (share := wheels.share_of_build):
            return change
        found = with_build_finding(replace(wheels, findings=change.findings), self._sources, leads=share >= MOST)
        return replace(change, findings=found.findings)

    def _applies(self, change: Change) -> bool:
        is_between_wheels = not (change.good.candidate.commit or change.bad.candidate.commit)
        has_commits = bool(change.path and change.path.changes)
        return (
            change.is_step and is_between_wheels and has_commits and bool(differing_compilations(change, self._sources))
        )

    def _try(self, change: Change, *, gives_up_early: bool) -> BuiltBothWays | None:
        """GOOD's commit is tried first, since a newer compiler takes old code more often than the other way round."""
        assert change.path
        # The search of commits meets the same errors, and reports them.
        with suppress(Unavailable, BadCandidate, OutOfTime):
            for wheel, commit in ((change.good, change.path.commits[0]), (change.bad, change.path.commits[-1])):
                pair = self._pair(change, wheel, commit)
                if len({self._builds.queue(each.target).builder.kind() for each in pair}) < 2:
                    break  # The user's own compiler or build command makes both.
                found = self._compare(change, pair, wheel if gives_up_early else None)
                if found or not any(map(self._log.is_untestable, pair)):
                    return found
        return None

    def _pair(self, change: Change, wheel: Trial, commit: Commit) -> tuple[Trial, Trial]:
        """The commit of `wheel`, built like GOOD and like BAD. `--wheels` serves only if it has both."""
        sides = change.good, change.bad
        carried = [self._sources.carried_like(commit, side.candidate, side.python) for side in sides]
        trials = []
        for side, kind in zip(sides, carried, strict=True):
            way = kind if kind and all(carried) else CHEAPEST
            candidate = Candidate.of_commit(commit).built_to_suit([wheel.candidate], way)
            trials.append(
                side.with_candidate(replace(candidate, compiled_like=side.candidate), f" (built like {side})")
            )
        return trials[0], trials[1]

    def _compare(self, change: Change, pair: tuple[Trial, Trial], wheel: Trial | None) -> BuiltBothWays | None:
        """None if that stays unknown. Given the commit's own `wheel`, the second build is made only if it may help."""
        like_good, like_bad = pair
        self._sampler.progress.say(
            f"{change.good} and {change.bad} were built differently. Trying one commit both ways"
        )
        if wheel:
            other = like_bad if wheel == change.good else like_good
            if not self._prepare(pair, other):
                return None
            ends = (wheel, other) if wheel == change.good else (other, wheel)
            if self._step(change, *ends).answer in NOT_AS_SOUGHT:
                self._cleared.add(change.sides)
                return None
        if not all(self._prepare(pair, each) for each in pair):
            return None
        records = (outcome.record for each in pair if (outcome := self._builds.outcome(each.target)))
        if len({record.is_lean for record in records if record}) > 1:
            return None
        found = self._step(change, like_good, like_bad)
        # The user's compiler, CUDA or the commit's age may have kept a build from being like its wheel.
        compilations = differing_compilations(found, self._sources)
        if not compilations or not ((found.is_step and not found.stop) or found.answer in NOT_AS_SOUGHT):
            return None
        if found.is_step and change.goal.is_about_outputs and not self._has_same_outputs(change, pair):
            return None
        is_faithful = compilations == differing_compilations(change, self._sources)
        return BuiltBothWays(found, *in_words(compilations)) if found.is_step or is_faithful else None

    def _has_same_outputs(self, change: Change, pair: tuple[Trial, Trial]) -> bool:
        """Whether each build gives what its wheel does. A commit may have changed the same output further."""
        sides = zip((change.good, change.bad), pair, strict=True)
        return all(self._step(change, wheel, built).answer == Answer.NONE for wheel, built in sides)

    def _prepare(self, pair: tuple[Trial, Trial], trial: Trial) -> bool:
        self._sampler.prepare_all([trial])
        if not self._log.is_settled(trial):
            for note in (TWO_BUILDS, *(self._builds.elsewhere([each.target]) for each in pair)):
                self._sampler.notes.add(note)
        return self._log.is_ready(trial) and not self._log.is_untestable(trial)

    def _step(self, change: Change, earlier: Trial, later: Trial) -> Change:
        found = self._searcher.search(change, [earlier, later])[0]
        return replace(found, good=earlier, bad=later)


def _explains_all(change: Change) -> bool:
    """Whether what the build leaves of the step is too small to count, or within the error of the two ratios."""
    if not (change.both_ways and (share := change.share_of_build)):
        return False
    intervals = filter(None, (change.interval, change.both_ways.change.interval))
    doubt = math.hypot(*(math.log(high / low) / 2 for low, high in intervals))
    return share >= NEARLY_ALL and change.magnitude * (1 - share) <= max(change.goal.min_effect, doubt)
