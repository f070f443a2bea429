"""Gathers the evidence that steers a search of commits, and names the likeliest where none was convicted."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ort_bisect.candidates.commit_path import CommitPath, commit_path
from ort_bisect.change import Change, Stop
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.narrow.known_evidence import StepEvidence, with_attributes
from ort_bisect.narrow.search_loop import SearchLoop
from ort_bisect.search import Answer
from ort_bisect.search.side_by_side import decide_rough_size
from ort_bisect.suspects import Evidence, Ranking, rank
from ort_builds.errors import BadCandidate, Unavailable
from ort_common.sentences import Template, private
from ort_harness.errors import OutOfTime
from ort_profiles.records import Remedy, SuspectCommit

MOST_SUSPECTS = 5
MOST_SECONDS = 30
NOT_IN_A_COMMIT = (Stop.CULPRIT, Stop.PYTHON, Stop.SAME_COMMIT, Stop.ONLY_IN_WHEELS, Stop.BUILT_DIFFERENTLY)
UNREAD = Template("Commits are ranked only by their paths and subjects, since {problem}.")


class Weigher:
    def __init__(
        self, sampler: Sampler, explainer: Explainer, given: Evidence | None, remedies: Sequence[Remedy] = ()
    ) -> None:
        self._sampler, self._explainer, self._given, self._remedies = sampler, explainer, given, remedies
        self._log, self._budget = sampler.log, sampler.budget
        self._rankings: list[tuple[CommitPath, Evidence, Ranking]] = []
        self.gathered: list[StepEvidence] = []
        """What each step was weighed by, in that order, so that `plan` can do the same."""

    def weights(self, change: Change, path: CommitPath) -> list[float]:
        """They are equal if the time runs out while a clone without blobs fetches the sources."""
        evidence = self._evidence(self._explained(change) if len(path.changes) > 1 else change)
        with suppress(OutOfTime), self._budget.interrupting():
            return [suspect.weight for suspect in self._ranking(path, evidence).suspects]
        return [1.0] * len(path.changes)

    def source_reaches(self, change: Change) -> bool | None:
        """Whether a surviving change of the source, or of a dependency's version, lies in the code that is at fault.

        None if the evidence points at no code, or the commits cannot be read. No repository is cloned for this.
        """
        evidence = self._evidence(change if change.findings else self._explained(change))
        found = self._ranked_in_time(change, evidence)
        return found[1].reaches_code if found else None

    def likeliest(self, changes: Sequence[Change]) -> list[SuspectCommit]:
        """Of each step that has its findings and no culprit. No repository is cloned for this."""
        steps = [each for each in changes if each.is_step and each.stop not in NOT_IN_A_COMMIT]
        return [suspect for step in steps for suspect in self._likeliest(step)]

    def _likeliest(self, change: Change) -> Iterator[SuspectCommit]:
        """Commits that no clue fits are all as likely, so they are named only if they are few."""
        if not (found := self._ranked_in_time(change, self._evidence(change))):
            return
        path, ranking = found
        for each in sorted(ranking.suspects, key=lambda each: -each.weight)[:MOST_SUSPECTS]:
            commit, fit = each.commit, each.fit
            if fit.score or each.weight >= 1 / (2 * MOST_SUSPECTS):
                numbers, first_bad = path.repository.pull_requests(commit), change.end_names[1]
                yield SuspectCommit(
                    commit.id, commit.subject, numbers, each.weight, fit.reason, first_bad, lines=fit.lines
                )

    def _ranked_in_time(self, change: Change, evidence: Evidence) -> tuple[CommitPath, Ranking] | None:
        sources, budget, path = self._sampler.installer.sources, self._budget, change.path
        # A clone without blobs fetches the sources that the clues are looked for in.
        with suppress(Unavailable, BadCandidate, OutOfTime), budget.within(MOST_SECONDS), budget.interrupting():
            if not path and (repository := sources.repository_at_hand()):
                path = commit_path(sources, change.good.target, change.bad.target, repository)
            if path and path.changes:
                return path, self._ranking(path, evidence)
        return None

    def _ranking(self, path: CommitPath, evidence: Evidence) -> Ranking:
        for known_path, known_evidence, ranking in self._rankings:
            if (known_path, known_evidence) == (path, evidence):
                return ranking
        ranking = rank(path, self._sampler.installer.device, evidence)
        if ranking.problem:
            self._sampler.notes.add(UNREAD(problem=private(ranking.problem, instead="their diffs could not be read")))
        self._rankings.append((path, evidence, ranking))
        return ranking

    def _evidence(self, change: Change) -> Evidence:
        failures = self._log.new_failures(*change.sides)
        evidence = self._given or Evidence(change.findings, error=str(failures[-1]) if failures else "")
        settings = [remedy.settings for remedy in self._remedies if remedy.settings] or evidence.settings
        evidence = with_attributes(replace(evidence, settings=settings), change.bad.workload.plan)
        step = StepEvidence(change.good.candidate.name, change.bad.candidate.name, change.profiles, evidence)
        if step not in self.gathered:
            self.gathered.append(step)
        return evidence

    def _explained(self, change: Change) -> Change:
        if self._given:
            return change
        with suppress(OutOfTime):
            change = self._with_size(change) if change.answer is None and self._has_ends(change) else change
        explained = self._explainer.explain(change)
        self._sampler.installer.builds.expect(self._explainer.operators(explained))
        return explained

    def _has_ends(self, change: Change) -> bool:
        """Builds them, but not on a cluster, where that would cost a whole round."""
        unbuilt = [end for end in (change.good, change.bad) if not self._log.is_ready(end)]
        if unbuilt and self._sampler.installer.builds.queue(unbuilt[0].target).slots() == 1:
            halvings = (len(change.path.changes) - 1).bit_length() if change.path else 0
            self._sampler.prepare_all(unbuilt, further_builds=halvings)
        return all(map(self._log.is_ready, unbuilt))

    def _with_size(self, change: Change) -> Change:
        """Measures the ends until they hint at the step. Without its size, profiles cannot tell a small one from noise.

        A lean build is also profiled only once a process has shown that it lacks nothing.
        """
        size = SearchLoop(self._sampler, change.goal, [change.good, change.bad]).run(decide_rough_size, [])
        return replace(change, answer=Answer.STEPS, size=size) if size else change
