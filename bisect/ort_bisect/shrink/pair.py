"""One workload on the good and the bad candidate, measured for shrinking's own use and stored nowhere."""

from dataclasses import replace

from ort_bisect.change import Change
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.progress import Notes, Progress
from ort_bisect.search import Purpose
from ort_bisect.search.model import Floats
from ort_harness.plan import Plan
from ort_profiles.findings.side import Side
from ort_profiles.profiles import load_profile
from ort_profiles.records import Finding
from ort_profiles.store import Store


class Pair:
    def __init__(self, like: Change, plan: Plan, parent: Sampler, store: Store) -> None:
        """It runs in the environments of `like`, and is as patient as `parent`. Profiles go into `store`."""
        workload = replace(like.good.workload, plan=plan, tolerances={})
        self.good, self.bad = (replace(trial, workload=workload) for trial in (like.good, like.bad))
        # The outputs that were followed have other names here.
        self._change, self._store = replace(like, good=self.good, bad=self.bad).following_outputs(None), store
        trials = [self.good, self.bad]
        self._sampler = Sampler(
            parent.installer, trials, lambda _: None, Progress(), Notes(), allow_fallback=True, patience=parent.patience
        )
        self._sampler.quick_for = parent.quick_for
        self._sampler.prepare_all(trials)
        self.log = self._sampler.log

    def measure(self, *trials: Trial) -> Floats | None:
        """Badness by trial, from one process each. None if one of them does not run."""
        metric = self._change.goal.metric
        values = self._sampler.block(metric, trials, Purpose.SEARCH, self.good, self.bad, rounds=1)
        return None if values is None else values[0]

    def explain(self, *, with_profiles: bool = True) -> tuple[list[Finding], list[Side]]:
        explainer, with_outputs = Explainer(self._sampler, self._store, None), self._change.goal.is_about_outputs
        change = explainer.explain(self._change, with_profiles=with_profiles, with_outputs=with_outputs)
        return list(change.findings), [Side(load_profile(self._store, name)) for name in change.profiles or ()]
