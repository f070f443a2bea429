"""Profiles as they may be shared. Importers keep no host details, so what is left to check is names and settings."""

import hashlib
import re
from dataclasses import replace

from ort_bisect.share.harmless_options import is_harmless_setting
from ort_bisect.share.redaction import Redactor
from ort_profiles.slices import Kind, Label, Profile
from ort_profiles.text import map_texts

_NODE_EVENT = re.compile(r"(.*?)(_kernel_time|_fence_before|_fence_after|)", re.DOTALL)


def private_settings(profile: Profile) -> dict[str, str]:
    stages = [*{label.stage for label in profile.labels if label.stage}, *profile.context.providers]
    settings = profile.context.settings
    return {key: value for key, value in settings.items() if not is_harmless_setting(key, value, stages)}


def safe_profile(profile: Profile, redactor: Redactor) -> Profile:
    hidden = {key: redactor.hidden_value(key, value) for key, value in private_settings(profile).items()}
    candidate = redactor.candidate(profile.context.candidate)
    context = replace(profile.context, candidate=candidate, settings=profile.context.settings | hidden)
    context = map_texts(redactor.name, context)
    labels = [_safe_label(label, redactor) for label in profile.labels]
    digest = profile.digest
    if labels != profile.labels:
        digest = hashlib.sha256(repr((digest, labels)).encode()).hexdigest()
    name = redactor.file_name(profile.name, shared=f"{context.candidate} {context.candidate[:10]}")
    return replace(profile, name=name, digest=digest, context=context, labels=labels)


def _safe_label(label: Label, redactor: Redactor) -> Label:
    """With `--hide-names`, nodes and NVTX ranges other than stages lose their names."""
    # A provider that compiles a subgraph names its operator after the model's graph.
    if redactor.hide_names and label.op_type and label.op_type in label.name and "_graph_" in label.op_type:
        redactor.renamed[label.op_type] = "Subgraph"
    if label.category == "Node" and (parts := _NODE_EVENT.fullmatch(label.name)):
        node, event = parts.groups()
        name = (f"node_{redactor.number(node)}" if redactor.hide_names else redactor.name(node)) + event
    elif label.kind == Kind.RANGE and redactor.hide_names:
        name = f"range_{redactor.number(label.name)}"
    else:
        name = redactor.name(label.name)
    stage, op_type, provider, shape = map_texts(
        redactor.name, (label.stage, label.op_type, label.provider, label.shape)
    )
    return label._replace(name=name, stage=stage, op_type=op_type, provider=provider, shape=shape)
