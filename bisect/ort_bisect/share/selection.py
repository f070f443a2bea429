"""Chooses what to share from the store, and makes it safe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from ort_bisect.errors import BadRequest
from ort_bisect.question import read_question
from ort_bisect.share.allowed import safe_run
from ort_bisect.share.redaction import HIDDEN
from ort_bisect.share.safe_profiles import Aliases, safe_profile
from ort_bisect.verdict.tables import paired
from ort_profiles.diff import diff
from ort_profiles.profiles import load_profile, profile_names
from ort_profiles.records import Finding, Run, Sample
from ort_profiles.runs import list_runs, load_run
from ort_profiles.slices import NODE_SUFFIX, Profile
from ort_profiles.store import Store


@dataclass(frozen=True)
class Shared:
    run: Run | None
    profiles: list[Profile]
    """The good side's and the bad side's come first."""
    findings: list[Finding]

    @property
    def finds_fix(self) -> bool:
        """Then the findings say what gets worse on going back."""
        return self.run is not None and read_question(self.run.setup).options.find_fix

    def side_samples(self) -> list[tuple[Sample, ...]]:
        """The good and the bad side's samples, from the rounds that hold both."""
        if not (self.run and self.run.result and self.run.result.sides):
            return []
        return list(zip(*paired(self.run.samples, *self.run.result.sides), strict=True))


def select(store: Store, run_id: int | None = None, names: Sequence[str] = (), *, hide_names: bool = False) -> Shared:
    """The named profiles, or that run, or the latest run; in a store with no run, its last two profiles."""
    if run_id is not None and names:
        raise BadRequest("Give either --run or --profile.")
    if run_id is None and not names and not list_runs(store):
        names = profile_names(store)[-2:]
    run = None if names else load_run(store, run_id)
    if run and run.result and run.result.profiles:
        names = run.result.profiles
    aliases: Aliases | None = {} if hide_names else None
    stored = [load_profile(store, name) for name in names]
    profiles = [safe_profile(profile, aliases) for profile in stored]
    if run is None:
        return Shared(None, profiles, diff(*profiles[:2]) if len(profiles) > 1 else [])

    shared = Shared(safe_run(run), profiles, [])
    if not (run.result and shared.run and shared.run.result):
        return shared
    findings = run.result.findings
    if hide_names or _quote_what_is_hidden(findings, stored, profiles):
        findings = _found_again(shared, findings, hide_names)
    pair = (profiles[0].name, profiles[1].name) if profiles else None
    result = replace(shared.run.result, findings=findings, profiles=pair)
    return Shared(replace(shared.run, result=result), profiles, findings)


def _quote_what_is_hidden(findings: list[Finding], stored: list[Profile], safe: list[Profile]) -> bool:
    def texts(profiles: list[Profile]) -> set[str]:
        names = {label.name.removesuffix(NODE_SUFFIX) for profile in profiles for label in profile.labels}
        return names | {value for profile in profiles for value in profile.context.settings.values()}

    return any(hidden in finding.text for hidden in texts(stored) - texts(safe) for finding in findings)


def _found_again(shared: Shared, stored: list[Finding], hide_names: bool) -> list[Finding]:
    outputs = [finding for finding in stored if finding.kind == "output-changed"]
    if hide_names:
        outputs = [Finding(each.kind, HIDDEN, each.text.replace(each.subject, HIDDEN), each.advice) for each in outputs]
    direction = -1 if shared.finds_fix else 1
    times = [[each.figures["time"] for each in side if each.figures.get("time")] for side in shared.side_samples()]
    ratio = (median(times[1]) / median(times[0])) ** direction if times and all(times) else None
    return outputs + (diff(*shared.profiles[::direction], measured_ratio=ratio) if shared.profiles else [])
