"""Profiles as they may be shared. Importers keep no host details, so what is left to check is names and settings."""

import hashlib
import re
from dataclasses import replace

from ort_bisect.share.redaction import (
    candidate_name,
    option_value,
    variable_value,
    without_home_path,
    without_local_details,
)
from ort_profiles.slices import Kind, Label, Profile

_FACTS = re.compile(r"gpu|driver|cpus|library\.\w+")
_NODE_EVENT = re.compile(r"(.*?)(_kernel_time|_fence_before|_fence_after|)", re.DOTALL)

Aliases = dict[str, int]
"""A name has the same number on every side, so that nodes still match."""


def safe_profile(profile: Profile, aliases: Aliases | None) -> Profile:
    """With `aliases`, nodes and NVTX ranges other than stages lose their names."""
    labels = [_safe_label(label, aliases) for label in profile.labels]
    settings = {key: _safe_setting(key, value) for key, value in profile.context.settings.items()}
    context = replace(profile.context, candidate=candidate_name(profile.context.candidate), settings=settings)
    digest = profile.digest
    if labels != profile.labels:
        digest = hashlib.sha256(repr((digest, labels)).encode()).hexdigest()
    return replace(profile, name=_unless_path(profile.name), digest=digest, context=context, labels=labels)


def _safe_setting(key: str, value: str) -> str:
    if key.startswith("env."):
        return variable_value(key.removeprefix("env."), value)
    return value if _FACTS.fullmatch(key) else option_value(key, value)


def _unless_path(name: str) -> str:
    return without_local_details(name) if "/" in name else name


def _safe_label(label: Label, aliases: Aliases | None) -> Label:
    name = label.name
    if aliases is not None and label.category == "Node" and (parts := _NODE_EVENT.fullmatch(name)):
        name = f"node_{aliases.setdefault(parts[1], len(aliases) + 1)}{parts[2]}"
    elif label.kind == Kind.RANGE:
        name = without_local_details(name) if aliases is None else f"range_{aliases.setdefault(name, len(aliases) + 1)}"
    elif label.kind == Kind.STAGE:
        name = _unless_path(name)
    # A provider that compiles a subgraph names its operator after the model's graph.
    is_compiled = aliases is not None and label.op_type and label.op_type in label.name and "_graph_" in label.op_type
    return label._replace(
        name=without_home_path(name),
        stage=label.stage and _unless_path(label.stage),
        op_type="Subgraph" if is_compiled else label.op_type,
    )
