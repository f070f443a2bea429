"""Narrows changes to the commits that made them, or says why it cannot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from ort_bisect.candidates.candidate import CHEAPEST, FULL, Candidate
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.change import Change, Stop
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.searcher import Searcher
from ort_bisect.search import Answer
from ort_bisect.search.known_step import decide_known_step
from ort_bisect.search.model import NOT_AS_SOUGHT
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit
from ort_common.sentences import Template, named, private, reason

WHEELS_SHARE = 1e-6
"""The weight between a wheel and its own commit, beside the others'."""
SUFFIXES = {CHEAPEST: " (built here)", FULL: " (full build)"}
"""They tell a commit's later build from an earlier one that was made in another way."""
STOPS: dict[Answer | None, Stop] = {
    **dict.fromkeys(NOT_AS_SOUGHT, Stop.ONLY_IN_WHEELS),
    Answer.NOISY: Stop.NOISY,
    Answer.UNTESTABLE: Stop.CANNOT_BUILD,
    Answer.OUT_OF_BUDGET: Stop.OUT_OF_BUDGET,
}
TAKEN_BACK = Template(
    "The change also comes at commit {commit}, but by {later} its lines are taken back, so the search went on after it."
)


@dataclass(frozen=True)
class Manner:
    """How every commit of one search is built."""

    ends: Sequence[Candidate]
    way: str
    suffix: str = ""

    def trial(self, change: Change, commit: Commit) -> Trial:
        return change.good.with_candidate(Candidate.of_commit(commit).built_to_suit(self.ends, self.way), self.suffix)


class CommitSearch:
    def __init__(
        self,
        searcher: Searcher,
        weights: Callable[[Change, CommitPath], list[float]],
        blame_build: Callable[[Change, bool], Change | None] = lambda *_: None,
    ) -> None:
        """`blame_build` may explain a step that only the wheels show. It is told whether this was the last search."""
        self._searcher, self._weights, self._blame_build = searcher, weights, blame_build
        self._log, self._budget = searcher.log, searcher.sampler.budget
        self._builds, self._sources = searcher.sampler.installer.builds, searcher.sampler.installer.sources

    def narrow(self, changes: Sequence[Change]) -> list[Change]:
        narrowed = [each for change in changes for each in self._narrow(change)]
        whole = changes[0].within
        # Wheels from elsewhere may differ from local builds for reasons of their own. Then they were no guide.
        if whole and whole.is_between_commits and not all(each.is_between_commits for each in narrowed):
            return self._narrow(whole) if self._builds.queue(whole.good.target).can_afford_another() else narrowed
        return narrowed

    def _narrow(self, change: Change) -> list[Change]:
        if not change.is_open:
            return [change]
        if not change.path:
            return [replace(change, stop=Stop.NO_COMMITS)]
        if not change.path.changes:
            return [replace(change, stop=Stop.SAME_COMMIT)]
        ends = change.good.candidate, change.bad.candidate
        if change.answer is None:
            way = change.good.candidate.way
        else:
            way = self._sources.carried_kind({each.id for each in change.path.commits}, change.good.python) or CHEAPEST
        return self._with_builds(change, Manner(ends, way))

    def _with_builds(self, change: Change, manner: Manner) -> list[Change]:
        """Searches in this manner. What carried builds leave open is built here, and what lean ones do, in full."""
        results, in_full = [], Manner(manner.ends, FULL, SUFFIXES[FULL])
        for found in self._attempt(change, manner):
            way = self._next_way(found, manner)
            if found.stop == Stop.ONLY_IN_WHEELS and (explained := self._blame_build(change, way is None)):
                return [explained]
            if way is None:
                results.append(found)
                continue
            narrowest = replace(found, stop=None) if found.is_step else change
            further = self._with_builds(narrowest, Manner(manner.ends, way, SUFFIXES[way]))
            if way == FULL and narrowest.path != change.path and further[0].stop == Stop.ONLY_IN_WHEELS:
                # That step lay only between a lean build and a full one.
                return self._with_builds(change, in_full)
            is_stuck = bool(found.next_builds) and further[0].path == narrowest.path and not further[0].culprit
            results += [replace(found, problem=further[0].problem)] if is_stuck else further
        if _leave_most_unexplained(results, change) and all(self._is_lean(each.bad) for each in results):
            further = self._with_builds(change, in_full)
            return further if any(each.culprit for each in further) else results
        return results

    def _is_lean(self, trial: Trial) -> bool:
        return trial.candidate.way == CHEAPEST and bool(trial.candidate.commit) and self._builds.is_lean(trial.target)

    def _next_way(self, found: Change, manner: Manner) -> str | None:
        if manner.way == FULL:
            return None
        if manner.way != CHEAPEST:
            return CHEAPEST if found.next_builds or (found.is_step and found.stop == Stop.ONLY_IN_WHEELS) else None
        is_unseen = found.is_step and found.stop == Stop.ONLY_IN_WHEELS
        failed_to_run = not found.culprit and any(self._log.failures(manner.trial(found, c)) for c in found.broken)
        if (is_unseen or failed_to_run) and found.path and self._is_lean(manner.trial(found, found.path.commits[0])):
            return FULL
        return None if self._builds.are_alike([found.good.target, found.bad.target]) else FULL

    def _attempt(self, change: Change, manner: Manner) -> list[Change]:
        path = change.path
        assert path
        if change.answer is None:
            return self._locate(change, path, manner, needs_ends=True)
        if self._budget.seconds_left <= 0:
            return [replace(change, stop=Stop.OUT_OF_BUDGET)]
        try:
            found = self._locate(change, path, manner)
        except (Unavailable, BadCandidate) as error:
            return [replace(change, stop=Stop.CANNOT_BUILD, problem=reason(error))]
        narrower = [replace(each, within=change) for each in found if each.culprit or each.path != path]
        why = {name: getattr(found[0], name) for name in ("stop", "working", "broken", "problem", "next_builds")}
        return narrower or [replace(change, **why)]

    def _locate(self, change: Change, path: CommitPath, manner: Manner, *, needs_ends: bool = False) -> list[Change]:
        """The steps on the path, or else one change that spans it and says why there is none."""
        line, weights = [manner.trial(change, commit) for commit in path.commits], self._weights(change, path)
        searched = self._without_ends(change, path, line, weights)
        searched = searched or self._searcher.search(change, line, weights, path, needs_ends=needs_ends)
        found = [self._with_stop(each, path, line) for each in searched]
        if not found[0].is_step:
            return found
        results = [each for step in found for each in self._unless_undone(step, path, manner)]
        if located := {(each.good, each.bad): each for each in results if each.is_step}:
            return list(located.values())
        unfinished = Change(change.goal, line[0], line[-1], Answer.OUT_OF_BUDGET, path=path, stop=Stop.UNFINISHED)
        return [replace(unfinished, next_builds=results[0].next_builds, problem=results[0].problem)]

    def _without_ends(self, change: Change, path: CommitPath, line: list[Trial], weights: list[float]) -> list[Change]:
        """Searches with the wheels that showed the step in place of built ends. Empty if that gives no answer."""
        if not change.size or change.is_between_commits or len(path.changes) < 2:
            return []
        edge, policy = [WHEELS_SHARE * sum(weights)], partial(decide_known_step, change.size)
        (found,) = self._searcher.search(
            change, [change.good, *line, change.bad], [*edge, *weights, *edge], path, policy=policy
        )
        if found.answer == Answer.OUT_OF_BUDGET:
            return [replace(found, good=line[0], bad=line[-1])]
        return [found] if found.is_step else []

    def _unless_undone(self, step: Change, path: CommitPath, manner: Manner) -> list[Change]:
        """The step, or a later one if the lines that this one changes do not survive to the end of the path.

        Between the places where they are taken back, nothing hides a step, so each stretch is searched, the last first.
        If that stops short, the result is no step, and says what is needed to go on.
        """
        if not step.path or not (returns := path.returns_of(step.path, self._sources.device)):
            return [step]
        if not step.culprit:
            return [replace(step, answer=Answer.OUT_OF_BUDGET)]
        if not any(self._may_take_back(step, path.between(*path.commits[at - 1 : at + 1]), manner) for at in returns):
            return [step]
        edges = [path.commits.index(step.path.commits[-1]), *returns, len(path.commits)]
        for start, end in reversed(list(pairwise(edges))):
            part = path.between(path.commits[start], path.commits[end - 1])
            if not part.changes:
                continue
            good, bad = (manner.trial(step, part.commits[at]) for at in (0, -1))
            found = self._locate(Change(step.goal, good, bad, path=part), part, manner)
            # Other lines may have kept the failure, so that this stretch has it from its first commit on.
            fails_throughout = (
                found[0].answer == Answer.NOISY and not step.goal.figure and all(map(self._log.failures, (good, bad)))
            )
            if found[0].answer not in NOT_AS_SOUGHT and not fails_throughout:
                note = TAKEN_BACK(commit=named(step.culprit.id[:10]), later=named(path.commits[returns[-1]].id[:10]))
                self._searcher.sampler.notes.add(note)
                return found
        return [step]

    def _may_take_back(self, step: Change, later: CommitPath, manner: Manner) -> bool:
        """False if the later commit is measured to keep most of a figure's step, and so only rewrites its lines."""
        if not step.goal.figure or (step.path and step.path.undone):
            return True
        pair = [manner.trial(step, commit) for commit in later.commits]
        (found,) = self._searcher.search(Change(step.goal, pair[0], pair[1]), pair, path=later)
        if found.answer == Answer.OPPOSITE:
            return found.magnitude > step.magnitude / 2
        return found.answer not in (Answer.NONE, Answer.STEPS)

    def _with_stop(self, change: Change, path: CommitPath, line: Sequence[Trial]) -> Change:
        queue, part = (
            self._builds.queue(line[0].target),
            path.between(change.good.candidate.commit, change.bad.candidate.commit),
        )
        if change.is_step:
            # Commits that give the same wheel as one of the two are on its side.
            same = queue.survey(part).same
            first, last = ([c for c in part.commits if same.get(c.id, c.id) == part.commits[end].id] for end in (0, -1))
            part = part.between(first[-1], last[0])
        broken = _commits(part, [trial for trial in line if self._log.is_untestable(trial)])
        working = _commits(part, [trial for trial in line if self._log.is_usable(trial)])
        if change.stop:
            stop = change.stop
        elif change.answer in NOT_AS_SOUGHT and {part.commits[0], part.commits[-1]} & set(broken):
            stop = Stop.BROKEN_ENDS
        elif queue.problem and not change.is_step:
            stop = Stop.CANNOT_BUILD
        elif not change.is_step:
            stop = STOPS[change.answer]
        elif len(part.changes) == 1:
            stop = Stop.CULPRIT
        elif (self._budget.is_limited or change.next_builds) and len(broken) < len(part.changes) - 1:
            stop = Stop.OUT_OF_BUILDS
        else:
            stop = Stop.BROKEN_COMMITS
        return replace(change, path=part, stop=stop, working=working, broken=broken, problem=private(queue.problem))


def _leave_most_unexplained(steps: Sequence[Change], whole: Change) -> bool:
    if not (whole.ratio and all(step.culprit and step.ratio for step in steps)):
        return False
    left = whole.magnitude * (1 - (whole.share_of_build or 0)) - sum(step.magnitude for step in steps)
    return left > max(whole.magnitude / 2, whole.goal.min_effect)


def _commits(part: CommitPath, trials: Sequence[Trial]) -> list[Commit]:
    return [commit for commit in part.commits if any(trial.candidate.commit == commit for trial in trials)]
