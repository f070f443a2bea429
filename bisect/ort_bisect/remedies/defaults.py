"""The defaults that differ between two candidates, as settings that can be given to either."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ort_bisect.change import Change
from ort_bisect.explain.settings import THREADS, Setting, assignment, provider_option, threads
from ort_harness.plan import SessionChanges
from ort_harness.workload.session_settings import ENUM_PREFIXES
from ort_profiles.findings.kind import ChangedOption
from ort_profiles.findings.kinds import pointer_of
from ort_profiles.records import Finding

ADDRESSES = re.compile("compute_stream|external")
"""Provider options that point at a stream or an allocator, which differ in every process."""


@dataclass(frozen=True)
class ChangedDefault:
    finding: Finding
    old: Setting
    new: Setting


def changed_defaults(change: Change) -> Iterator[ChangedDefault]:
    """Of a change that has its findings. Between two workloads these include what the user changed."""
    for finding in change.findings:
        if isinstance(changed := pointer_of(finding), ChangedOption):
            old, new = (_setting(changed.option, value, tuple(changed.stages)) for value in (changed.good, changed.bad))
            if old and new:
                yield ChangedDefault(finding, replace(old, may_help_good=False), new)


def _setting(option: str, value: str, stages: tuple[str, ...]) -> Setting | None:
    """None for what no option sets, such as a library's version."""
    provider, _, key = option.partition(".")
    if option in ("threads", THREADS) and value != "0":
        return replace(threads(int(value)), stages=stages)
    if provider.endswith("ExecutionProvider"):
        can_be_set = value and not ADDRESSES.search(key)
        return replace(provider_option(provider, key, value), stages=stages) if can_be_set else None
    if option in ENUM_PREFIXES or option.startswith("enable_") or option.endswith("_num_threads"):
        typed = int(value) if value.isdecimal() else {"True": True, "False": False}.get(value, value)
        return Setting(assignment(option, value), SessionChanges({option: typed}), stages)
    if provider in ("session", "optimization"):
        return Setting(assignment(option, value), SessionChanges(config_entries={option: value}), stages)
    return None
