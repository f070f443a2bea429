"""The two ways to turn optimisers off: a config entry, and Python's `disabled_optimizers`, which replaces it."""

from __future__ import annotations

from collections.abc import Mapping

DISABLING_ENTRY = "optimization.disable_specified_optimizers"
SEPARATOR = ";"
FIRST_MINOR_WITH_ENTRY = 18


def disabled_by_entry(config_entries: Mapping[str, str], release: str) -> set[str]:
    """Add these to any `disabled_optimizers`, or they are turned on again."""
    if int(release.split(".")[1]) < FIRST_MINOR_WITH_ENTRY:
        return set()
    return set(config_entries.get(DISABLING_ENTRY, "").split(SEPARATOR)) - {""}
