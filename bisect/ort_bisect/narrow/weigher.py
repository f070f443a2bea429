"""Gathers the evidence that steers a search of commits, and names the likeliest where none was convicted."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ort_bisect.candidates.commit_path import CommitPath, commit_path
from ort_bisect.change import Change, Stop
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.options import Options
from ort_bisect.search import Purpose
from ort_bisect.suspects import Suspect, weigh
from ort_builds.errors import BadCandidate, Unavailable
from ort_harness.errors import OutOfTime
from ort_profiles.diff import diff
from ort_profiles.importing import open_profile
from ort_profiles.records import Finding, Remedy, SuspectCommit

MOST_SUSPECTS = 5
MOST_SECONDS = 30
NOT_IN_A_COMMIT = (Stop.CULPRIT, Stop.PYTHON, Stop.SAME_COMMIT, Stop.ONLY_IN_WHEELS)


def given_evidence(options: Options) -> list[Finding] | None:
    if not options.evidence:
        return None
    good, bad = (open_profile(options.db, name) for name in options.evidence)
    return diff(good, bad)


@dataclass(frozen=True)
class Weigher:
    sampler: Sampler
    explainer: Explainer
    given: list[Finding] | None
    remedies: Sequence[Remedy] = ()

    def weights(self, change: Change, path: CommitPath) -> list[float]:
        """They are equal if the time runs out while a clone without blobs fetches the sources."""
        findings = self._findings(change, path)
        with suppress(OutOfTime), self.sampler.budget.interrupting():
            return [suspect.weight for suspect in self._suspects(path, findings)]
        return [1.0] * len(path.changes)

    def likeliest(self, changes: Sequence[Change]) -> list[SuspectCommit]:
        """Of each step that has its findings and no culprit. No repository is cloned for this."""
        listed: list[SuspectCommit] = []
        budget = self.sampler.budget
        for change in (each for each in changes if each.is_step and each.stop not in NOT_IN_A_COMMIT):
            # A clone without blobs fetches the sources that the clues are looked for in.
            with suppress(Unavailable, BadCandidate, OutOfTime), budget.within(MOST_SECONDS), budget.interrupting():
                listed += self._likeliest(change)
        return listed

    def _likeliest(self, change: Change) -> Iterator[SuspectCommit]:
        """Commits that no clue fits are all as likely, so they are named only if they are few."""
        sources, path = self.sampler.installer.sources, change.path
        if not path and (repository := sources.repository_at_hand()):
            path = commit_path(sources, change.good.target, change.bad.target, repository)
        if not (path and path.changes):
            return
        suspects = sorted(self._suspects(path, self.given or change.findings), key=lambda each: -each.weight)
        for each in suspects[:MOST_SUSPECTS]:
            if each.is_pointed_at or each.weight >= 1 / (2 * MOST_SUSPECTS):
                commit, numbers = each.commit, path.repository.pull_requests(each.commit)
                yield SuspectCommit(commit.id, commit.subject, numbers, each.weight, each.reason, change.end_names[1])

    def _suspects(self, path: CommitPath, findings: Sequence[Finding]) -> list[Suspect]:
        return weigh(path.repository, path.changes, self.sampler.installer.device.name, findings, self.remedies)

    def _findings(self, change: Change, path: CommitPath) -> Sequence[Finding]:
        if self.given is not None or len(path.changes) < 2:
            return self.given or []
        unbuilt = [end for end in (change.good, change.bad) if not self.sampler.log.is_ready(end)]
        # On a cluster, building the ends first would cost a whole round.
        if unbuilt and self.sampler.installer.builds.queue(unbuilt[0].target).slots() == 1:
            with suppress(OutOfTime):
                self.sampler.prepare_all(unbuilt, further_builds=(len(path.changes) - 1).bit_length())
                if all(map(self.sampler.log.is_ready, unbuilt)):
                    # A lean build is profiled only once a process has shown that it lacks nothing.
                    self.sampler.block(change.goal.metric, [change.good, change.bad], Purpose.ENDS, change.good)
        explained = self.explainer.explain(change)
        self.sampler.installer.builds.expect(self.explainer.operators(explained))
        return explained.findings
