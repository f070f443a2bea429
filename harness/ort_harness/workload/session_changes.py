"""Lays settings over those that a workload has."""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from ort_harness.plan import Plan, SessionChanges, StagePlan

HasSettings = TypeVar("HasSettings", StagePlan, SessionChanges)


def with_changes(plan: Plan, changes: SessionChanges, stages: Collection[str] = ()) -> Plan:
    """The plan with the changes in these stages, or else in all. A program gets them in every session."""
    if plan.command:
        return replace(plan, session_changes=laid_over(plan.session_changes or SessionChanges(), changes))
    chosen = stages or [stage.name for stage in plan.stages]
    return replace(plan, stages=[laid_over(s, changes) if s.model and s.name in chosen else s for s in plan.stages])


def laid_over(settings: HasSettings, changes: SessionChanges) -> HasSettings:
    """The settings with the changes added. Where both set an option, the changes win."""
    own = settings.provider_options
    return replace(
        settings,
        session_options=settings.session_options | changes.session_options,
        config_entries=settings.config_entries | changes.config_entries,
        provider_options=own | {name: own.get(name, {}) | more for name, more in changes.provider_options.items()},
        disabled_optimizers=list(dict.fromkeys([*settings.disabled_optimizers, *changes.disabled_optimizers])),
    )
