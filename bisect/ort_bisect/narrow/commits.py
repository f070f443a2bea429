"""Narrows changes to the commits that made them, or says why it cannot."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.measure.change import Change, Stop
from ort_bisect.measure.searcher import Searcher
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Answer
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit

NO_STEP = (Answer.NONE, Answer.OPPOSITE)
STOPS: dict[Answer | None, Stop] = {
    **dict.fromkeys(NO_STEP, Stop.ONLY_IN_WHEELS),
    Answer.NOISY: Stop.NOISY,
    Answer.UNTESTABLE: Stop.CANNOT_BUILD,
    Answer.OUT_OF_BUDGET: Stop.OUT_OF_BUDGET,
}


class CommitSearch:
    def __init__(self, searcher: Searcher, weights: Callable[[Change, CommitPath], list[float]]) -> None:
        self._searcher, self._weights = searcher, weights
        self._log, self._budget, self._installer = searcher.log, searcher.sampler.budget, searcher.sampler.installer

    def narrow(self, changes: Sequence[Change]) -> list[Change]:
        narrowed = [each for change in changes for each in self._narrow(change)]
        whole = changes[0].within
        # Wheels from elsewhere may differ from local builds for reasons of their own. Then they were no guide.
        if whole and whole.is_between_commits and not all(each.is_between_commits for each in narrowed):
            return self._narrow(whole) if self._installer.builds(whole.good.target).can_afford_another() else narrowed
        return narrowed

    def _narrow(self, change: Change) -> list[Change]:
        path = change.path
        if not change.is_open:
            return [change]
        if not path:
            return [replace(change, stop=Stop.NO_COMMITS)]
        ends = change.good.candidate, change.bad.candidate
        if change.answer is None:
            return self._locate(change, path, ends, needs_ends=True)
        if not path.changes:
            return [replace(change, stop=Stop.SAME_COMMIT)]
        if self._budget.seconds_left <= 0:
            return [replace(change, stop=Stop.OUT_OF_BUDGET)]
        try:
            found = self._locate(change, path, ends)
        except (Unavailable, BadCandidate) as error:
            return [replace(change, stop=Stop.CANNOT_BUILD, problem=str(error))]
        narrower = [replace(each, within=change) for each in found if each.culprit or each.path != path]
        first = found[0]
        return narrower or [replace(change, stop=first.stop, working=first.working, broken=first.broken)]

    def _locate(
        self, change: Change, path: CommitPath, ends: Sequence[Candidate], *, needs_ends: bool = False
    ) -> list[Change]:
        """Every commit is built to suit `ends`. Without a step, the one change that is returned spans the path."""
        line = [_trial(change, commit, ends) for commit in path.commits]
        searched = self._searcher.search(change, line, self._weights(change, path), needs_ends=needs_ends)
        found = [self._with_stop(each, path, line) for each in searched]
        if not found[0].is_step:
            return found
        located = {(each.good, each.bad): each for step in found for each in self._unless_undone(step, path, ends)}
        unfinished = Change(change.goal, line[0], line[-1], Answer.OUT_OF_BUDGET, path=path, stop=Stop.UNFINISHED)
        return list(located.values()) or [unfinished]

    def _unless_undone(self, step: Change, path: CommitPath, ends: Sequence[Candidate]) -> list[Change]:
        """Leaving the old release's branch undoes its fixes. One that the new release has too explains nothing."""
        if not step.path or not (back := path.return_of(step.path)):
            return [step]
        if not step.culprit:
            return []
        after = path.between(path.commits[back], None)
        before = path.between(step.path.commits[-1], path.commits[back - 1])
        for part in (part for part in (after, before) if part.changes):
            good, bad = (_trial(step, part.commits[end], ends) for end in (0, -1))
            found = self._locate(Change(step.goal, good, bad), part, ends)
            if found[0].answer not in NO_STEP:
                return [each for each in found if each.is_step]
        return [step]

    def _with_stop(self, change: Change, path: CommitPath, line: Sequence[Trial]) -> Change:
        part = path.between(change.good.candidate.commit, change.bad.candidate.commit)
        broken = _commits(part, [trial for trial in line if trial in self._log.untestable])
        working = _commits(part, [trial for trial in line if trial in self._log.ready - self._log.untestable.keys()])
        if change.stop:
            stop = change.stop
        elif change.answer in NO_STEP and {part.commits[0], part.commits[-1]} & set(broken):
            stop = Stop.BROKEN_ENDS
        elif not change.is_step:
            stop = STOPS[change.answer]
        elif len(part.changes) == 1:
            stop = Stop.CULPRIT
        elif self._budget.is_limited and len(broken) < len(part.changes) - 1:
            stop = Stop.OUT_OF_BUILDS
        else:
            stop = Stop.BROKEN_COMMITS
        return replace(change, path=part, stop=stop, working=working, broken=broken)


def _trial(change: Change, commit: Commit, ends: Sequence[Candidate]) -> Trial:
    return change.good.with_candidate(Candidate.of_commit(commit).built_to_suit(ends))


def _commits(part: CommitPath, trials: Sequence[Trial]) -> list[Commit]:
    return [commit for commit in part.commits if any(trial.candidate.commit == commit for trial in trials)]
