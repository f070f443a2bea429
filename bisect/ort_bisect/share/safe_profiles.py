"""Profiles as they may be shared. Importers keep no host details, so what is left to check is names and settings."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.share.harmless_options import is_harmless_setting
from ort_bisect.share.redaction import Redactor, candidate_name
from ort_profiles.slices import Kind, Label, Profile
from ort_profiles.text import map_texts

_NODE_EVENT = re.compile(r"(.*?)(_kernel_time|_fence_before|_fence_after|)", re.DOTALL)

Numbers = dict[str, int]
"""A name has the same number on every side, so that nodes still match."""


def safe_profiles(profiles: Sequence[Profile], redactor: Redactor, *, hide_names: bool) -> list[Profile]:
    """With `hide_names`, nodes and NVTX ranges other than stages lose their names."""
    numbers: Numbers | None = {} if hide_names else None
    return [_safe_profile(profile, redactor, numbers) for profile in profiles]


def private_settings(profile: Profile) -> dict[str, str]:
    stages = [*{label.stage for label in profile.labels if label.stage}, *profile.context.providers]
    settings = profile.context.settings
    return {key: value for key, value in settings.items() if not is_harmless_setting(key, value, stages)}


def _safe_profile(profile: Profile, redactor: Redactor, numbers: Numbers | None) -> Profile:
    hidden = {key: redactor.option_value(key, value) for key, value in private_settings(profile).items()}
    candidate = candidate_name(profile.context.candidate)
    context = replace(profile.context, candidate=candidate, settings=profile.context.settings | hidden)
    context = map_texts(redactor.name, context)
    labels = [_safe_label(label, redactor, numbers) for label in profile.labels]
    digest = profile.digest
    if labels != profile.labels:
        digest = hashlib.sha256(repr((digest, labels)).encode()).hexdigest()
    name = redactor.file_name(profile.name, shared=f"{context.candidate} {context.candidate[:10]}")
    return replace(profile, name=name, digest=digest, context=context, labels=labels)


def _safe_label(label: Label, redactor: Redactor, numbers: Numbers | None) -> Label:
    safe = map_texts(redactor.name, label)
    if label.category == "Node" and (parts := _NODE_EVENT.fullmatch(label.name)):
        name = redactor.name(parts[1]) if numbers is None else f"node_{numbers.setdefault(parts[1], len(numbers) + 1)}"
        safe = safe._replace(name=name + parts[2])
    elif label.kind == Kind.RANGE and numbers is not None:
        safe = safe._replace(name=f"range_{numbers.setdefault(label.name, len(numbers) + 1)}")
    # A provider that compiles a subgraph names its operator after the model's graph.
    is_compiled = numbers is not None and label.op_type and label.op_type in label.name and "_graph_" in label.op_type
    return safe._replace(op_type="Subgraph") if is_compiled else safe
