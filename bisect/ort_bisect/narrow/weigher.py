"""Gathers the findings that steer a search of commits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.measure.change import Change
from ort_bisect.measure.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.options import Options
from ort_bisect.search import Purpose
from ort_bisect.suspects import weigh
from ort_harness.errors import OutOfTime
from ort_profiles.diff import diff
from ort_profiles.importing import open_profile
from ort_profiles.records import Finding


def given_evidence(options: Options) -> list[Finding] | None:
    if not options.evidence:
        return None
    profiles = [open_profile(options.db, name) for name in options.evidence]
    return diff(*(reversed(profiles) if options.find_fix else profiles))


@dataclass(frozen=True)
class Weigher:
    sampler: Sampler
    explainer: Explainer
    given: list[Finding] | None

    def weights(self, change: Change, path: CommitPath) -> list[float]:
        suspects = weigh(path.repository, path.changes, self.sampler.installer.device, self._findings(change, path))
        return [suspect.weight for suspect in suspects]

    def _findings(self, change: Change, path: CommitPath) -> Sequence[Finding]:
        if self.given is not None or len(path.changes) < 2:
            return self.given or []
        unbuilt = [end for end in (change.good, change.bad) if end not in self.sampler.log.ready]
        # On a cluster, building the ends first would cost a whole round.
        if unbuilt and self.sampler.installer.builds.queue(unbuilt[0].target).slots() == 1:
            with suppress(OutOfTime):
                self.sampler.prepare_all(unbuilt, further_builds=(len(path.changes) - 1).bit_length())
                if self.sampler.log.ready.issuperset(unbuilt):
                    # A lean build is profiled only once a process has shown that it lacks nothing.
                    self.sampler.block(change.goal.metric, [change.good, change.bad], Purpose.ENDS, change.good)
        explained = self.explainer.explain(change)
        self.sampler.installer.builds.expect(self.explainer.operators(explained))
        return explained.findings
