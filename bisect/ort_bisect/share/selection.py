"""Chooses what to share from the store, and makes it safe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import localtime, strftime

from ort_bisect.errors import BadRequest
from ort_bisect.measure.log import paired
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.metrics import NAMES, load_metric
from ort_bisect.question import read_question
from ort_bisect.share import old_runs
from ort_bisect.share.allowed import read_plans, safe_run
from ort_bisect.share.private_values import redactor_for
from ort_bisect.share.redaction import Redactor
from ort_bisect.share.safe_profiles import safe_profile
from ort_bisect.share.safe_result import safe_result
from ort_harness.plan import Plan
from ort_profiles.diff import difference
from ort_profiles.profiles import load_profile, profile_names
from ort_profiles.records import Finding, Run, Sample
from ort_profiles.runs import list_runs, load_run
from ort_profiles.slices import Profile
from ort_profiles.store import Store


@dataclass(frozen=True)
class Shared:
    run: Run | None
    profiles: list[Profile]
    """The good side's and the bad side's come first."""
    findings: list[Finding]
    redactor: Redactor
    """For the models that go with them."""

    @property
    def plans(self) -> list[Plan]:
        return read_plans(self.run.setup) if self.run else []

    @property
    def metric(self) -> Metric | None:
        return load_metric(self.run.setup.metric) if self.run and self.run.setup.metric in NAMES else None

    @property
    def finds_fix(self) -> bool:
        return self.run is not None and read_question(self.run.setup).options.find_fix

    def side_samples(self) -> list[tuple[Sample, ...]]:
        """The good and the bad side's samples, from the rounds that hold both."""
        if not (self.run and self.run.result and self.run.result.sides):
            return []
        return list(zip(*paired(self.run.samples, *self.run.result.sides), strict=True))


@dataclass(frozen=True)
class Selection:
    """A run and profiles as the store holds them."""

    run: Run | None
    profiles: list[Profile]
    store: Path

    def __str__(self) -> str:
        if self.run is None:
            names = " and ".join(each.name for each in self.profiles)
            return f"the profiles {names}" if len(self.profiles) > 1 else f"the profile {names}"
        setup, result = self.run.setup, self.run.result
        workload = f" of {setup.settings['workload']}" if "workload" in setup.settings else ""
        started = strftime("%Y-%m-%d %H:%M", localtime(min(max(0, self.run.started_at), 2**33)))
        facts = [f"{setup.command} {setup.good} {setup.bad}", setup.metric + workload, started]
        facts.append(result.verdict if result else "unfinished")
        if self.run.imported:
            facts.append("imported")
        return f"run {self.run.id} ({', '.join(facts)})"

    def shared(self, *, hide_names: bool) -> Shared:
        redactor = redactor_for(self.run, self.profiles, hide_names=hide_names)
        # Profiles come first: their nodes' aliases and numbers then serve the sentences.
        profiles = [safe_profile(profile, redactor) for profile in self.profiles]
        if self.run is None:
            return Shared(None, profiles, difference(*profiles[:2]).findings if len(profiles) > 1 else [], redactor)
        run = safe_run(self.run, redactor)
        if (result := self.run.result) is None:
            return Shared(run, profiles, [], redactor)
        if old_runs.is_old(result):
            result = old_runs.with_declared_fields(self.run, result, run.setup, redactor)
        result = safe_result(result, redactor)
        result = replace(result, profiles=(profiles[0].name, profiles[1].name) if profiles else None)
        return Shared(replace(run, result=result), profiles, result.findings, redactor)


def select(db: Path, run_id: int | None, names: Sequence[str]) -> Selection:
    """The named profiles, or that run, or the latest run; in a store with no run, its last two profiles."""
    if run_id is not None and names:
        raise BadRequest("Give either --run or --profile.")
    with Store.open(db, create=False) as store:
        if run_id is None and not names and not list_runs(store):
            names = profile_names(store)[-2:]
        run = None if names else load_run(store, run_id)
        if run and run.result and run.result.profiles:
            names = run.result.profiles
        return Selection(run, [load_profile(store, name) for name in names], db)
